"""The breaker, failover and the rate limit, which two worker processes must share."""

from datetime import timedelta

import pytest
from sqlalchemy import select

from app.dispatch.breaker import SILENCES_THAT_BLOCK
from app.dispatch.models import ProviderState
from tests.faults.reckoning import SENT_ONCE, reckon
from tests.faults.scenes import (
    PATIENCE,
    attempts_started,
    hold_at,
    made_by,
    send_many,
    start_workers,
    wait_for_sweeps,
)
from tests.support.smtp import ACCEPT_THEN_DROP, Gate
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")


def is_blocked(site):
    return any(
        site.rows(select(ProviderState.role).where(ProviderState.blocked_since.is_not(None)))
    )


def queue_health(site):
    reply = site.app.test_client().get("/healthz/queue")
    return reply.status_code, [alert["name"] for alert in reply.json["alerts"]]


def test_while_the_breaker_is_open_mail_waits_untried_even_after_a_flush(site, smtp, redis):
    start_workers(site, 2, RETRY_INTERVALS="3600", MAIL_TIMEOUT="300")
    smtp.on("connect", "421 4.3.2 Service not available", times=1)
    probe = smtp.on("connect", Gate(), times=1)
    first = site.send()
    assert probe.reached.wait(PATIENCE)

    redis.flush()
    waiting = send_many(site, 20)
    wait_for(lambda: not redis.client.llen("rq:queue:emails"), PATIENCE, "workers to look")
    wait_for_sweeps(site)

    assert queue_health(site) == (503, ["breaker_open:primary"])
    assert (smtp.connections, len(attempts_started(site))) == (2, 1)
    probe.open()
    # The first mail does not sit out its hour.
    found = reckon(site, smtp)
    assert {found.fate(job) for job in [first, *waiting]} == {SENT_ONCE}
    assert {site.job(job).attempts for job in waiting} == {1}
    assert queue_health(site) == (200, [])


def test_both_workers_fail_over_and_come_back_together(site, smtp, fallback, redis):
    workers = start_workers(site, 2, RETRY_INTERVALS="3600", MAIL_TIMEOUT="300")
    smtp.on("connect", "554 5.3.2 Service unavailable", times=1)
    probe = smtp.on("connect", Gate(), times=1)
    site.wait_for_job(site.send(), PATIENCE, status="sent", provider="fallback")
    assert probe.reached.wait(PATIENCE)

    redis.flush()
    # With its spare connection a worker can hold three, so four held mails need both.
    held = [hold_at(site, fallback, "data", name=f"held{number}") for number in range(4)]
    for job, gate in held:
        gate.open()
        site.wait_for_job(job, status="sent", provider="fallback", attempts=1)
    assert all(any(made_by(event, w) for event in attempts_started(site)[-4:]) for w in workers)
    assert queue_health(site) == (200, ["breaker_open:primary"])

    probe.open()
    wait_for(lambda: not is_blocked(site), PATIENCE)
    afterwards = send_many(site, 8)

    found = reckon(site, smtp, fallback)
    assert {found.fate(job) for job in site.jobs()} == {SENT_ONCE}
    assert {mail.job_id for mail in smtp.received} == {job.id for job in afterwards}


def test_a_provider_that_stops_answering_the_dot_cannot_drain_the_queue_into_review(
    site, smtp, fallback
):
    smtp.on("dot", ACCEPT_THEN_DROP)
    send_many(site, 2 * SILENCES_THAT_BLOCK)

    site.start_worker(WORKER_CONCURRENCY="1")

    reckon(site, smtp, fallback)
    # Each probe since the breaker opened has cost one more.
    assert len(site.jobs(reason="unknown_outcome")) - SILENCES_THAT_BLOCK in range(8)


def test_two_workers_share_one_rate_limit_through_a_flush_and_a_reset_goes_first(site, smtp, redis):
    rate = 20
    workers = start_workers(site, 2, MAIL_RATE_LIMIT=f"{rate}/second")
    send_many(site, 300, "marketing", name="reader")
    for worker in workers:
        wait_for(lambda w=worker: any(made_by(e, w) for e in attempts_started(site)), PATIENCE)

    redis.flush()
    smtp.wait_for_mail(len(smtp.received) + rate)
    reset = site.send("reset")
    started_before_it = len(attempts_started(site))
    smtp.wait_for_mail(to=reset.to)
    smtp.wait_for_mail(len(smtp.received) + rate)

    started = attempts_started(site)
    # Only a claim that was already under way can come between.
    assert [event.job_id for event in started].index(reset.id) <= started_before_it + 2
    spans = [last.at - first.at for first, last in zip(started, started[rate:], strict=False)]
    assert min(spans) >= timedelta(seconds=1)
    assert site.jobs(status="pending")
