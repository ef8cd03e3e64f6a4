"""Requeue or dismiss many failed jobs, in steps that each fit in a request.

Each job has a transaction of its own, with its audit entry. So no lock is held for longer than one
job takes, no two can deadlock, and a run that stops halfway has lost nothing.
"""

import time
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum, auto

from sqlalchemy import select, tuple_

from app.dashboard.review.queue import Selection
from app.dispatch import actions
from app.dispatch.runtime import database
from app.monitoring import audit_log
from app.outbox import dedupe
from app.outbox.models import IS_FAILED, Job
from app.outbox.refusals import Refused, wrong_status
from app.outbox.transitions import lock_job
from app.vocabulary import Reason, Status

STEP_SECONDS = 5.0
BATCH = 200
EXAMPLES = 10


class Action(StrEnum):
    REQUEUE = auto()
    DISMISS = auto()


@dataclass
class Refusals:
    """Jobs refused for one cause."""

    message: str
    count: int = 0
    examples: list[str] = field(default_factory=list)


@dataclass
class Run:
    """Travels in the page, signed, from the count to the result."""

    action: Action
    selection: Selection
    total: int
    done: int = 0
    maybe_sent: int = 0
    refused: dict[str, Refusals] = field(default_factory=dict)
    reached: tuple[datetime, str] | None = None
    is_finished: bool = False

    @property
    def refused_count(self) -> int:
        return sum(refusals.count for refusals in self.refused.values())

    @property
    def left(self) -> int:
        """Once it is finished: those that somebody else dealt with first."""
        return self.total - self.done - self.refused_count


def advance(run: Run, *, actor: str) -> None:
    """Work on until the run is finished, or the step's time is up."""
    stop_at = time.monotonic() + STEP_SECONDS
    while run.left and (batch := _next_batch(run)):
        for job in batch:
            _try(run, job, actor)
            run.reached = (job.ended_at, job.id) if job.ended_at else None
            if run.left and time.monotonic() >= stop_at:
                return
    run.is_finished = True


def _next_batch(run: Run) -> list[Job]:
    query = select(Job.id, Job.dedupe_key, Job.ended_at)
    query = query.where(IS_FAILED, *run.selection.conditions())
    if run.reached:
        query = query.where(tuple_(Job.ended_at, Job.id) > run.reached)
    query = query.order_by(Job.ended_at, Job.id).limit(min(BATCH, run.left))
    return [*database.session.connection().execute(query)]


def _try(run: Run, seen: Job, actor: str) -> None:
    try:
        job = _act(run, seen, actor)
    except Refused as refusal:
        database.session.rollback()
        if refusal.code not in ("wrong_status", "not_found"):
            # The message speaks for the whole group, so it names no other job.
            message = refusal.message.replace(f" ({refusal.other_job_id})", "")
            refusals = run.refused.setdefault(refusal.code, Refusals(message))
            refusals.count += 1
            refusals.examples = [*refusals.examples, seen.id][:EXAMPLES]
    else:
        database.session.commit()
        run.done += 1
        run.maybe_sent += job.maybe_sent


def _act(run: Run, seen: Job, actor: str) -> Job:
    conn = database.session.connection()
    if run.action is Action.REQUEUE:
        # A key's lock is always taken before its job's.
        dedupe.lock_key(conn, seen.dedupe_key, seen.id)
    job = lock_job(conn, seen.id)
    # Somebody may have requeued it since it was counted, and it may even have failed again.
    if job.status is not Status.FAILED or job.ended_at != seen.ended_at:
        raise wrong_status(job)
    if run.action is Action.REQUEUE:
        actions.requeue(job.id, actor=actor)
    else:
        actions.cancel(job.id, Reason.BY_STAFF, actor=actor)
    audit_log.record(conn, actor, run.action, job.id, f"in bulk, one of {run.total:,}")
    return job
