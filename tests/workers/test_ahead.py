"""Mail that is claimed while the one before it is still on the line."""

from types import SimpleNamespace

import pytest
from sqlalchemy import update

from app.base.vocabulary import Reason, SuppressionReason
from app.dispatch import breaker, pauses
from app.dispatch.claims import Claims
from app.outbox import suppressions, transitions
from app.outbox.models import Job
from app.runtime.installation import runtime
from tests.support.waiting import wait_for
from workers import ahead

pytestmark = pytest.mark.backend("postgresql")


@pytest.fixture
def second(site, monkeypatch):
    """A job that the worker's one connection claims together with the job before it."""
    for name in ("SECONDS_AHEAD", "LONGEST_WAIT", "_PACE_SECONDS"):
        monkeypatch.setattr(ahead, name, 60)
    site.configure(WORKER_CONCURRENCY=1)
    site.send(to="sets.the.pace@example.com")
    site.deliver()
    site.send("marketing", "first@example.com")
    return site.send("marketing", "second@example.com")


def deliver_and_meanwhile(site, smtp, second, action):
    """`action` runs while the first mail waits for its 250, and may return another reply."""
    seen = []

    def at_dot(_session):
        seen.append(site.job(second).status)
        return action()

    smtp.on("dot", at_dot, times=1)
    site.deliver()
    assert seen == ["processing"]


def names(smtp):
    return [mail.recipients[0].partition("@")[0] for mail in smtp.received[1:]]


def is_given_back(site, job):
    row = site.job(job)
    return (row.status, row.retries_used, row.maybe_sent) == ("pending", 0, False)


def test_it_is_sent_next_in_one_attempt(site, smtp, second):
    deliver_and_meanwhile(site, smtp, second, lambda: None)

    assert names(smtp) == ["first", "second"]
    assert [event.type for event in site.events(second)] == ["queued", "attempt_started", "sent"]


def test_a_quiet_worker_claims_nothing_ahead(site, smtp, second, monkeypatch):
    monkeypatch.undo()
    seen = []
    smtp.on("dot", lambda _session: seen.append(site.job(second).status), times=1)

    site.deliver()

    assert seen == ["pending"]


def cancel(conn, job):
    transitions.cancel(conn, job.id, Reason.BY_STAFF, actor="test")


def suppress(conn, job):
    suppressions.suppress(conn, job.to, SuppressionReason.BAD_ADDRESS, actor="test")


def pause_its_kind(conn, job):
    pauses.pause(conn, job.kind, actor="test")


def pause_all(conn, _job):
    pauses.pause(conn, pauses.EVERYTHING, actor="test")


def block_from_another_worker(conn, job):
    breaker.lock_state(conn, "primary")
    breaker.set_state(conn, "primary", blocked_since=job.created_at)


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (cancel, "cancelled"),
        (suppress, "cancelled"),
        (pause_its_kind, "pending"),
        (pause_all, "pending"),
        (block_from_another_worker, "pending"),
    ],
)
def test_what_comes_meanwhile_stops_it_and_costs_no_retry(site, smtp, second, change, status):
    def make_change():
        with site.transaction() as conn:
            change(conn, second)

    deliver_and_meanwhile(site, smtp, second, make_change)
    site.travel(seconds=2)
    site.deliver()

    row = site.job(second)
    assert (names(smtp), row.status, row.retries_used) == (["first"], status, 0)


def test_it_is_not_tried_on_a_provider_that_has_just_throttled(site, smtp, second):
    offered = []
    smtp.on("rcpt", lambda session: offered.append(session.recipient))

    deliver_and_meanwhile(site, smtp, second, lambda: "454 4.7.0 Maximum sending rate exceeded")

    assert offered == ["first@example.com"]
    assert is_given_back(site, second)


def test_it_is_given_back_at_a_shutdown(site, smtp, second):
    deliver_and_meanwhile(site, smtp, second, lambda: site._context.commits.close())

    assert names(smtp) == ["first"]
    assert is_given_back(site, second)


def test_it_is_given_back_while_the_connection_stalls(site, smtp, second, monkeypatch):
    monkeypatch.setattr(ahead, "LONGEST_WAIT", 0.1)
    seen = []

    def stall(_session):
        wait_for(lambda: site.job(second).attempts and is_given_back(site, second))
        seen.append(site.job(second).last_error)

    smtp.on("dot", stall, times=1)
    site.deliver()

    assert seen == ["The worker claimed it ahead, and gave it back unsent."]


def let_leases_run_out(site, intervals):
    site.travel(seconds=31)
    with site.transaction() as conn:
        transitions.recover_expired_leases(conn, intervals)


def claim_and_die(site, job, intervals, ahead=1, marks=False):
    with site.transaction() as conn:
        (one,) = Claims(runtime(), "worker:test").grant(conn, 1, ahead=ahead).assignments
        if marks:
            transitions.mark_handing_over(conn, [one.job.lease])
    let_leases_run_out(site, intervals)
    row = site.job(job)
    return row.reason or row.status, row.retries_used


def test_it_outlives_its_worker_even_with_no_retry_left(site, smtp, second):
    deliver_and_meanwhile(site, smtp, second, lambda: let_leases_run_out(site, intervals=[]))
    site.deliver()

    row = site.job(second)
    assert (names(smtp), row.status, row.retries_used) == (["first", "second"], "sent", 0)


def test_a_spared_job_still_says_that_its_worker_died_and_is_due_at_once(site):
    job = site.send()

    assert claim_and_die(site, job, []) == ("pending", 0)

    row, event = site.job(job), site.events(job)[-1]
    assert row.last_ending == event.detail["ending"] == "worker_died"
    assert row.next_attempt_at == event.at


def test_a_mail_that_kills_each_worker_is_spared_once(site):
    job = site.send()

    fates = [claim_and_die(site, job, [60]) for _ in range(3)]

    assert fates == [("pending", 0), ("pending", 1), ("exhausted", 1)]


def test_a_death_spares_no_mail_that_had_a_connection_or_its_mark(site):
    assert claim_and_die(site, site.send(), [], ahead=0) == ("exhausted", 0)
    assert (
        claim_and_die(site, site.send(to="b@example.com"), [], marks=True)[0] == "unknown_outcome"
    )


def test_a_job_in_doubt_is_spared_too_and_stays_in_doubt(site):
    job = site.send()
    with site.transaction() as conn:
        key = f"{job.id}/0/repeat/account"
        conn.execute(update(Job).values(request_key=key, doubt_since=job.created_at))

    assert claim_and_die(site, job, []) == ("pending", 0)
    assert site.job(job).doubt_since


def test_a_reset_passes_the_bulk_mail_that_was_claimed_before_it(site, smtp, second, monkeypatch):
    site.send("marketing", "third@example.com")
    monkeypatch.setattr(ahead.ClaimedAhead, "room", lambda self, _in_hand: 2 - len(self))
    resets = []

    def until_the_reset_is_claimed(_session):
        site.wait_for_job(resets[0], attempts=1)

    smtp.on("dot", until_the_reset_is_claimed, to=second.to)
    deliver_and_meanwhile(
        site, smtp, second, lambda: resets.append(site.send("reset", "reset@example.com"))
    )

    assert names(smtp).index("reset") < names(smtp).index("third")


@pytest.mark.parametrize(("pace", "waits"), [(10, []), (100, [4, 8]), (600, [1, 2])])
def test_threads_that_come_together_start_apart_only_in_a_busy_worker(monkeypatch, pace, waits):
    slept = []
    monkeypatch.setattr(ahead, "time", SimpleNamespace(monotonic=lambda: 5.0, sleep=slept.append))
    claimed = ahead.ClaimedAhead(threads=3)
    claimed.note_claims(pace)

    for _ in range(3):
        claimed.keep_apart()

    assert [round(seconds * 1000) for seconds in slept] == waits
