"""Requeue or dismiss many failed jobs, in steps that each fit in a request.

Each job has a transaction of its own, which first locks the run's row and ends by counting the
job there. So Stop holds from the next job on, and the count is true however often it is read.
"""

import secrets
import time
from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import JSON, Connection, delete, select, tuple_, update
from sqlalchemy.orm import Mapped, Session, mapped_column

from app.base import db
from app.base.tables import Base
from app.base.vocabulary import Reason, Status
from app.dashboard.review.queue import Selection
from app.dispatch import actions
from app.outbox.models import IS_FAILED, Job
from app.outbox.refusals import Refused
from app.outbox.states import STATES
from app.outbox.transitions import lock_job, lock_with_key

STEP_SECONDS = 3.0
EXAMPLES = 10
KEPT_FOR = timedelta(days=7)


class Action(StrEnum):
    REQUEUE = auto()
    DISMISS = auto()


class Refusals(BaseModel):
    """Jobs refused for one cause."""

    count: int = 0
    examples: list[str] = []


class Run(BaseModel):
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    action: Action
    selection: Selection
    total: int
    done: int = 0
    maybe_sent: int = 0
    # By the sentence that says why.
    refused: dict[str, Refusals] = {}
    reached: tuple[datetime, str] | None = None
    is_finished: bool = False
    is_stopped: bool = False

    @property
    def refused_count(self) -> int:
        return sum(refusals.count for refusals in self.refused.values())

    @property
    def left(self) -> int:
        """Once it is finished and was not stopped: those that somebody else dealt with first."""
        return self.total - self.done - self.refused_count


class StoredRun(Base):
    __tablename__ = "bulk_runs"

    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[datetime]
    run: Mapped[dict[str, Any]] = mapped_column(JSON)


def find_run(conn: Connection, id: str, *, lock: bool = False) -> Run | None:
    query = select(StoredRun.run).filter_by(id=id)
    stored = conn.scalar(db.locking(conn, query) if lock else query)
    return Run.model_validate(stored) if stored else None


def advance(session: Session, counted: Run, *, actor: str, stop: bool = False) -> Run:
    """Start or carry on, until the run is finished or the step's time is up. Commits."""
    conn, stop_at = session.connection(), time.monotonic() + STEP_SECONDS
    now = db.now(conn)
    conn.execute(delete(StoredRun).where(StoredRun.created_at < now - KEPT_FOR))
    row = {"id": counted.id, "created_at": now, "run": counted.model_dump(mode="json")}
    conn.execute(db.upsert(conn, StoredRun).on_conflict_do_nothing(), row)
    while (run := find_run(conn, counted.id, lock=True) or counted) and not run.is_finished:
        job = None if stop else _next_job(conn, run)
        if job:
            _act(conn, run, job, actor)
        run.is_stopped, run.is_finished = stop, not (job and run.left)
        conn.execute(update(StoredRun).filter_by(id=run.id).values(run=run.model_dump(mode="json")))
        if time.monotonic() >= stop_at:
            break
        session.commit()
        if conn.dialect.name == "sqlite":
            # Its write lock has no queue: without a gap, Stop would wait for the whole step.
            time.sleep(0.01)
        conn = session.connection()
    session.commit()
    return run


def _next_job(conn: Connection, run: Run) -> Job | None:
    query = select(Job).where(IS_FAILED, *run.selection.conditions())
    if after := run.reached:
        query = query.where(Job.ended_at >= after[0], tuple_(Job.ended_at, Job.id) > after)
    return db.fetch_first(conn, query.order_by(Job.ended_at, Job.id).limit(1))


def _act(conn: Connection, run: Run, seen: Job, actor: str) -> None:
    run.reached = (seen.ended_at or seen.created_at, seen.id)
    note = f"in bulk, one of {run.total:,}"
    try:
        job = (lock_with_key if run.action is Action.REQUEUE else lock_job)(conn, seen.id)
        # Somebody may have requeued it since it was counted, and it may even have failed again.
        if job.status is not Status.FAILED or job.ended_at != seen.ended_at:
            return
        if run.action is Action.REQUEUE:
            actions.requeue(job.id, actor=actor, note=note)
        else:
            actions.cancel(job.id, Reason.BY_STAFF, actor=actor, note=note)
    except Refused as refusal:
        if refusal.code != "not_found":
            # The sentence speaks for the whole group, so it names no other job.
            why = STATES[Reason.SUPERSEDED].sentence if refusal.other_job_id else refusal.message
            refusals = run.refused.setdefault(why, Refusals())
            refusals.count += 1
            refusals.examples = [*refusals.examples, seen.id][:EXAMPLES]
        return
    run.done += 1
    run.maybe_sent += job.maybe_sent
