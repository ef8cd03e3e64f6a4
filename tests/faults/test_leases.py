"""Workers that are frozen, or only slow, for longer than their lease."""

import signal
import time

import pytest

from tests.faults.holds import MARK
from tests.faults.reckoning import SENT_ONCE, Fate, reckon
from tests.faults.scenes import PATIENCE, endings, hold_at, start_workers
from tests.support.smtp import Gate
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")

LEASE = 3


@pytest.fixture(autouse=True)
def short_lease(site):
    site.configure(LEASE_SECONDS=LEASE, MAIL_TIMEOUT=300)


def wait_for_late_reply(site, job):
    """The thawed worker has written down its first attempt, in one way or another."""

    def replied():
        return [
            event
            for event in site.events(job)
            if event.attempt == 1 and event.actor != "sweeper" and event.type != "attempt_started"
        ]

    return wait_for(replied, PATIENCE)[0].type


def test_a_worker_frozen_before_the_dot_cannot_send_what_another_has_taken_over(site, smtp):
    frozen = site.start_worker()
    finished, finished_gate = hold_at(site, smtp, "data", name="finished")
    under_way, under_way_gate = hold_at(site, smtp, "data", name="under.way")
    second_attempt = smtp.on("data", Gate(), times=1, to=under_way.to)

    frozen.signal(signal.SIGSTOP)
    site.start_worker(LEASE_SECONDS="30")
    site.wait_for_job(finished, PATIENCE, status="sent")
    assert second_attempt.reached.wait(PATIENCE)
    frozen.signal(signal.SIGCONT)
    finished_gate.open()
    under_way_gate.open()

    assert wait_for_late_reply(site, finished) == "late_reply"
    assert wait_for_late_reply(site, under_way) == "late_reply"
    taken_over = site.job(under_way)
    assert (taken_over.status, taken_over.attempts) == ("processing", 2)
    assert not taken_over.handing_over
    second_attempt.open()
    found = reckon(site, smtp)
    assert (found.fate(finished), found.fate(under_way)) == (SENT_ONCE, SENT_ONCE)


def test_a_250_that_a_frozen_worker_reads_late_still_makes_the_job_sent(site, smtp):
    frozen = site.start_worker()
    welcome, welcome_gate = hold_at(site, smtp, "dot", "welcome")
    reset, reset_gate = hold_at(site, smtp, "dot", "reset")

    frozen.signal(signal.SIGSTOP)
    welcome_gate.open()
    reset_gate.open()
    site.start_worker(LEASE_SECONDS="30")
    site.wait_for_job(welcome, PATIENCE, status="failed", reason="unknown_outcome")
    site.wait_for_job(reset, PATIENCE, status="sent")
    frozen.signal(signal.SIGCONT)

    assert wait_for_late_reply(site, welcome) == "sent"
    assert wait_for_late_reply(site, reset) == "late_reply"
    found = reckon(site, smtp)
    assert found.fate(welcome) == Fate("sent", copies=1, maybe_sent=True)
    assert found.fate(reset) == Fate("sent", copies=2, maybe_sent=True)


def test_a_worker_frozen_inside_a_transaction_does_not_keep_its_rows(site, smtp, holds):
    holds.before_commit(MARK)
    job = site.send()
    frozen = site.start_worker()
    holds.wait_until_reached()

    frozen.signal(signal.SIGSTOP)
    site.start("acuse", "worker", LEASE_SECONDS="30")
    holds.release()
    site.wait_for_job(job, PATIENCE, status="sent")
    frozen.signal(signal.SIGCONT)

    assert wait_for_late_reply(site, job) == "late_reply"
    assert reckon(site, smtp).fate(job) == SENT_ONCE


def test_a_live_workers_slow_send_keeps_its_lease(site, smtp):
    # Longer, since a worker that the machine holds up for a whole lease rightly loses it.
    lease = 2 * LEASE
    start_workers(site, 2, LEASE_SECONDS=str(lease))
    before_mark, first_gate = hold_at(site, smtp, "data")
    after_mark, second_gate = hold_at(site, smtp, "dot")

    time.sleep(2 * lease)  # The length of the send is the point.
    first_gate.open()
    second_gate.open()

    found = reckon(site, smtp)
    for job in (before_mark, after_mark):
        assert (found.fate(job), endings(site, job)) == (SENT_ONCE, [])
