"""The state machine. Every change of a job's status is a guarded UPDATE here, with its event."""

import json
from collections.abc import Collection, Container, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Connection,
    Executable,
    Float,
    Integer,
    Text,
    bindparam,
    case,
    false,
    func,
    literal_column,
    null,
    or_,
    select,
    true,
    update,
)

from app.base import db
from app.base.vocabulary import Ending, EventType, Reason, Status, SuppressionReason
from app.outbox import batches, dedupe, doubt, messages, policy, refusals
from app.outbox.attempts import CLAIMED_COLUMNS, Attempt, ClaimedJob, Lease
from app.outbox.events import NewEvent, append, with_events
from app.outbox.job_json import find_job, iso
from app.outbox.models import IS_PENDING, IS_PROCESSING, Event, Job
from app.outbox.suppressions import suppress
from app.providers.interface import Outcome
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
        values["maybe_sent"] = Job.maybe_sent | Job.doubt_since.is_not(None)
    if not NEXT[status]:
        values["secrets"] = null()
    if status is SENT:
        values["sent_at"] = now
    return values


def _move(conn: Connection, job: Job, status: Status, event: NewEvent, **values: Any) -> None:
    """Change a job that this transaction has locked."""
    if status not in NEXT[job.status]:
        raise ValueError(f"A {job.status} job cannot become {status}")
    conn.execute(
        update(Job)
        .where(Job.id == job.id, Job.status == job.status, Job.attempts == job.attempts)
        .values(_entering(status, event.at) | values)
        .returning(Job.id)
    ).one()
    append(conn, [event])


def lock_job(conn: Connection, job_id: str) -> Job:
    query = db.locking(conn, select(Job).where(Job.id == job_id))
    job = db.fetch_first(conn, query) if job_id.isprintable() else None
    if job is None:
        raise refusals.not_found(job_id)
    return job


# A worker's attempt. These run for every mail, so each is built once and takes a whole batch.

_NOW = db.NOW
_UNTIL = db.SecondsFromNow(bindparam("lease_seconds", type_=Float))
_ID, _ATTEMPT, _REPLY, _PROVIDER_ID, _ACTOR, _DURATION = batches.fields(
    Text(), Integer(), Text(), Text(), Text(), Integer()
)
# A mark's rows have these in the places of an outcome's.
_REQUEST_KEY, _WAS_CLAIMED_AHEAD = _REPLY, _PROVIDER_ID
_LEASE = (Job.id, Job.attempts)
# The detail of a claim that took more jobs than the worker had free connections.
_MAY_WAIT = {"may_wait": True}

# The schema ties a due time to `pending` and a lease to `processing`. Guarding on those, and not
# on the status, keeps the planner on the primary key and off the partial indexes.
_IS_WAITING = (Job.id == _ID) & Job.next_attempt_at.is_not(None)
# The fence: true only while the job is in the attempt that the lease was given for.
_IS_HELD = (Job.id == _ID) & Job.lease_expires_at.is_not(None) & (Job.attempts == _ATTEMPT)

_CLAIMING = update(Job).values(
    _entering(PROCESSING, _NOW)
    | {
        "attempts": Job.attempts + 1,
        "lease_expires_at": _UNTIL,
        "first_attempt_at": func.coalesce(Job.first_attempt_at, _NOW),
        "provider": case(
            (Job.doubt_since.is_(None), bindparam("role", type_=Text)), else_=Job.provider
        ),
    }
)
_CLAIM = _CLAIMING.where(_IS_WAITING).returning(*CLAIMED_COLUMNS)
# Skipping locked rows rules out a deadlock with a batch of marks or outcomes.
_RENEWABLE = (
    select(Job.id).where(_IS_HELD).with_for_update(of=Job, key_share=True, skip_locked=True)
)
_RENEW = update(Job).where(Job.id.in_(_RENEWABLE.correlate(None))).values(lease_expires_at=_UNTIL)
_MARK = (
    update(Job)
    .where(_IS_HELD, or_(Job.expires_at.is_(None), Job.expires_at > _NOW))
    .values(handing_over=true(), handed_over_at=_NOW, request_key=_REQUEST_KEY)
    .returning(*_LEASE)
)
_ACCEPTING = (
    update(Job)
    .where(_IS_HELD, Job.recipient != "")
    .values(_entering(SENT, _NOW) | {"provider_reply": _REPLY, "provider_message_id": _PROVIDER_ID})
)
_ACCEPT = _ACCEPTING.returning(*_LEASE)
_ACCEPT_WITH_EVENTS = with_events(
    _ACCEPTING,
    EventType.SENT,
    _LEASE,
    attempt=Job.attempts,
    actor=_ACTOR,
    reply=_REPLY,
    duration_ms=_DURATION,
)


def claim(
    conn: Connection,
    job_ids: Sequence[str],
    now: datetime,
    *,
    actor: str,
    provider: str,
    lease_seconds: float,
) -> list[ClaimedJob]:
    """pending -> processing"""
    if not job_ids:
        return []
    given = batches.parameters(zip(job_ids), lease_seconds=lease_seconds, role=provider)
    jobs = [ClaimedJob(*row) for row in conn.execute(_CLAIM, given)]
    started = EventType.ATTEMPT_STARTED
    append(conn, [NewEvent(job.id, now, started, actor, job.attempts, provider) for job in jobs])
    return jobs


def claim_statement(locked: ColumnElement[bool]) -> Executable:
    """For PostgreSQL: `claim` as one statement, for pending jobs that the condition locks."""
    may_wait = bindparam("may_wait", type_=Boolean)
    return with_events(
        _CLAIMING.where(locked),
        EventType.ATTEMPT_STARTED,
        CLAIMED_COLUMNS,
        attempt=Job.attempts,
        actor=bindparam("actor", type_=Text),
        detail=case((may_wait, literal_column(f"'{json.dumps(_MAY_WAIT)}'::json"))),
    )


def renew_leases(conn: Connection, leases: Collection[Lease], lease_seconds: float) -> None:
    batches.begin_on_indexes(conn)
    conn.execute(_RENEW, batches.parameters(leases, lease_seconds=lease_seconds))


def mark_statement(is_held_back: ColumnElement[bool]) -> Executable:
    """A mark that refuses a job which was claimed ahead, and has been held back since."""
    return _MARK.where(_WAS_CLAIMED_AHEAD.is_(None) | ~is_held_back)


def mark_handing_over(
    conn: Connection,
    leases: Collection[Lease],
    keys: Mapping[Lease, str | None] | None = None,
    ahead: Container[Lease] = (),
    statement: Executable = _MARK,
) -> set[Lease]:
    """The leases that may write the final dot, or the request, once this is committed."""
    rows = ((*lease, (keys or {}).get(lease), lease in ahead or None) for lease in leases)
    return {Lease(*row) for row in conn.execute(statement, batches.parameters(rows))}


def settle(conn: Connection, attempts: Sequence[Attempt], intervals: Sequence[float]) -> None:
    """processing -> sent, pending, failed or cancelled. Safe to repeat after a lost commit."""
    # An acceptance with a rule has more to tell than the batch writes.
    plain = [a for a in attempts if a.outcome.ending is Ending.ACCEPTED and not a.outcome.rule]
    accepted = _accept_in_time(conn, plain)
    for attempt in attempts:
        if attempt.lease not in accepted:
            _settle_one(conn, attempt, intervals)


def _accept_in_time(conn: Connection, attempts: Sequence[Attempt]) -> set[Lease]:
    if not attempts:
        return set()
    rows = batches.parameters(
        (*a.lease, a.outcome.reply, a.outcome.provider_message_id, a.actor, a.duration_ms)
        for a in attempts
    )
    if conn.dialect.name == "postgresql":
        return {Lease(*row) for row in conn.execute(_ACCEPT_WITH_EVENTS, rows)}
    accepted = {Lease(*row) for row in conn.execute(_ACCEPT, rows).all()}
    now = db.now(conn)
    append(conn, [_event_of(a, EventType.SENT, now) for a in attempts if a.lease in accepted])
    return accepted


def _settle_one(conn: Connection, attempt: Attempt, intervals: Sequence[float]) -> None:
    job = db.fetch_first(conn, db.locking(conn, select(Job).where(Job.id == attempt.lease.job_id)))
    if job is None:
        return
    now = db.now(conn)
    if not job.recipient:
        # Erased while the attempt ran, and a reply can quote the address.
        blank = replace(attempt.outcome, reply=None, provider_message_id=None)
        attempt = replace(attempt, outcome=blank)
    if job.status is not PROCESSING or job.attempts != attempt.lease.attempt:
        _settle_late(conn, job, attempt, now)
    elif attempt.outcome.ending is Ending.ACCEPTED:
        _move(conn, job, SENT, _event_of(attempt, EventType.SENT, now), **_proof(attempt))
    else:
        _turn_back(conn, job, attempt, now, intervals)


def _event_of(attempt: Attempt, type: EventType, now: datetime, **facts: Any) -> NewEvent:
    outcome = attempt.outcome
    facts["rule"] = outcome.rule
    if outcome.ending is not Ending.ACCEPTED:
        facts |= {"ending": outcome.ending, "stage": outcome.stage}
    return NewEvent(
        attempt.lease.job_id,
        now,
        type,
        attempt.actor,
        attempt.lease.attempt,
        attempt.provider,
        outcome.reply,
        attempt.duration_ms,
        {name: fact for name, fact in facts.items() if fact is not None} or None,
    )


def _proof(attempt: Attempt) -> dict[str, Any]:
    """The columns that say who accepted the mail, and in which words."""
    return {
        "provider": attempt.provider or Job.provider,
        "provider_reply": attempt.outcome.reply,
        "provider_message_id": attempt.outcome.provider_message_id,
    }


def _turn_back(
    conn: Connection, job: Job, attempt: Attempt, now: datetime, intervals: Sequence[float]
) -> None:
    outcome = attempt.outcome
    ending = doubt.ending_of(job, outcome)
    # In doubt only a death spends a retry, so that a mail that kills its worker cannot loop.
    spends_retry = attempt.actor == SWEEPER and not attempt.is_spared
    asking = doubt.next_step(job, outcome, now, intervals, spends_retry=spends_retry)
    step = asking or policy.next_step(
        job, ending, now, intervals, is_probe=attempt.is_probe, is_spared=attempt.is_spared
    )
    event = _event_of(
        attempt,
        EventType.RETRY_SCHEDULED if step.status is PENDING else EventType(step.status),
        now,
        reason=step.reason,
        next_attempt_at=step.next_attempt_at and iso(step.next_attempt_at),
        remedy=asking and doubt.remedy_of(job),
        was_in_doubt=job.doubt_since and True,
    )
    _move(
        conn,
        job,
        step.status,
        event,
        reason=step.reason,
        next_attempt_at=step.next_attempt_at,
        retries_used=job.retries_used + step.spends_retry,
        last_error=outcome.reply,
        last_ending=outcome.ending,
        last_rule=outcome.rule,
        **doubt.columns_after(job, ending, stays_in_doubt=asking is not None),
    )
    if outcome.ending is Ending.RECIPIENT:
        suppress(
            conn,
            job.recipient,
            SuppressionReason.BAD_ADDRESS,
            actor=attempt.actor,
            detail=outcome.reply,
            source_job_id=job.id,
            hashed=job.address_hash,
        )


def _settle_late(conn: Connection, job: Job, attempt: Attempt, now: datetime) -> None:
    """The lease has ended. An acceptance is still proof; any other reply is only history."""
    already_written = select(Event.id).where(
        Event.job_id == job.id,
        Event.attempt == attempt.lease.attempt,
        Event.actor == attempt.actor,
        Event.type != EventType.ATTEMPT_STARTED,
    )
    if conn.execute(already_written).first():
        return
    ending = attempt.outcome.ending
    if ending is Ending.ACCEPTED and SENT in NEXT[job.status]:
        event = _event_of(attempt, EventType.SENT, now, late=True)
        _move(conn, job, SENT, event, **_proof(attempt))
        return
    append(conn, [_event_of(attempt, EventType.LATE_REPLY, now, ending=ending)])
    if job.status is SENT and job.provider_reply is None and ending is Ending.ACCEPTED:
        # The provider's event made it sent before its reply was written down.
        conn.execute(update(Job).where(Job.id == job.id).values(_proof(attempt)))


def prove_sent(conn: Connection, job_id: str, *, actor: str) -> bool:
    """pending, processing or failed -> sent, because the provider has reported on the mail."""
    job = lock_job(conn, job_id)
    if SENT not in NEXT[job.status]:
        return False
    event = NewEvent(job.id, db.now(conn), EventType.SENT, actor, detail={"late": True})
    _move(conn, job, SENT, event)
    return True


# The sweeper

_DIED_EARLIER = Outcome(Ending.WORKER_DIED, "The worker stopped before it handed the mail over.")
_DIED_HANDING_OVER = Outcome(
    Ending.UNKNOWN, "The worker stopped while it was handing the mail over."
)


def _lock_overdue(conn: Connection, status: Any, limit: Any, now: datetime) -> list[Job]:
    found = select(Job).where(status, limit <= now).order_by(limit).limit(SWEEP_BATCH)
    # Look first: on SQLite, locking would stop every other writer once a second for nothing.
    if conn.execute(found.with_only_columns(Job.id).limit(1)).first() is None:
        return []
    return db.fetch(conn, db.locking(conn, found, skip_locked=True))


def recover_expired_leases(conn: Connection, intervals: Sequence[float]) -> int:
    """processing -> pending, failed or cancelled, for the jobs of a worker that went silent."""
    now = batches.begin_on_indexes(conn)
    jobs = _lock_overdue(conn, IS_PROCESSING, Job.lease_expires_at, now)
    for job in jobs:
        outcome = _DIED_HANDING_OVER if job.handing_over else _DIED_EARLIER
        lease, is_spared = Lease(job.id, job.attempts), _is_spared(conn, job)
        attempt = Attempt(lease, outcome, SWEEPER, job.provider, is_spared=is_spared)
        _turn_back(conn, job, attempt, now, intervals)
    return len(jobs)


def _is_spared(conn: Connection, job: Job) -> bool:
    """A job that was claimed ahead is spared its retry, but once: it may be what kills workers."""
    if job.handing_over:
        return False
    query = select(Event.actor, Event.attempt, Event.detail).where(Event.job_id == job.id)
    events = conn.execute(query.where(Event.attempt.is_not(None))).all()
    may_wait = any(e.attempt == job.attempts and e.detail == _MAY_WAIT for e in events)
    is_first_death = all(e.actor != SWEEPER for e in events)
    return may_wait and is_first_death


def expire_overdue(conn: Connection) -> int:
    """pending -> failed, for jobs kept waiting past their deadline."""
    now = batches.begin_on_indexes(conn)
    jobs = _lock_overdue(conn, IS_PENDING, Job.deadline_at, now)
    for job in jobs:
        event = NewEvent(job.id, now, EventType.FAILED, SWEEPER, detail={"reason": Reason.EXPIRED})
        _move(conn, job, FAILED, event, reason=Reason.EXPIRED)
    return len(jobs)


# People and callers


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
        flagged = doubt.columns_after(job, Ending.UNKNOWN, stays_in_doubt=False)
        _move(conn, job, status, event, reason=reason, **last, **flagged)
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
    _move(conn, job, CANCELLED, event, reason=reason)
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
    _move(conn, lock_job(conn, job_id), FAILED, event, reason=reason, last_error=fault)


def requeue(conn: Connection, job_id: str, *, actor: str) -> Job:
    """failed -> pending, with its retries and deadline restored. Returns the job as it was."""
    job = find_job(conn, job_id)
    if job is None:
        raise refusals.not_found(job_id)
    dedupe.lock_key(conn, job.dedupe_key, job.id)
    job = lock_job(conn, job_id)
    messages.find(conn, job, lock=True)
    refusal = refusals.requeue_refusal(conn, job)
    if refusal is not None:
        raise refusal
    now = db.now(conn)
    _move(
        conn,
        job,
        PENDING,
        NewEvent(job.id, now, EventType.REQUEUED, actor, detail={"after": job.reason}),
        next_attempt_at=now,
        retries_used=0,
        deadline_at=policy.deadline(now, job.deadline_seconds, job.expires_at),
    )
    return job
