"""What people and callers do to a job. Each joins the current transaction, or raises Refused."""

from dataclasses import replace
from datetime import datetime

from app.base.vocabulary import Reason
from app.dispatch.enqueue import wake_after_commit
from app.intake import versions
from app.outbox import refusals, schedule, transitions
from app.outbox.job_json import JobView, find_job
from app.runtime.database import database
from app.runtime.installation import runtime


def _as_it_is_now(job_id: str) -> JobView:
    return JobView.of(transitions.lock_job(database.session.connection(), job_id))


def requeue(job_id: str, *, actor: str, despite_newer: bool = False) -> JobView:
    conn, outbox = database.session.connection(), runtime().outbox
    if (job := find_job(conn, job_id)) is None:
        raise refusals.not_found(job_id)
    refusal, cautions = refusals.check_requeue(conn, job)
    if refusal and not despite_newer:
        raise refusal
    wake_after_commit(versions.requeue(conn, outbox, job_id, actor=actor))
    return replace(_as_it_is_now(job_id), warnings=tuple(cautions))


def send_now(job_id: str, *, actor: str) -> JobView:
    wake_after_commit(schedule.send_now(database.session.connection(), job_id, actor=actor))
    return _as_it_is_now(job_id)


def reschedule(job_id: str, at: datetime, *, actor: str) -> None:
    schedule.reschedule(database.session.connection(), job_id, at, actor=actor)


def cancel(job_id: str, reason: Reason, *, actor: str) -> JobView:
    """The job stays `processing` when it is being handed over: see TOO_LATE_TO_CANCEL."""
    transitions.cancel(database.session.connection(), job_id, reason, actor=actor)
    return _as_it_is_now(job_id)


TOO_LATE_TO_CANCEL = (
    "This mail is being handed to the provider right now. "
    "It will be cancelled only if that attempt fails."
)
