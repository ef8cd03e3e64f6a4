"""Changes to when a pending job is due, and to how long a failed one keeps its secrets."""

from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, case, literal, or_, select, update

from app.base import db
from app.base.tables import UtcDateTime
from app.base.vocabulary import Ending, EventType, Status
from app.outbox import policy, refusals
from app.outbox.events import NewEvent, append
from app.outbox.models import IS_FAILED_WITH_SECRETS, IS_PENDING, Job
from app.outbox.transitions import SWEEP_BATCH, SWEEPER, lock_job
from app.providers.replies.causes import Cause
from app.providers.replies.table import CONNECTION_LOST

FAILED_SECRETS_KEPT = timedelta(days=7)
_OUTAGE_RULES = (CONNECTION_LOST, Cause.PROVIDER_ERROR.value, Cause.WAITS_FOR_PRIMARY.value)


def _make_due(
    conn: Connection, now: datetime, *which: Any, actor: str, why: str, **values: Any
) -> int:
    at = literal(now, UtcDateTime)
    moved = conn.scalars(
        update(Job)
        .where(IS_PENDING, Job.next_attempt_at > now, *which)
        .values(next_attempt_at=now, due_at=case((Job.due_at > now, at), else_=Job.due_at))
        .values(values)
        .returning(Job.id)
    ).all()
    detail = {"why": why}
    append(conn, [NewEvent(id, now, EventType.MADE_DUE, actor, detail=detail) for id in moved])
    return len(moved)


def send_now(conn: Connection, job_id: str, *, actor: str) -> Job:
    job = lock_job(conn, job_id)
    if job.status is not Status.PENDING:
        raise refusals.wrong_status(job)
    _make_due(conn, db.now(conn), Job.id == job.id, actor=actor, why="send_now")
    return job


def reschedule(conn: Connection, job_id: str, at: datetime, *, actor: str) -> None:
    """Moves a job that has not been tried yet, and its deadline with it."""
    job, now = lock_job(conn, job_id), db.now(conn)
    at = max(at, now)
    if job.status is not Status.PENDING or job.attempts:
        raise refusals.Refused("wrong_status", "This mail has been tried: it is not scheduled.")
    if job.expires_at and job.expires_at <= at:
        raise refusals.Refused("expired", "That is past the expiry time that its sender set.")
    deadline_at = policy.deadline(at, job.deadline_seconds, job.expires_at)
    moved = {"due_at": at, "next_attempt_at": at, "deadline_at": deadline_at}
    conn.execute(update(Job).filter_by(id=job.id).values(moved))
    detail = {"why": "rescheduled", "next_attempt_at": at.isoformat()}
    append(conn, [NewEvent(job.id, now, EventType.MADE_DUE, actor, detail=detail)])


def hurry(conn: Connection, job: Job, now: datetime, *, actor: str) -> bool:
    """A person asked again while a retry was waiting: try now, once per cooldown."""
    since = now - timedelta(seconds=job.cooldown_seconds or 0)
    allowed = or_(Job.hurried_at.is_(None), Job.hurried_at <= since)
    return bool(
        _make_due(conn, now, Job.id == job.id, allowed, actor=actor, why="resend", hurried_at=now)
    )


def release_delayed(conn: Connection, *which: Any, actor: str) -> int:
    """A provider works: the jobs that an outage delayed need not sit out their intervals."""
    met_outage = (Job.last_ending == Ending.PROVIDER) | Job.last_rule.in_(_OUTAGE_RULES)
    delayed = select(Job.id).where(IS_PENDING, met_outage, *which)
    unlocked = db.locking(conn, delayed, skip_locked=True)
    return _make_due(conn, db.now(conn), Job.id.in_(unlocked), actor=actor, why="provider_works")


def wipe_old_secrets(conn: Connection) -> int:
    now = db.now(conn)
    old = select(Job.id).where(IS_FAILED_WITH_SECRETS, Job.ended_at < now - FAILED_SECRETS_KEPT)
    batch = db.locking(conn, old.limit(SWEEP_BATCH), skip_locked=True)
    wiped = conn.scalars(
        update(Job).where(Job.id.in_(batch)).values(secrets=None).returning(Job.id)
    ).all()
    append(conn, [NewEvent(id, now, EventType.SECRETS_WIPED, SWEEPER) for id in wiped])
    return len(wiped)
