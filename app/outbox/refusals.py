"""Why an action on a job cannot be done, in words for the person who asked."""

from itertools import compress
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from app.base import db
from app.base.languages import N_
from app.base.vocabulary import Ending, Reason, Status
from app.outbox import messages, newer
from app.outbox.dedupe import latest_job_id
from app.outbox.models import Job
from app.outbox.states import STATES
from app.outbox.suppressions import stopped

PROBABLY_SENT_WARNING = N_(
    "An earlier attempt was probably delivered, so this person may get the mail twice."
)
MAYBE_SENT_WARNING = N_(
    "An earlier attempt may have been delivered, so this person may get the mail twice."
)
OLD_CODE_WARNING = N_("Its link or code has probably run out. The person can ask for a new one.")
SAME_SUBJECT_WARNING = N_(
    "A newer mail to this person has the same subject, so they may get it twice."
)
# What to tell whoever requeues a job, and when. None of these refuses it.
CAUTIONS: dict[str, Any] = {
    PROBABLY_SENT_WARNING: Job.maybe_sent & (Job.last_ending == Ending.UNKNOWN),
    MAYBE_SENT_WARNING: Job.maybe_sent & Job.last_ending.is_distinct_from(Ending.UNKNOWN),
    SAME_SUBJECT_WARNING: newer.HAS_SAME_SUBJECT_LATER,
    OLD_CODE_WARNING: Job.kind.in_(newer.ACCOUNT_KINDS)
    & (Job.template_version == 0)
    & (Job.deadline_at <= db.NOW),
}
_STOPS = {
    Reason.SUPPRESSED: N_("This address is suppressed. Lift the suppression first."),
    Reason.UNSUBSCRIBED: N_("Marketing mail to this address is stopped."),
}


class Refused(Exception):
    """Raised before anything is changed. `code` is stable; the message is a sentence."""

    def __init__(self, code: str, message: str, *, other_job_id: str | None = None) -> None:
        self.code = code
        self.message = message
        self.other_job_id = other_job_id
        super().__init__(self.message)


class RequeueCheck(NamedTuple):
    refusal: Refused | None
    cautions: list[str]


def not_found(job_id: str) -> Refused:
    return Refused("not_found", N_("There is no job with the id %(id)s.", id=ascii(job_id[:80])))


def wrong_status(job: Job) -> Refused:
    return Refused("wrong_status", STATES[job.status].sentence)


def suppression_refusal(conn: Connection, job: Job) -> Refused | None:
    stop = stopped(conn, [job.id]).get(job.id)
    return Refused(stop.value, _STOPS[stop]) if stop else None


def staleness_refusal(conn: Connection, job: Job) -> Refused | None:
    if messages.is_gone(conn, job):
        return Refused("message_gone", messages.GONE)
    if job.expires_at is not None and job.expires_at <= db.now(conn):
        return Refused("expired", N_("It is past the expiry time that its sender set."))
    return None


def requeue_refusal(conn: Connection, job: Job) -> Refused | None:
    """What makes a requeue impossible. `check_requeue` adds what makes it unwise."""
    if job.status is not Status.FAILED:
        return wrong_status(job)
    if refusal := suppression_refusal(conn, job):
        return refusal
    latest = latest_job_id(conn, job.dedupe_key)
    if latest and latest != job.id:
        return _superseded_by(latest)
    if job.has_secrets and job.secrets is None:
        return Refused("link_dead", N_("Its link is no longer kept. Ask for a fresh mail instead."))
    return staleness_refusal(conn, job)


def check_requeue(conn: Connection, job: Job) -> RequeueCheck:
    """What every page says of a requeue, and every requeue goes by."""
    stand_in = newer.stand_in_for(conn, job)
    refusal = requeue_refusal(conn, job) or (_superseded_by(stand_in.id) if stand_in else None)
    applies = conn.execute(select(*CAUTIONS.values()).where(Job.id == job.id)).first() or ()
    return RequeueCheck(refusal, [*compress(CAUTIONS, applies)])


def _superseded_by(job_id: str) -> Refused:
    message = N_("A newer mail (%(id)s) has taken this one's place.", id=job_id)
    return Refused("superseded", message, other_job_id=job_id)
