"""Whether Acuse slows down as its history and its backlog grow."""

import contextlib
import io
import itertools
import statistics
import time
from datetime import timedelta

import psycopg
from sqlalchemy import select

from app.dashboard.staff import Role, add_staff
from app.dispatch.claims import Claims
from app.monitoring.rollups import roll_up
from app.monitoring.windows import WINDOWS
from app.outbox import batches, outcomes, transitions
from app.outbox.models import Job
from app.runtime.installation import runtime
from tests.bench import history
from tests.bench.figures import interleaved, ratio, spread, table
from tests.bench.sink import LOCAL, Sink
from tests.bench.systems import Acuse

_LOGIN = {"email": "bench@example.com", "password": "a benchmark password"}
_PAGES = {
    "exact search": "/ops/jobs?q={recipient}",
    "job page": "/ops/jobs/{id}",
    "address page": "/ops/address?email={recipient}",
    **{f"overview, {name}": f"/ops/?window={name}" for name in WINDOWS},
    "overview, 30d, one kind": "/ops/?window=30d&kind=marketing",
    "all jobs": "/ops/jobs",
    "pending jobs": "/ops/jobs?status=pending",
    "jobs of one kind": "/ops/jobs?kind=marketing",
    "the jobs behind the retry rate": "/ops/jobs?figure=retry_rate",
    "search for a rare part": "/ops/jobs?q=firm100",
    "search for a common part": "/ops/jobs?q=ana",
    "search for a common domain": "/ops/jobs?q=gmail.com",
    "the same, of one kind": "/ops/jobs?q=gmail.com&kind=reset",
    "search with a typing slip": "/ops/jobs?q=x{recipient}",
    "search that finds nothing": "/ops/jobs?q=tamp+mail+com",
    "review": "/ops/review",
    "review, count for a bulk action": "/ops/review/count?action=requeue",
    "suppressions": "/ops/suppressions?q=gmail",
    "sending": "/ops/sending",
    "templates": "/ops/templates",
    "staff": "/ops/staff",
    "audit log": "/ops/audit",
}


def _connection_for_claims(site, stack):
    """Set up as a worker's shared commits have theirs."""
    conn = stack.enter_context(site.engine.connect())
    conn.detach()
    batches.begin_shared_commit(conn)
    return conn


def _operations(site, stack):
    """{name: a function to time}, for a site whose database is filled."""
    own = runtime(site.app)
    while roll_up(site.engine, own.settings):
        pass
    claims, numbers = Claims(own, "worker:bench"), itertools.count()

    conn = _connection_for_claims(site, stack)

    def claim():
        with conn.begin():
            assert claims.grant(conn, 1).assignments

    def sweep():
        with site.engine.begin() as conn:
            outcomes.recover_expired_leases(conn, own.settings.retry_intervals)
            transitions.expire_overdue(conn)
            assert claims.waiting(conn, 8)

    site.app.config["WTF_CSRF_ENABLED"] = False
    with site.transaction() as setup:
        add_staff(setup, "cli", *_LOGIN.values(), Role.ADMIN)
    client = site.app.test_client()
    client.post("/ops/login", data=_LOGIN)
    (job,) = site.rows(select(Job).where(Job.dedupe_key == "welcome:100"))

    def page(path):
        def get():
            response = client.get(path.format(**job._mapping), follow_redirects=True)
            assert (response.status_code, response.request.path != "/ops/login") == (200, True)

        return get

    return {
        "enqueue": lambda: site.send(to=f"new{next(numbers)}@example.com"),
        "claim": claim,
        "sweep": sweep,
        **{name: page(path) for name, path in _PAGES.items()},
    }


def _median_ms(operation, count):
    times = []
    for _ in range(count):
        began = time.perf_counter()
        operation()
        times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


def scale(servers, size):
    counts = size.of(100_000), size.of(1_000_000)
    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.redirect_stderr(io.StringIO()))
        sink = stack.enter_context(Sink(LOCAL))
        operations, urls = {}, {}
        for count in counts:
            system = stack.enter_context(Acuse(servers, sink, 2))
            system.site.configure(LEASE_SECONDS=3600)
            history.add_history(system.database_url, count)
            _replace_backlog(system.database_url, count // 10, age=timedelta(minutes=10))
            urls[count] = system.database_url
            operations[count] = _operations(system.site, stack)
        rows = [_row(size, name, operations) for name in operations[counts[0]]]
        # Until it is a few minutes old, no rollup holds it, and the overview counts its rows.
        for count, url in urls.items():
            _replace_backlog(url, count // 10, age=timedelta(0))
        name, *figures = _row(size, "overview, 30d", operations)
        rows.append((f"{name}, backlog queued this minute", *figures))
    header = (f"{count:,} jobs and {count // 10:,} waiting, ms" for count in counts)
    table("History and backlog", ("operation", *header, "ratio"), rows)


def paused(servers, size):
    def measure(backlog):
        with (
            Sink(LOCAL) as sink,
            Acuse(servers, sink, 2) as system,
            contextlib.ExitStack() as stack,
        ):
            _replace_backlog(system.database_url, backlog, age=timedelta(minutes=10))
            assert system.site.cli("pause", "--kind=marketing").exit_code == 0
            claims = Claims(runtime(system.site.app), "worker:bench")
            conn = _connection_for_claims(system.site, stack)
            with conn.begin():
                assert not claims.waiting(conn, 1)  # As the sweeper does, twice a second.

            def claim():
                with conn.begin():
                    assert not claims.grant(conn, 1).assignments

            return _median_ms(claim, size.of(200, least=2))

    results = interleaved(size, (0, size.of(100_000)), measure)
    rows = [(f"{count:,}", spread(ms, 2), ratio(ms, results[0])) for count, ms in results.items()]
    table("An empty claim", ("paused mails waiting", "p50, ms", "against none"), rows)


def _replace_backlog(url, count, age):
    with psycopg.connect(url, autocommit=True) as conn:
        conn.execute("DELETE FROM jobs WHERE trigger = 'campaign'")
        history.add_backlog(url, count, age)
        # What autovacuum would have done by now, and then must not do during a measure.
        conn.execute("VACUUM ANALYZE jobs")
        conn.execute("CHECKPOINT")


def _row(size, name, operations):
    repeats = size.of(7 if name in _PAGES else 100, least=2)
    results = interleaved(size, operations, lambda n: _median_ms(operations[n][name], repeats))
    small, large = results.values()
    return name, spread(small, 1), spread(large, 1), ratio(large, small)
