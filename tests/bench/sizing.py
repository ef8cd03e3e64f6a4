"""What a mail costs after its sending: keeping it, and pruning it."""

import time

import psycopg

from app.retention.pruning import prune
from app.runtime.installation import runtime
from tests.bench.doors import BATCH, api_mail, new_key, post
from tests.bench.figures import spread, table
from tests.bench.sink import LOCAL, Sink
from tests.bench.systems import Acuse

_SIZE = """
SELECT sum(pg_relation_size(oid)) FROM pg_class WHERE relnamespace = 'public'::regnamespace
"""


def sizing(servers, size):
    rounds = [_follow_mails(servers, size) for _ in range(size.rounds)]
    rows = [(name, spread([figures[name] for figures in rounds])) for name in rounds[0]]
    table("Disk and pruning", ("measure", "result"), rows)


def _follow_mails(servers, size):
    count = size.of(60) * BATCH
    with Sink(LOCAL) as sink, Acuse(servers, sink, size.of(32, least=2)) as system:
        site = system.site
        key = new_key(site)
        empty = _bytes_after("VACUUM FULL", system)
        web = site.start_web("--threads=4")
        batches = (range(start, start + BATCH) for start in range(0, count, BATCH))
        post(site, key, [{"emails": [*map(api_mail, batch)]} for batch in batches])
        web.kill()
        site.start("acuse", "worker", "--burst").popen.wait()
        assert len(sink.arrivals()) == count

        return {
            "bytes a sent job": (_bytes_after("VACUUM", system) - empty) / count,
            "jobs pruned a second": count / _prune_all(site),
        }


def _bytes_after(vacuum, system):
    with psycopg.connect(system.database_url, autocommit=True) as conn:
        conn.execute(f"{vacuum} ANALYZE")
        return int(conn.execute(_SIZE).fetchone()[0])


def _prune_all(site):
    """Seconds."""
    settings = runtime(site.app).settings
    site.travel(days=settings.retention_days + 1)
    began = time.monotonic()
    while prune(site.engine, settings):
        pass
    seconds = time.monotonic() - began
    assert not site.jobs()
    return seconds
