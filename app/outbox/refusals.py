"""Why an action on a job cannot be done, in words for the person who asked."""

from sqlalchemy import Connection

from app import db
from app.outbox import messages
from app.outbox.dedupe import latest_job_id
from app.outbox.models import Job
from app.outbox.suppressions import suppressed_scopes, suppression_reason
from app.vocabulary import Reason, Status

MAYBE_SENT_WARNING = (
    "An earlier attempt was probably delivered, so this person may get the mail twice."
)
_STATE = {
    Status.PENDING: "is already waiting to be sent",
    Status.PROCESSING: "is being sent right now",
    Status.SENT: "has already been sent",
    Status.FAILED: "has failed and is waiting for review",
    Status.CANCELLED: "has already been cancelled",
}


class Refused(Exception):
    """Raised before anything is changed. `code` is stable; the message is a sentence."""

    def __init__(self, code: str, message: str, *, other_job_id: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.other_job_id = other_job_id


def not_found(job_id: str) -> Refused:
    return Refused("not_found", f"There is no job with the id {job_id[:80]!a}.")


def wrong_status(job: Job) -> Refused:
    return Refused("wrong_status", f"This mail {_STATE[job.status]}.")


def requeue_refusal(conn: Connection, job: Job) -> Refused | None:
    if job.status is not Status.FAILED:
        return wrong_status(job)
    suppressed = suppressed_scopes(conn, [job.address_hash])
    stop = suppression_reason(suppressed, job.address_hash, job.unsubscribable)
    if stop is Reason.SUPPRESSED:
        return Refused("suppressed", "This address is suppressed. Lift the suppression first.")
    if stop is Reason.UNSUBSCRIBED:
        return Refused("unsubscribed", "This person has unsubscribed from mail like this.")
    latest = latest_job_id(conn, job.dedupe_key)
    if latest not in (None, job.id):
        message = f"A newer mail ({latest}) has taken this one's place."
        return Refused("superseded", message, other_job_id=latest)
    if job.has_secrets and job.secrets is None:
        return Refused("link_dead", "Its link is no longer kept. Ask for a fresh mail instead.")
    if messages.is_gone(conn, job):
        return Refused("message_gone", messages.GONE)
    if job.expires_at is not None and job.expires_at <= db.now(conn):
        return Refused("expired", "It is past the expiry time that its sender set.")
    return None
