"""What a mail costs besides its sending: taking it in, keeping it, and pruning it."""

import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import requests

from app.api.keys import create_key
from app.dispatch.runtime import runtime
from app.retention.pruning import prune
from tests.bench.figures import spread, table
from tests.bench.sink import LOCAL, Sink
from tests.bench.systems import Acuse
from tests.bench.with_acuse import KIND, VARIABLES

_CLIENTS = 4
_BATCH = 100


def sizing(servers, size):
    rounds = [_follow_mails(servers, size) for _ in range(size.rounds)]
    rows = [(name, spread([figures[name] for figures in rounds])) for name in rounds[0]]
    table("Intake, disk and pruning", ("measure", "result"), rows)


def _follow_mails(servers, size):
    singles, batches = size.of(2000), size.of(180)
    count = singles + batches * _BATCH
    mails = (_mail(number) for number in range(count))
    with Sink(LOCAL) as sink, Acuse(servers, sink, size.of(32, least=2)) as system:
        site = system.site
        with site.transaction() as conn:
            key = create_key(conn, "bench")
        empty = _bytes_after("VACUUM FULL", system)
        web = site.start_web("--threads=4")
        url = f"{site.url}/api/v1/emails"
        single_seconds = _post(url, key, [next(mails) for _ in range(singles)])
        bodies = [{"emails": [next(mails) for _ in range(_BATCH)]} for _ in range(batches)]
        batch_seconds = _post(f"{url}/batch", key, bodies)
        web.kill()
        site.start("acuse", "worker", "--burst").popen.wait()
        assert len(sink.arrivals()) == count
        return {
            "API, mails a second, one a request": singles / single_seconds,
            f"API, mails a second, {_BATCH} a request": batches * _BATCH / batch_seconds,
            "bytes a sent job, after the burst": (_bytes_after("VACUUM", system) - empty) / count,
            "bytes a sent job, compacted": (_bytes_after("VACUUM FULL", system) - empty) / count,
            "jobs pruned a second": count / _prune_all(site),
        }


def _mail(number):
    return {
        "kind": KIND,
        "to": f"user{number}@example.com",
        "locale": "es",
        "variables": VARIABLES,
        "user_id": str(number),
        "trigger": "invoice.paid",
        "dedupe_key": f"{KIND}:invoice-{number}",
    }


def _post(url, key, bodies):
    """Seconds for all, after start-up."""
    headers = {"Authorization": f"Bearer {key}"}

    def post(body):
        requests.post(url, json=body, headers=headers).raise_for_status()

    requests.get(url, headers=headers)
    began = time.monotonic()
    with ThreadPoolExecutor(_CLIENTS) as clients:
        list(clients.map(post, bodies))
    return time.monotonic() - began


def _bytes_after(vacuum, system):
    with psycopg.connect(system.database_url, autocommit=True) as conn:
        conn.execute(f"{vacuum} ANALYZE")
        return conn.execute("SELECT pg_database_size(current_database())").fetchone()[0]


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
