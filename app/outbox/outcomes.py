"""Writes down how an attempt ended: as its worker reports, or when its worker went silent."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Integer, Text, select, update

from app.base import db
from app.base.vocabulary import Ending, EventType, SuppressionReason
from app.outbox import batches, doubt, policy, transitions
from app.outbox.attempts import Attempt, Lease
from app.outbox.events import ChangeWithEvents, NewEvent, append
from app.outbox.job_json import iso
from app.outbox.leases import held_and_free
from app.outbox.models import IS_PROCESSING, Event, Job
from app.outbox.suppressions import suppress
from app.outbox.transitions import NEXT, PENDING, PROCESSING, SENT, SWEEPER, lock_overdue, move
from app.providers.interface import Outcome

*_, _REPLY, _PROVIDER_ID, _ACTOR, _DURATION = batches.fields(
    Text(), Integer(), Text(), Text(), Text(), Integer()
)
_ACCEPT = ChangeWithEvents(
    transitions.changing(PROCESSING, SENT, provider_reply=_REPLY, provider_message_id=_PROVIDER_ID)
    # An erased job must not store a reply, which can quote the address.
    .where(held_and_free(Job.recipient != ""))
    .returning(Job.id, Job.attempts),
    EventType.SENT,
    actor=_ACTOR,
    attempt=Job.attempts,
    provider=Job.provider,
    reply=_REPLY,
    duration_ms=_DURATION,
)


def settle(conn: Connection, attempts: Sequence[Attempt], intervals: Sequence[float]) -> set[str]:
    """processing -> sent, pending, failed or cancelled. Safe to repeat after a lost commit.

    Returns the jobs that another transaction has locked, about which nothing was written.
    """
    # The usual end takes one statement for all. An acceptance with a rule has more to tell.
    usual = [
        (*a.lease, a.outcome.reply, a.outcome.provider_message_id, a.actor, a.duration_ms)
        for a in attempts
        if a.outcome.ending is Ending.ACCEPTED and not a.outcome.rule
    ]
    done = {Lease(*row) for row in _ACCEPT.run(conn, batches.parameters(usual))} if usual else ()
    others = [attempt for attempt in attempts if attempt.lease not in done]
    locked_ids = transitions.try_to_lock(conn, {attempt.lease.job_id for attempt in others})
    for attempt in others:
        if attempt.lease.job_id not in locked_ids:
            _settle_one(conn, attempt, intervals)
    return locked_ids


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
        move(conn, job, SENT, _event_of(attempt, EventType.SENT, now), **_proof(attempt))
    else:
        _retry_or_end(conn, job, attempt, now, intervals)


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


def _retry_or_end(
    conn: Connection, job: Job, attempt: Attempt, now: datetime, intervals: Sequence[float]
) -> None:
    outcome = attempt.outcome
    ending = doubt.ending_of(job, outcome)
    # In doubt only a death spends a retry, so that a mail that kills its worker cannot loop.
    spends_retry = attempt.actor == SWEEPER
    asking = doubt.next_step(job, outcome, now, intervals, spends_retry=spends_retry)
    step = asking or policy.next_step(job, ending, now, intervals, is_probe=attempt.is_probe)
    event = _event_of(
        attempt,
        EventType.RETRY_SCHEDULED if step.status is PENDING else EventType(step.status),
        now,
        reason=step.reason,
        next_attempt_at=step.next_attempt_at and iso(step.next_attempt_at),
        remedy=asking and doubt.remedy_of(job),
        was_in_doubt=job.doubt_since and True,
    )
    move(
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
        **doubt.columns_after(job, outcome, stays_in_doubt=asking is not None),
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
        move(conn, job, SENT, event, **_proof(attempt))
        return
    append(conn, [_event_of(attempt, EventType.LATE_REPLY, now, ending=ending)])
    if job.status is SENT and job.provider_reply is None and ending is Ending.ACCEPTED:
        # The provider's event made it sent before its reply was written down.
        conn.execute(update(Job).where(Job.id == job.id).values(_proof(attempt)))


_DIED_EARLIER = Outcome(Ending.WORKER_DIED, "The worker stopped before it handed the mail over.")
_DIED_HANDING_OVER = Outcome(
    Ending.UNKNOWN, "The worker stopped while it was handing the mail over."
)


def recover_expired_leases(conn: Connection, intervals: Sequence[float]) -> int:
    """processing -> pending, failed or cancelled, for the jobs of a worker that went silent."""
    now = batches.begin_on_indexes(conn)
    jobs = lock_overdue(conn, IS_PROCESSING, Job.lease_expires_at, now)
    for job in jobs:
        outcome = _DIED_HANDING_OVER if job.handing_over else _DIED_EARLIER
        attempt = Attempt(Lease(job.id, job.attempts), outcome, SWEEPER, job.provider)
        _retry_or_end(conn, job, attempt, now, intervals)
    return len(jobs)
