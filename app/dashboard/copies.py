"""A copy of a mail that has ended: a new job with the same content, linked to it."""

from datetime import timedelta

from sqlalchemy import Connection, select

from app.base import db
from app.base.languages import N_
from app.base.vocabulary import Reason, Status
from app.dispatch.enqueue import submit_copy
from app.outbox import messages
from app.outbox.job_json import JobView
from app.outbox.models import Job
from app.outbox.newer import ACCOUNT_KINDS
from app.outbox.refusals import Refused, staleness_refusal, suppression_refusal
from app.outbox.states import STATES
from app.outbox.transitions import lock_job

TRIGGER = "staff_copy"
# The worker is faster than a double click.
COOLDOWN = timedelta(seconds=60)
# Such a job may hold its dedupe key for good, so asking for the mail again would send nothing.
_STILL_WANTED = (Reason.SUPPRESSED, Reason.BY_STAFF)


def copy_refusal(conn: Connection, job: Job) -> Refused | None:
    if job.status is not Status.SENT and job.reason not in _STILL_WANTED:
        why = N_("Only a mail that has been sent, suppressed or cancelled by staff can be copied.")
        return Refused("wrong_status", why)
    if not job.recipient:
        return Refused("erased", STATES[Reason.ERASED].sentence)
    stored = messages.find(conn, job)
    if job.has_secrets or job.kind in ACCOUNT_KINDS or (stored and stored.is_private):
        why = N_("It is private or held a secret link. The person can ask for a new one.")
        return Refused("link_dead", why)
    return staleness_refusal(conn, job) or suppression_refusal(conn, job)


def send_copy(conn: Connection, job_id: str, *, actor: str) -> JobView:
    """While a copy is on its way or was just made, returns that one, with `duplicate` set."""
    # The original's lock makes two clicks take turns.
    job = lock_job(conn, job_id)
    messages.find(conn, job, lock=True)
    if refusal := copy_refusal(conn, job):
        raise refusal
    if recent := _recent_copy(conn, job):
        return JobView.of(recent, duplicate=True)
    return submit_copy(job, TRIGGER, actor=actor)


def _recent_copy(conn: Connection, job: Job) -> Job | None:
    on_its_way = Job.status.in_([Status.PENDING, Status.PROCESSING])
    just_sent = Job.sent_at > db.now(conn) - COOLDOWN
    copies = select(Job).filter_by(recipient=job.recipient, copy_of=job.id)
    return db.fetch_first(conn, copies.where(on_its_way | just_sent).limit(1))
