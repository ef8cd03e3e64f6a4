"""A copy of a mail that has ended: a new job with the same content, linked to it."""

from datetime import timedelta

from sqlalchemy import Connection, select

from app import db
from app.addresses.normal_form import BadAddress, address_hash
from app.dispatch.enqueue import submit_copy
from app.dispatch.runtime import database
from app.outbox import messages
from app.outbox.job_json import JobView
from app.outbox.models import Job
from app.outbox.recipients import record_skipped
from app.outbox.refusals import Refused
from app.outbox.suppressions import suppressed_scopes, suppression_reason
from app.outbox.transitions import lock_job
from app.vocabulary import Reason, SkipReason, Status

TRIGGER = "staff_copy"
# The worker is faster than a double click.
COOLDOWN = timedelta(seconds=60)
# Such a job may hold its dedupe key for good, so asking for the mail again would send nothing.
_STILL_WANTED = (Reason.SUPPRESSED, Reason.BY_STAFF)


def copy_refusal(conn: Connection, job: Job) -> Refused | None:
    if job.status is not Status.SENT and job.reason not in _STILL_WANTED:
        message = "Only a mail that has been sent, suppressed or cancelled by staff can be copied."
        return Refused("wrong_status", message)
    if job.has_secrets:
        return Refused("link_dead", "It held a secret link, which is not kept. Send a fresh mail.")
    if _is_erased(job):
        return Refused("erased", "This person's data has been erased.")
    stored = messages.find(conn, job)
    if stored and stored.is_private:
        return Refused(
            "link_dead", "It is private, and may hold a one-time link. Ask for a new one."
        )
    if messages.is_gone(conn, job):
        return Refused("message_gone", messages.GONE)
    if job.expires_at is not None and job.expires_at <= db.now(conn):
        return Refused("expired", "It is past the expiry time that its sender set.")
    suppressed = suppressed_scopes(conn, [job.address_hash])
    stop = suppression_reason(suppressed, job.address_hash, job.unsubscribable)
    if stop is Reason.SUPPRESSED:
        return Refused("suppressed", "This address is suppressed. Lift the suppression first.")
    if stop is Reason.UNSUBSCRIBED:
        return Refused("unsubscribed", "This person has unsubscribed from mail like this.")
    return None


def send_copy(job_id: str, *, actor: str) -> JobView:
    """While a copy is on its way or was just made, returns that one, with `duplicate` set."""
    conn = database.session.connection()
    # The original's lock makes two clicks take turns.
    job = lock_job(conn, job_id)
    messages.find(conn, job, lock=True)
    if refusal := copy_refusal(conn, job):
        raise refusal
    if recent := _recent_copy(conn, job):
        record_skipped(
            conn, job.recipient, job.kind, SkipReason.DUPLICATE, trigger=TRIGGER, job_id=recent.id
        )
        return JobView.of(recent, duplicate=True)
    return submit_copy(job, TRIGGER, actor=actor)


def _recent_copy(conn: Connection, job: Job) -> Job | None:
    on_its_way = Job.status.in_([Status.PENDING, Status.PROCESSING])
    just_sent = Job.sent_at > db.now(conn) - COOLDOWN
    copies = select(Job).filter_by(recipient=job.recipient, copy_of=job.id)
    return db.fetch_first(conn, copies.where(on_its_way | just_sent).limit(1))


def _is_erased(job: Job) -> bool:
    try:
        return address_hash(job.recipient) != job.address_hash
    except BadAddress:
        return True
