"""What each system loses, doubles and admits to when its workers die or Redis forgets."""

import random
import time
from collections import Counter

from tests.bench.figures import interleaved, table
from tests.bench.sink import Profile, Sink
from tests.bench.systems import Acuse, Celery, PostOffice, Rq
from tests.providers.apis import APIS
from tests.support.smtp_script import ACCEPT_THEN_DROP, DROP
from tests.support.waiting import wait_for

# Quick enough for RQ's two connections, slow enough that a kill finds mail in flight.
PROFILE = Profile(0.002, 0.010)
CONNECTIONS = 8
# Acuse's lease and Celery's visibility timeout are both set to this.
RECOVERY_SECONDS = 5
QUIET_SECONDS = RECOVERY_SECONDS + 4


class LossyApi:
    """A sink that is a provider's stand-in. Of 100 requests, it loses 1, and the reply to 4."""

    def __init__(self, name):
        self._api = APIS[name]()
        faults = random.Random(1).choices((DROP, ACCEPT_THEN_DROP, None), (1, 4, 95), k=10_000)
        self._api.script = faults
        self.port = self._api.port
        # The intervals bound the search for a mail that never arrived.
        self.settings = self._api.settings() | {"RETRY_INTERVALS": "1,1,1,1,1"}
        self.settings["MAIL_RATE_LIMIT"] = "1000000/second"

    def __enter__(self):
        self._api.__enter__()
        return self

    def __exit__(self, *error):
        self._api.__exit__(*error)

    def arrivals(self):
        return [(to, mail.at) for mail in self._api.received[:] for to in mail.recipients]

    def wait_for(self, count):
        wait_for(lambda: len(self._api.received) >= count, 900, f"{count} mails")


# A row's name, its system, and the provider whose API it sends to.
OVER_SMTP = {kind.name: (kind, None) for kind in (Acuse, Celery, PostOffice, Rq)}
OVER_HTTP = {
    f"Acuse, {name.title()}'s API, which also drops replies": (Acuse, name)
    for name in ("resend", "postmark", "mailgun")
}


def five_kills(system, sink, count, size):
    for kill in range(1, size.of(5) + 1):
        sink.wait_for(count * kill // 7)
        system.kill()
        system.start()


def one_flush(system, sink, count, _size):
    sink.wait_for(count * 4 // 10)
    system.redis.flush()


def _settle(system, sink, count, size):
    """Until all have come; or none has for a long while, even after a clean start."""
    for _ in range(2):
        seen, quiet_since = 0, time.monotonic()
        while time.monotonic() - quiet_since < size.of(QUIET_SECONDS):
            if len(sink.arrivals()) > seen:
                seen, quiet_since = len(sink.arrivals()), time.monotonic()
            time.sleep(0.1)
        if len({to for to, _ in sink.arrivals()} | system.flagged()) == count:
            return
        # Celery puts unacknowledged tasks back as a worker starts.
        system.kill()
        system.start()


def _survive(servers, size, kind, api, fault, count):
    sink = LossyApi(api) if api else Sink(PROFILE)
    with sink, kind(servers, sink, CONNECTIONS) as system:
        system.site.settings["LEASE_SECONDS"] = str(size.of(RECOVERY_SECONDS, least=2))
        system.fill(count)
        system.start()
        fault(system, sink, count, size)
        _settle(system, sink, count, size)
        copies, flagged = Counter(to for to, _ in sink.arrivals()), system.flagged()
    missing = {f"user{number}@example.com" for number in range(count)} - copies.keys()
    doubled = {to for to, times in copies.items() if times > 1}
    return len(missing - flagged), len(doubled - flagged), len(flagged), len(flagged & missing)


def crashes(servers, size):
    _compare(servers, size, "Five kill -9", five_kills, OVER_SMTP | size.some(OVER_HTTP))
    _compare(servers, size, "One Redis flush", one_flush, size.some(OVER_SMTP))


def _compare(servers, size, title, fault, systems):
    count = size.of(1000, least=70)
    results = interleaved(
        size,
        systems,
        lambda name: _survive(servers, size, *systems[name], fault, count),
    )
    rows = [
        (name, *(", ".join(map(str, column)) for column in zip(*rounds, strict=True)))
        for name, rounds in results.items()
    ]
    header = ("system", "lost", "doubled in silence", "flagged", "flagged and not arrived")
    table(f"{title}, {count:,} mails (each round)", header, rows)
