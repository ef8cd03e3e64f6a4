"""SIGTERM, as a deploy sends it: perhaps many times, and with SIGKILL 30 s behind."""

import signal
import time

import pytest

from app.dispatch.domains import domain_of
from tests.faults.reckoning import SENT_ONCE, Fate, reckon
from tests.faults.scenes import PATIENCE, endings, hold_at
from tests.support.smtp import SILENT
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")


def terminate_until_gone(worker):
    def is_gone():
        worker.signal(signal.SIGTERM)
        return not worker.is_running

    wait_for(is_gone, PATIENCE, "the worker to exit")
    return worker.wait()


def test_repeated_sigterm_finishes_the_mails_in_hand_and_takes_no_more(site, smtp):
    worker = site.start_worker(WORKER_CONCURRENCY="3")
    in_hand = [hold_at(site, smtp, step) for step in ("rcpt", "data", "dot")]
    # The spare connection would take mail to any other domain.
    waiting = site.send(to=f"waiting@{domain_of(in_hand[0][0].to)}")

    worker.signal(signal.SIGTERM)
    worker.wait_for_output("worker_stopping")
    for job, gate in in_hand:
        worker.signal(signal.SIGTERM)
        worker.signal(signal.SIGINT)
        gate.open()
        site.wait_for_job(job, status="sent", attempts=1, maybe_sent=False)

    assert terminate_until_gone(worker) == 0
    assert (site.job(waiting).status, site.job(waiting).attempts) == ("pending", 0)
    assert sorted(mail.job_id for mail in smtp.received) == sorted(job.id for job, _ in in_hand)


def test_with_the_server_and_redis_hung_a_worker_records_each_mail_and_exits_in_25_s(
    site, smtp, redis
):
    worker = site.start_worker(WORKER_CONCURRENCY="4", MAIL_TIMEOUT="300")
    greeting, _ = hold_at(site, smtp, "connect")
    envelope, _ = hold_at(site, smtp, "rcpt")
    handed_over, _ = hold_at(site, smtp, "dot")
    # The last thread hangs on a kept line, which it must not take for one closed while idle.
    site.wait_for_job(site.send(to="first@example.com"), status="sent")
    kept_line, _ = hold_at(site, smtp, "mail")
    smtp.on("connect", SILENT)
    redis.freeze()

    asked_at = time.monotonic()
    assert terminate_until_gone(worker) == 0
    assert time.monotonic() - asked_at < 25

    for job in (greeting, envelope, kept_line):
        assert (endings(site, job), site.job(job).retries_used) == (["interrupted"], 0)
    smtp.clear()
    redis.thaw()
    site.travel(seconds=2)
    site.deliver()
    found = reckon(site, smtp)
    assert {found.fate(job) for job in (greeting, envelope, kept_line)} == {SENT_ONCE}
    assert found.fate(handed_over) == Fate("unknown_outcome", copies=1, maybe_sent=True)
