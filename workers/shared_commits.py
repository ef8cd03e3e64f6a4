"""One thread writes every claim, mark and outcome of a worker process.

Whatever the sending threads ask for while a commit is under way shares the next one. No mail
starts before its claim is committed, nor leaves before its mark is. So the guarantees are those of
one commit each, at a fraction of the cost, and on one connection however many threads there are.

The thread never waits for one request's sake: what cannot be done now is put off.
"""

import contextlib
import math
import threading
import time
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import structlog
from sqlalchemy import Connection, Engine

from app.base.engines import DATABASE_AWAY, cause_of, is_lock_refusal
from app.base.settings import Settings
from app.dispatch import breaker
from app.dispatch.breaker import Contact
from app.dispatch.claims import Claims, Grant
from app.dispatch.holds import Mark, mark_unless_held_back
from app.dispatch.in_hand import Assignment
from app.outbox import batches, outcomes
from app.outbox.attempts import Attempt, Lease

# How long a thread waits for a claim, such as under a rate limit, before it goes back to RQ.
_CLAIM_PATIENCE = 2.0
# How long a mail waits at the final dot: for the database, and for a lock on its own job.
_MARK_PATIENCE = 10.0
_LOCKED_MARK_PATIENCE = 1.0
# An outcome is kept through any outage.
_OUTCOME_PATIENCE = math.inf
_SOON = 0.05
_AFTER_A_FAULT = 0.5

log = structlog.get_logger()


class Report(NamedTuple):
    """How an assignment ended, for its job and for the breaker."""

    assignment: Assignment
    attempt: Attempt | None
    contact: Contact | None


@dataclass(eq=False)
class _Request:
    # None asks for a claim.
    subject: Mark | Report | None
    patience: float
    asked_at: float = field(default_factory=time.monotonic)
    retry_at: float = 0.0
    answer: SimpleQueue[Any] = field(default_factory=SimpleQueue)


class _Committed(NamedTuple):
    # The jobs whose outcome met another transaction's lock.
    unwritten: set[str]
    # A mark that met one is left out.
    marked: dict[Lease, bool]
    grant: Grant


class SharedCommits:
    def __init__(self, engine: Engine, claims: Claims, settings: Settings) -> None:
        self.engine, self.claims, self._settings = engine, claims, settings
        self._conn: Connection | None = None
        self._requests: SimpleQueue[_Request] = SimpleQueue()
        self._put_off: list[_Request] = []
        self._writing = threading.Lock()
        self._is_closed = self._is_away = False

    # For the sending threads.

    def claim(self) -> Assignment | None:
        """None when there is nothing to send."""
        self._requests.put(request := _Request(None, _CLAIM_PATIENCE))
        assignment: Assignment | None = request.answer.get()
        return assignment

    def mark_handing_over(self, mark: Mark) -> bool | None:
        """False when the job is not this attempt's to send; None when nothing could be written."""
        self._requests.put(request := _Request(mark, _MARK_PATIENCE))
        is_marked: bool | None = request.answer.get()
        return is_marked

    def report(self, report: Report) -> None:
        """Returns at once, so that the thread's next claim shares the commit."""
        self.claims.stalls.note_end(report.assignment)
        self._requests.put(_Request(report, _OUTCOME_PATIENCE))

    def close(self) -> None:
        """Grant no more claims. Marks and outcomes are still written."""
        self._is_closed = True

    def is_idle(self) -> bool:
        return not (self._writing.locked() or self.claims.in_hand)

    # The thread itself.

    def run(self) -> None:
        while True:
            batch = self._next_batch()
            with self._writing:
                self._write(batch)

    def _next_batch(self) -> list[_Request]:
        """What was put off until now, and then all that is new."""
        new, timeout = [], None
        if self._put_off:
            timeout = max(min(one.retry_at for one in self._put_off) - time.monotonic(), 0)
        with contextlib.suppress(Empty):
            new.append(self._requests.get(timeout=timeout))
            while True:
                new.append(self._requests.get_nowait())
        now = time.monotonic()
        again = [one for one in self._put_off if one.retry_at <= now]
        self._put_off = [one for one in self._put_off if one.retry_at > now]
        return again + new

    def _write(self, batch: list[_Request]) -> None:
        try:
            committed = self._commit(batch)
        except Exception as error:
            self._after_failure(batch, error)
        else:
            self._is_away = False
            self._answer(batch, committed)

    def _commit(self, batch: list[_Request]) -> _Committed:
        # Kept for good. After an outage, SQLAlchemy reconnects it by itself.
        conn = self._conn = self._conn or self.engine.connect()
        try:
            batches.begin_shared_commit(conn)
            committed = self._apply(conn, batch)
            conn.commit()
        except Exception:
            conn.rollback()
            raise
        return committed

    def _apply(self, conn: Connection, batch: list[_Request]) -> _Committed:
        subjects = [request.subject for request in batch]
        reports = [one for one in subjects if isinstance(one, Report)]
        marks = [one for one in subjects if isinstance(one, Mark)]
        wanted = 0 if self._is_closed else subjects.count(None)

        attempts = [report.attempt for report in reports if report.attempt]
        unwritten = outcomes.settle(conn, attempts, self._settings.retry_intervals)
        for contact in (report.contact for report in reports if report.contact):
            if contact.job_id not in unwritten:
                lane = self._settings.providers_for(is_bulk=contact.role == "bulk")
                breaker.record(conn, contact, lane)
        marked = mark_unless_held_back(conn, marks, actor=self.claims.actor) if marks else {}
        grant = self.claims.grant(conn, wanted) if wanted else Grant()
        return _Committed(unwritten, marked, grant)

    def _answer(self, batch: list[_Request], committed: _Committed) -> None:
        unwritten, marked, grant = committed
        self.claims.in_hand.add(grant.assignments)
        assignments, now = iter(grant.assignments), time.monotonic()
        for request in batch:
            subject = request.subject
            if isinstance(subject, Mark):
                if subject.lease in marked:
                    self._finish(request, marked[subject.lease])
                else:
                    request.patience = _LOCKED_MARK_PATIENCE
                    self._retry(request, now + _SOON)
            elif isinstance(subject, Report):
                if subject.attempt and subject.attempt.lease.job_id in unwritten:
                    self._retry(request, now + _SOON)
                else:
                    self._finish(request)
            elif (assignment := next(assignments, None)) or grant.ask_again_in is None:
                self._finish(request, assignment)
            else:
                # Never for long: more urgent mail may come, which another provider takes.
                self._retry(request, now + min(grant.ask_again_in, 2 * _SOON))

    def _after_failure(self, batch: list[_Request], error: Exception) -> None:
        if isinstance(error, DATABASE_AWAY) and not is_lock_refusal(error):
            if not self._is_away:
                log.warning("database_unreachable", error=cause_of(error))
            self._is_away = True
            for request in batch:
                self._retry(request, time.monotonic() + _AFTER_A_FAULT)
        elif len(batch) > 1:
            # One request must not take the others with it.
            for request in batch:
                self._write([request])
        elif is_lock_refusal(error):
            self._retry(batch[0], time.monotonic() + _AFTER_A_FAULT)
        else:
            # Its lease will run out, and the sweeper will deal with the job.
            log.exception("worker_write_refused")
            self._finish(batch[0])

    def _retry(self, request: _Request, at: float) -> None:
        if at - request.asked_at > request.patience:
            self._finish(request)
        else:
            request.retry_at = at
            self._put_off.append(request)

    def _finish(self, request: _Request, answer: Assignment | bool | None = None) -> None:
        if isinstance(request.subject, Report):
            self.claims.in_hand.remove(request.subject.assignment)
        request.answer.put(answer)
