from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update
from sqlalchemy.exc import IntegrityError

from app.base.vocabulary import Ending, Reason, SuppressionReason
from app.dispatch import actions
from app.outbox import batches, leases, outcomes
from app.outbox.attempts import Attempt, Lease
from app.outbox.models import Job
from app.outbox.refusals import Refused
from app.outbox.schedule import wipe_old_secrets
from app.outbox.suppressions import suppress
from app.providers.interface import Outcome
from app.providers.smtp.transport import accepted

INTERVALS = [60, 120]


def claim(site, job):
    with site.transaction() as conn:
        (row,) = leases.claim(
            conn, [job.id], actor="worker:a", provider="primary", lease_seconds=30
        )
    return Lease(row.id, row.attempts)


def mark(site, lease):
    with site.transaction() as conn:
        return conn.execute(leases.MARK, batches.parameters([lease])).all() == [lease]


def outcome_of(ending, reply):
    return accepted(reply) if ending is Ending.ACCEPTED else Outcome(ending, reply)


def settle(site, lease, ending, reply="250 Ok: queued as ABC123"):
    with site.transaction() as conn:
        outcomes.settle(conn, [Attempt(lease, outcome_of(ending, reply), "worker:a")], INTERVALS)


def let_leases_run_out(site):
    site.travel(seconds=31)
    with site.transaction() as conn:
        return outcomes.recover_expired_leases(conn, INTERVALS)


def failed(site, kind="welcome", **fields):
    job = site.send(kind, **fields)
    settle(site, claim(site, job), Ending.MESSAGE, "552 Too big")
    return job


def requeue(site, job):
    try:
        with site.transaction():
            return actions.requeue(job.id, actor="cli").status
    except Refused as refusal:
        return refusal.code


def test_a_mail_that_kills_its_worker_cannot_loop(site):
    job = site.send()

    for _ in range(3):
        claim(site, job)
        assert let_leases_run_out(site) == 1

    row = site.job(job)
    assert (row.status, row.reason, row.maybe_sent) == ("failed", "exhausted", False)


def test_a_renewed_lease_is_left_alone(site):
    lease = claim(site, site.send())
    site.travel(seconds=25)
    with site.transaction() as conn:
        leases.renew(conn, [lease], 60)

    assert let_leases_run_out(site) == 0


def test_a_worker_that_lost_its_lease_can_neither_hand_over_nor_settle(site):
    job = site.send()
    old = claim(site, job)
    let_leases_run_out(site)
    new = claim(site, job)

    assert not mark(site, old)
    settle(site, old, Ending.RECIPIENT, "550 No such user")

    assert (site.job(job).status, site.events(job)[-1].type) == ("processing", "late_reply")
    assert mark(site, new)


def test_a_late_250_makes_a_job_in_review_sent(site):
    job = site.send()
    lease = claim(site, job)
    mark(site, lease)
    let_leases_run_out(site)
    assert site.job(job).reason == "unknown_outcome"

    settle(site, lease, Ending.ACCEPTED)

    row = site.job(job)
    assert (row.status, row.reason, row.provider_message_id) == ("sent", None, "ABC123")


@pytest.mark.parametrize("ending", [Ending.ACCEPTED, Ending.TEMPORARY])
def test_an_outcome_written_twice_is_recorded_once(site, ending):
    job = site.send()
    lease = claim(site, job)

    settle(site, lease, ending)
    settle(site, lease, ending)

    assert len(site.events(job)) == 3


def test_outcomes_that_share_a_commit_each_keep_their_own_reply(site):
    jobs = [site.send(to=f"user{number}@example.com") for number in range(4)]
    endings = [Ending.ACCEPTED, Ending.MESSAGE, Ending.ACCEPTED, Ending.ACCEPTED]
    replies = ["250 Ok id-0", "552 Too big", '250 "Great" success é\\', "250 Ok id-3"]
    leases = [claim(site, job) for job in jobs]

    with site.transaction() as conn:
        attempts = map(Attempt, leases, map(outcome_of, endings, replies), ["worker:a"] * 4)
        outcomes.settle(conn, [*attempts], INTERVALS)

    assert [job.provider_reply or job.last_error for job in site.jobs()] == replies
    assert [job.provider_message_id for job in site.jobs()] == ["id-0", None, None, "id-3"]
    assert [site.events(job)[-1].reply for job in jobs] == replies


def test_a_job_cancelled_before_its_mark_is_not_handed_over(site):
    job = site.send("reset")
    lease = claim(site, job)

    with site.transaction():
        actions.cancel(job.id, Reason.NO_LONGER_NEEDED, actor="app")

    assert not mark(site, lease)
    assert (site.job(job).reason, site.job(job).secrets) == ("no_longer_needed", None)


def test_nothing_is_handed_over_after_expires_at(site):
    lease = claim(site, site.send(expires_at=datetime.now(UTC) + timedelta(minutes=5)))
    site.travel(minutes=6)

    assert not mark(site, lease)


def test_a_requeue_restores_retries_and_deadline_and_keeps_the_history(site, smtp):
    site.configure(RETRY_INTERVALS="60")
    smtp.on("dot", "451 4.3.0 Try later", times=3)
    job = site.send("reset")
    site.deliver()
    site.travel(minutes=2)
    site.deliver()
    site.travel(days=2)

    assert requeue(site, job) == "pending"
    site.deliver()
    site.travel(minutes=2)
    site.deliver()

    assert (site.job(job).status, site.job(job).attempts) == ("sent", 4)
    assert [event.type for event in site.events(job) if event.type != "attempt_started"] == [
        "queued",
        "retry_scheduled",
        "failed",
        "requeued",
        "retry_scheduled",
        "sent",
    ]


def test_of_many_requeues_at_once_one_counts(site):
    job = failed(site)

    with ThreadPoolExecutor(4) as pool:
        results = sorted(pool.map(lambda _: requeue(site, job), range(4)))

    assert results == ["pending"] + ["wrong_status"] * 3


def test_a_requeue_says_why_it_refuses(site):
    suppressed = failed(site, to="gone@example.com")
    superseded = failed(site, "reset", dedupe_key="k")
    site.send("reset", dedupe_key="k")
    wiped = failed(site, "verification")
    expired = failed(site, expires_at=datetime.now(UTC) + timedelta(days=1))
    site.travel(days=8)
    with site.transaction() as conn:
        suppress(conn, "gone@example.com", SuppressionReason.MANUAL, actor="cli")
        wipe_old_secrets(conn)

    codes = [requeue(site, job) for job in (suppressed, superseded, wiped, expired)]

    assert codes == ["suppressed", "superseded", "link_dead", "expired"]


@pytest.mark.parametrize(
    "change", [{"status": "failed", "next_attempt_at": None}, {"next_attempt_at": None}]
)
def test_the_schema_refuses_a_job_that_nothing_would_explain_or_pick_up(site, change):
    site.send()

    with pytest.raises(IntegrityError), site.transaction() as conn:
        conn.execute(update(Job).values(change))
