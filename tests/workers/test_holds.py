"""What happens while a mail is on the line stops it before the final dot."""

from datetime import timedelta

import pytest

from app.base.vocabulary import Reason, Scope, SuppressionReason
from app.dispatch import breaker, pauses
from app.outbox import suppressions, transitions
from workers import deliver


def cancel(conn, job):
    transitions.cancel(conn, job.id, Reason.BY_STAFF, actor="test")


def suppress(conn, job, scope=Scope.ALL):
    suppressions.suppress(conn, job.to, SuppressionReason.MANUAL, actor="test", scope=scope)


def unsubscribe(conn, job):
    suppress(conn, job, Scope.MARKETING)


def pause(kind):
    return lambda conn, _job: pauses.pause(conn, kind, actor="test")


def block(role):
    def as_another_worker(conn, job):
        breaker.lock_state(conn, role)
        next_probe_at = job.created_at + timedelta(hours=1)
        breaker.set_state(conn, role, blocked_since=job.created_at, next_probe_at=next_probe_at)

    return as_another_worker


def deliver_and_meanwhile(site, smtp, kind, change):
    job = site.send(kind, "ana@example.com")

    def at_rcpt(_session):
        with site.transaction() as conn:
            change(conn, job)

    smtp.on("rcpt", at_rcpt, times=1)
    site.deliver()
    return site.job(job)


@pytest.mark.parametrize(
    ("change", "fate"),
    [
        (cancel, "by_staff"),
        (suppress, "suppressed"),
        (unsubscribe, "unsubscribed"),
        (pause("marketing"), "pending"),
        (pause(pauses.EVERYTHING), "pending"),
        (block("primary"), "pending"),
        (block("primary@example.com"), "pending"),
    ],
)
def test_it_stops_the_mail_and_costs_no_retry(site, smtp, change, fate):
    job = deliver_and_meanwhile(site, smtp, "marketing", change)

    assert smtp.received == []
    assert (job.reason or job.status, job.retries_used, job.maybe_sent) == (fate, 0, False)


@pytest.mark.parametrize(
    "change", [unsubscribe, pause("marketing"), block("fallback"), block("primary@ample.com")]
)
def test_what_is_about_other_mail_does_not(site, smtp, change):
    job = deliver_and_meanwhile(site, smtp, "reset", change)

    assert (job.status, job.attempts, len(smtp.received)) == ("sent", 1, 1)


def test_an_error_that_escapes_an_attempt_lets_go_of_its_lease(site, smtp, monkeypatch):
    job = site.send()
    monkeypatch.setattr(deliver, "_render_and_send", lambda *_: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        site.deliver()

    assert site.job(job).status == "processing"
    assert site._context.commits.claims.in_hand.leases() == []
