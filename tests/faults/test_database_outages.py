"""PostgreSQL goes away under a worker."""

import time
from contextlib import contextmanager
from datetime import UTC, datetime

import psycopg
import pytest

from tests.faults.holds import SENT
from tests.faults.reckoning import SENT_ONCE, reckon
from tests.faults.scenes import (
    PATIENCE,
    endings,
    hold_at,
    made_by,
    prove_threads_work,
    start_workers,
    wait_for_sweeps,
)
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")


def test_a_250_that_comes_while_postgresql_is_down_is_written_when_it_is_back(site, smtp, postgres):
    worker = site.start_worker(WORKER_CONCURRENCY="3")
    job, at_dot = hold_at(site, smtp, "dot", "verification")

    postgres.stop()
    at_dot.open()
    # No other mail is in hand, so the write that fails is this outcome's.
    wait_for(lambda: ledger_has_failed(worker), PATIENCE)
    postgres.start()

    assert (reckon(site, smtp).fate(job), site.job(job).attempts) == (SENT_ONCE, 1)
    prove_threads_work(site, smtp, 3)


def test_no_dot_leaves_until_its_mark_is_written(site, smtp, postgres):
    worker = site.start_worker(WORKER_CONCURRENCY="3")
    job, at_data = hold_at(site, smtp, "data", "verification")

    postgres.stop()
    at_data.open()
    wait_for(lambda: ledger_has_failed(worker), PATIENCE)
    assert smtp.received == []
    postgres.start()

    assert (reckon(site, smtp).fate(job), site.job(job).retries_used) == (SENT_ONCE, 0)
    prove_threads_work(site, smtp, 3)


def ledger_has_failed(worker):
    # The sweeper and the chores name their thread.
    return any(
        line["event"] == "database_unreachable" and "thread" not in line
        for line in worker.log_events
    )


def test_a_postgresql_crash_in_the_middle_of_writing_a_250_costs_nothing(
    site, smtp, postgres, holds
):
    holds.during_commit(SENT)
    job = site.send("verification")
    site.start_worker(WORKER_CONCURRENCY="3")
    holds.wait_until_reached()

    postgres.restart(immediate=True)

    assert (reckon(site, smtp).fate(job), endings(site, job)) == (SENT_ONCE, [])
    prove_threads_work(site, smtp, 3)


@contextmanager
def down(postgres, _url):
    postgres.stop()
    yield
    postgres.start()


@contextmanager
def hung(_postgres, url):
    """As under a long migration: no error, and no answer."""
    with psycopg.connect(url) as connection:
        connection.execute("LOCK TABLE jobs")
        yield


@pytest.mark.parametrize("outage", [down, hung])
def test_an_outage_longer_than_the_lease_takes_no_mail_from_a_live_worker(
    site, smtp, postgres, database_url, outage
):
    workers = start_workers(site, 2, LEASE_SECONDS="6", WORKER_CONCURRENCY="1", MAIL_TIMEOUT="300")
    job, gate = hold_at(site, smtp, "dot", "verification")
    # The same domain, or the live worker's spare connection would take it.
    orphan, _ = hold_at(site, smtp, "data", to=job.to)
    (doomed,) = (worker for worker in workers if made_by(site.events(orphan)[-1], worker))
    wait_for_sweeps(site)

    with outage(postgres, database_url):
        doomed.kill()
        time.sleep(7)  # The length of the outage is the point.
        ended_at = datetime.now(UTC)
    site.wait_for_job(orphan, PATIENCE, status="pending")
    gate.open()

    # A sweeper cannot tell the dead from the living until they have had time to renew.
    assert (site.events(orphan)[2].at - ended_at).total_seconds() > 2
    found = reckon(site, smtp)
    assert (found.fate(job), endings(site, job)) == (SENT_ONCE, [])
    assert found.fate(orphan) == SENT_ONCE


def test_a_worker_that_starts_before_its_database_and_redis_waits_for_them(
    site, smtp, postgres, redis
):
    job = site.send()
    postgres.stop()
    redis.stop()

    site.start_worker().wait_for_output("database_unreachable")
    postgres.start()
    redis.start()

    assert reckon(site, smtp).fate(job) == SENT_ONCE
    prove_threads_work(site, smtp, 2)


def test_a_mail_cancelled_in_mid_attempt_is_not_logged_as_an_outage(site, smtp):
    worker = site.start_worker()
    job, at_data = hold_at(site, smtp, "data")

    site.cli("jobs", "cancel", job.id)
    at_data.open()
    worker.wait_for_output("withdrawn")

    assert [line for line in worker.log_events if line["level"] != "info"] == []
    assert (site.job(job).status, smtp.received) == ("cancelled", [])
