"""`python -m tests.bench [PART...]`: Acuse beside its peers. docs/performance.md has the method."""

import argparse
import os
import platform
import time
from importlib.metadata import version

from tests.bench.crashes import crashes
from tests.bench.doors import api, smtpd
from tests.bench.figures import FULL, SMOKE, Size
from tests.bench.large import large
from tests.bench.latency import idle, priority, sign_in, signup
from tests.bench.scale import paused, scale
from tests.bench.sizing import sizing
from tests.bench.throughput import distant, http, local, provider, wide
from tests.bench.webhooks import webhooks
from tests.support.postgres import PostgresServer
from tests.support.redis import RedisServer

PARTS = {
    part.__name__: part
    for part in (
        *(distant, wide, provider, local, api, sign_in, http, large, idle, priority, signup),
        *(smtpd, webhooks, scale, paused, crashes, sizing),
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of: {', '.join(PARTS)}")
    parser.add_argument("--smoke", action="store_true", help="tiny sizes: the figures mean nothing")
    parser.add_argument("--rounds", type=int, default=FULL.rounds)
    options = parser.parse_args()
    if unknown := set(options.parts) - PARTS.keys():
        parser.error(f"there is no part {', '.join(unknown)}")

    peers = ", ".join(f"{name} {version(name)}" for name in ("celery", "django-post-office", "rq"))
    print(
        f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}; {peers}"
    )
    with PostgresServer(fsync=True) as postgres, RedisServer() as redis:
        for name in options.parts or PARTS:
            began = time.monotonic()
            PARTS[name]((postgres, redis), SMOKE if options.smoke else Size(options.rounds))
            print(f"\n`{name}` took {time.monotonic() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
