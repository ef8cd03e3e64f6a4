"""The state machine: which status may follow which, and what a job's columns become with each.

Every change of status is a guarded UPDATE that is made here, and is committed with its event.
`leases` and `outcomes` decide those of a worker's attempt. The others follow below.
"""

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Update, false, null, or_, select, update

from app.base import db
from app.base.vocabulary import Ending, EventType, Reason, Status
from app.outbox import batches, dedupe, messages, policy, refusals
from app.outbox.events import NewEvent, append
from app.outbox.job_json import find_job
from app.outbox.models import IS_PENDING, IS_PROCESSING, Job
from app.providers.replies.verdicts import RESTORED

PENDING, PROCESSING, SENT, FAILED, CANCELLED = Status

NEXT: dict[Status, set[Status]] = {
    PENDING: {PROCESSING, CANCELLED, FAILED, SENT},
    PROCESSING: {SENT, PENDING, FAILED, CANCELLED},
    FAILED: {PENDING, CANCELLED, SENT},
    SENT: set(),
    CANCELLED: set(),
}
SWEEPER = "sweeper"
SWEEP_BATCH = 200


def _entering(status: Status, now: object) -> dict[str, Any]:
    """The columns that follow from a status alone."""
    values: dict[str, Any] = {
        "status": status,
        "reason": null(),
        "next_attempt_at": null(),
        "lease_expires_at": null(),
        "handing_over": false(),
        "cancel_reason": null(),
        "ended_at": null() if status in (PENDING, PROCESSING) else now,
    }
    if status not in (PENDING, PROCESSING):
        values |= {"request_key": null(), "doubt_since": null()}
    if status in (FAILED, CANCELLED):
        is_unsettled = Job.doubt_since.is_not(None) | Job.request_key.is_not(None)
        values["maybe_sent"] = Job.maybe_sent | is_unsettled
    if not NEXT[status]:
        values["secrets"] = null()
    if status is SENT:
        values["sent_at"] = now
    return values


def changing(old: Status, new: Status, now: object = db.NOW, **values: Any) -> Update:
    """The caller adds the guard that finds its jobs in the old status, and appends their events."""
    if new not in NEXT[old]:
        raise ValueError(f"A {old} job cannot become {new}")
    return update(Job).values(_entering(new, now) | values)


def move(conn: Connection, job: Job, status: Status, event: NewEvent, /, **values: Any) -> None:
    """Change a job that this transaction has locked."""
    is_unchanged = (Job.id == job.id, Job.status == job.status, Job.attempts == job.attempts)
    change = changing(job.status, status, event.at, **values)
    conn.execute(change.where(*is_unchanged).returning(Job.id)).one()
    append(conn, [event])


def lock_job(conn: Connection, job_id: str) -> Job:
    query = db.locking(conn, select(Job).where(Job.id == job_id))
    job = db.fetch_first(conn, query) if job_id.isprintable() else None
    if job is None:
        raise refusals.not_found(job_id)
    return job


def lock_with_key(conn: Connection, job_id: str) -> Job:
    """For a requeue. A key's lock is always taken before its job's."""
    if job := find_job(conn, job_id):
        dedupe.lock_keys(conn, {job.dedupe_key: job.id})
    return lock_job(conn, job_id)


_THESE = select(Job.id).where(batches.names(Job.id))
_TRY_TO_LOCK = _THESE.with_for_update(of=Job, key_share=True, skip_locked=True)


def try_to_lock(conn: Connection, job_ids: set[str]) -> set[str]:
    """Locks these jobs without waiting. Returns those that another transaction holds."""
    if not job_ids:
        return set()
    db.take_sqlite_write_lock(conn)
    missed = job_ids - {*conn.scalars(_TRY_TO_LOCK, batches.parameters(zip(job_ids))).all()}
    # A job that was missed may also have been deleted.
    return {*conn.scalars(_THESE, batches.parameters(zip(missed)))} if missed else set()


def prove_sent(conn: Connection, job_id: str, *, actor: str) -> bool:
    """pending, processing or failed -> sent, because the provider has reported on the mail."""
    job = lock_job(conn, job_id)
    if SENT not in NEXT[job.status]:
        return False
    event = NewEvent(job.id, db.now(conn), EventType.SENT, actor, detail={"late": True})
    move(conn, job, SENT, event)
    return True


def lock_overdue(conn: Connection, status: Any, limit: Any, now: datetime) -> list[Job]:
    found = select(Job).where(status, limit <= now).order_by(limit).limit(SWEEP_BATCH)
    # Look first: on SQLite, locking would stop every other writer once a second for nothing.
    if conn.execute(found.with_only_columns(Job.id).limit(1)).first() is None:
        return []
    return db.fetch(conn, db.locking(conn, found, skip_locked=True))


def expire_overdue(conn: Connection) -> int:
    """pending -> failed, for jobs kept waiting past their deadline."""
    now = batches.begin_on_indexes(conn)
    jobs = lock_overdue(conn, IS_PENDING, Job.deadline_at, now)
    for job in jobs:
        event = NewEvent(job.id, now, EventType.FAILED, SWEEPER, detail={"reason": Reason.EXPIRED})
        move(conn, job, FAILED, event, reason=Reason.EXPIRED)
    return len(jobs)


def doubt_restored(conn: Connection, *, actor: str) -> int:
    """pending or processing -> failed, for a batch of the mail that a restored backup holds.

    Mail scheduled for the future was not sent after the backup, so it stays.
    """
    now, unknown = db.now(conn), {"ending": Ending.UNKNOWN, "rule": RESTORED}
    may_have_left = (Job.attempts > 0) | (Job.next_attempt_at <= now)
    found = select(Job).where(or_(IS_PENDING, IS_PROCESSING), may_have_left).limit(SWEEP_BATCH)
    jobs = db.fetch(conn, db.locking(conn, found))
    for job in jobs:
        status = CANCELLED if job.cancel_reason else FAILED
        reason = job.cancel_reason or Reason.UNKNOWN_OUTCOME
        event = NewEvent(job.id, now, EventType(status), actor, detail=unknown | {"reason": reason})
        last = {"last_ending": Ending.UNKNOWN, "last_rule": RESTORED, "last_error": None}
        move(conn, job, status, event, reason=reason, maybe_sent=True, **last)
    return len(jobs)


def cancel(conn: Connection, job_id: str, reason: Reason, *, actor: str) -> bool:
    """pending, processing or failed -> cancelled

    False when the mail is being handed over: it is then cancelled unless that attempt sends it.
    """
    job = lock_job(conn, job_id)
    if CANCELLED not in NEXT[job.status]:
        raise refusals.wrong_status(job)
    if job.handing_over:
        conn.execute(update(Job).where(Job.id == job.id).values(cancel_reason=reason))
        return False
    event = NewEvent(job.id, db.now(conn), EventType.CANCELLED, actor, detail={"reason": reason})
    move(conn, job, CANCELLED, event, reason=reason)
    return True


def cancel_open(conn: Connection, which: ColumnElement[bool], reason: Reason, *, actor: str) -> int:
    """Cancel every job that matches and has not ended for good."""
    is_open = Job.status.in_([PENDING, PROCESSING, FAILED])
    query = db.locking(conn, select(Job.id).where(which, is_open).order_by(Job.id))
    return sum(cancel(conn, id, reason, actor=actor) for id in conn.scalars(query).all())


def keep_for_mending(conn: Connection, job_id: str, fault: str, *, actor: str) -> None:
    """pending -> failed, for a new job whose kind is broken."""
    reason = Reason.RENDER_ERROR
    event = NewEvent(job_id, db.now(conn), EventType.FAILED, actor, detail={"reason": reason})
    move(conn, lock_job(conn, job_id), FAILED, event, reason=reason, last_error=fault)


def requeue(conn: Connection, job_id: str, *, actor: str) -> Job:
    """failed -> pending, with its retries and deadline restored. Returns the job as it was."""
    job = lock_with_key(conn, job_id)
    messages.find(conn, job, lock=True)
    refusal = refusals.requeue_refusal(conn, job)
    if refusal is not None:
        raise refusal
    now = db.now(conn)
    move(
        conn,
        job,
        PENDING,
        NewEvent(job.id, now, EventType.REQUEUED, actor, detail={"after": job.reason}),
        next_attempt_at=now,
        retries_used=0,
        deadline_at=policy.deadline(now, job.deadline_seconds, job.expires_at),
    )
    return job
