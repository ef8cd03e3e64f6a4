"""One thread writes every claim, mark and outcome of a worker process.

Whatever the sending threads ask for while a commit is under way shares the next one. No mail
starts before its claim is committed, nor leaves before its mark is. So the guarantees are those of
one commit each, at a fraction of the cost, and on one connection however many threads there are.
"""

import contextlib
import threading
import time
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue

import structlog
from sqlalchemy import Connection, Engine

from app.base.engines import DATABASE_AWAY, cause_of
from app.base.settings import Settings
from app.base.vocabulary import Ending
from app.dispatch import breaker
from app.dispatch.breaker import Contact
from app.dispatch.claims import MARK, Assignment, Claims, Grant
from app.dispatch.due import large_size
from app.outbox import batches, transitions
from app.outbox.attempts import Attempt, Lease
from app.providers.interface import Outcome
from workers.ahead import LONGEST_WAIT, ClaimedAhead

# How long a mail waits at the final dot for the database to come back.
_MARK_PATIENCE = 10.0
_RETRY_AFTER = 0.25
# Over HTTP a thread's next mark follows its outcome this soon, and would wait for that commit.
_HTTP_MARK_FOLLOWS = 0.002
GIVEN_BACK = Outcome(Ending.INTERRUPTED, "The worker claimed it ahead, and gave it back unsent.")

log = structlog.get_logger()

# An assignment; or seconds until it is worth asking again; or None when nothing is due.
Answer = Assignment | float | None


@dataclass(frozen=True)
class _Claim:
    answer: SimpleQueue[Answer] = field(default_factory=SimpleQueue)


@dataclass(frozen=True)
class _Mark:
    lease: Lease
    request_key: str | None
    asked_at: float = field(default_factory=time.monotonic)
    answer: SimpleQueue[bool | None] = field(default_factory=SimpleQueue)


@dataclass(frozen=True)
class _Report:
    attempt: Attempt | None
    contact: Contact | None


class _Refill:
    """A thread has taken a mail that was claimed ahead."""


_Entry = _Claim | _Mark | _Report | _Refill


class SharedCommits:
    def __init__(self, engine: Engine, claims: Claims, settings: Settings) -> None:
        self.engine = engine
        self._conn: Connection | None = None
        self._claims = claims
        self._settings = settings
        self._entries: SimpleQueue[_Entry] = SimpleQueue()
        # With the bytes of each that holds a large message.
        self._in_hand: dict[Lease, int] = {}
        self._ahead = ClaimedAhead(settings.worker_concurrency)
        self._is_http = settings.providers[0].transport == "http"
        self._claimed_ahead: set[Lease] = set()
        self._is_closed = False
        self._writing = threading.Lock()
        self._is_away = False

    def claim(self) -> SimpleQueue[Answer]:
        """Returns at once, with the place to wait for the answer."""
        if self._is_http:
            self._ahead.keep_apart()
        entry = _Claim()
        if not self._serve_ahead(entry):
            self._entries.put(entry)
        return entry.answer

    def mark_handing_over(self, lease: Lease, request_key: str | None = None) -> bool | None:
        """False when the job is not this attempt's to send; None when nothing could be written."""
        entry = _Mark(lease, request_key)
        self._entries.put(entry)
        return entry.answer.get()

    def report(self, attempt: Attempt | None, contact: Contact | None) -> None:
        """Returns at once. It is written in the next round, through any outage."""
        if contact and contact.outcome.blocks_provider:
            self._ahead.rest()
        if attempt:
            self._claims.stalls.end(attempt.lease)
        self._entries.put(_Report(attempt, contact))

    def in_hand(self) -> set[Lease]:
        """The leases whose outcome has not been committed yet."""
        return {*self._in_hand.copy()}

    def close(self) -> None:
        """Grant no more claims, and give back those made ahead. The rest is still written."""
        self._is_closed = True
        self._ahead.close()

    def is_idle(self) -> bool:
        return not (self._writing.locked() or self._in_hand) and self._entries.empty()

    def run(self) -> None:
        kept: list[_Entry] = []
        while True:
            batch = kept or [self._next_entry()]
            with self._writing:
                self._gather(batch)
                batch = [entry for entry in batch if not self._serve_ahead(entry)]
                kept = [entry for part in _urgent_first(batch) for entry in self._write(part)]
            if kept:
                time.sleep(_RETRY_AFTER)

    def _gather(self, batch: list[_Entry]) -> None:
        """Add what is queued, and a mark that is about to be."""
        expects_mark = self._is_http and self._ahead.is_busy()
        until = time.monotonic() + (_HTTP_MARK_FOLLOWS if expects_mark else 0)
        with contextlib.suppress(Empty):
            while True:
                if isinstance(batch[-1], _Claim | _Mark):
                    until = 0
                batch.append(self._entries.get(timeout=max(until - time.monotonic(), 0)))

    def _serve_ahead(self, entry: _Entry) -> bool:
        if isinstance(entry, _Claim) and (assignment := self._ahead.take()):
            entry.answer.put(assignment)
            self._entries.put(_Refill())
            return True
        return False

    def _next_entry(self) -> _Entry:
        while self._ahead:
            for job in (one.job for one in self._ahead.take_overdue() if one.job):
                self.report(Attempt(job.lease, GIVEN_BACK, self._claims.actor), None)
            with contextlib.suppress(Empty):
                return self._entries.get(timeout=LONGEST_WAIT / 5)
        return self._entries.get()

    def _write(self, batch: list[_Entry]) -> list[_Entry]:
        """Returns the entries to try again."""
        try:
            marked, grant = self._commit(batch)
        except DATABASE_AWAY as error:
            if not self._is_away:
                log.warning("database_unreachable", error=cause_of(error))
            self._is_away = True
            kept = [entry for entry in batch if _can_wait(entry)]
            self._answer([entry for entry in batch if entry not in kept], None, Grant())
            return kept
        except Exception:
            if len(batch) > 1:
                # One bad entry must not take the others with it.
                return [again for entry in batch for again in self._write([entry])]
            # Its lease will run out, and the sweeper will deal with the job.
            log.exception("worker_write_refused")
            marked, grant = None, Grant()
        self._is_away = False
        self._answer(batch, marked, grant)
        return []

    def _commit(self, batch: list[_Entry]) -> tuple[set[Lease], Grant]:
        # Kept for good. After an outage, SQLAlchemy reconnects it by itself.
        conn = self._conn = self._conn or self.engine.connect()
        try:
            batches.stay_on_indexes(conn)
            answers = self._apply(conn, batch)
            conn.commit()
        except Exception:
            conn.rollback()
            raise
        return answers

    def _apply(self, conn: Connection, batch: list[_Entry]) -> tuple[set[Lease], Grant]:
        reports = [entry for entry in batch if isinstance(entry, _Report)]
        if attempts := [report.attempt for report in reports if report.attempt]:
            transitions.settle(conn, attempts, self._settings.retry_intervals)
        keys = {entry.lease: entry.request_key for entry in batch if isinstance(entry, _Mark)}
        ahead = self._claimed_ahead
        marked = transitions.mark_handing_over(conn, [*keys], keys, ahead, MARK) if keys else set()
        for report in reports:
            if report.contact:
                breaker.record(conn, report.contact, self._settings.providers)
        wanted = 0 if self._is_closed else sum(isinstance(entry, _Claim) for entry in batch)
        ended = {attempt.lease for attempt in attempts}
        held = sum(size for lease, size in self._in_hand.items() if lease not in ended)
        asks = wanted or any(isinstance(entry, _Refill) for entry in batch)
        more = self._ahead.room(len(self._in_hand) - len(ended) + wanted) if asks else 0
        return marked, self._claims.grant(conn, wanted, held, more) if wanted + more else Grant()

    def _answer(self, batch: list[_Entry], marked: set[Lease] | None, grant: Grant) -> None:
        assignments = iter(sorted(grant.assignments, key=lambda one: one.priority))
        jobs = [assignment.job for assignment in grant.assignments if assignment.job]
        self._in_hand |= {job.lease: large_size(job.message_size) for job in jobs}
        self._claims.stalls.begin(jobs)
        self._ahead.note_claims(len(jobs))
        for entry in batch:
            if isinstance(entry, _Claim):
                entry.answer.put(next(assignments, grant.ask_again_in))
            elif isinstance(entry, _Mark):
                entry.answer.put(None if marked is None else entry.lease in marked)
            elif isinstance(entry, _Report) and entry.attempt:
                self._in_hand.pop(entry.attempt.lease, None)
                self._claimed_ahead.discard(entry.attempt.lease)
        if left := [*assignments]:
            self._claimed_ahead.update(one.job.lease for one in left if one.job)
            self._ahead.add(left)


def _urgent_first(batch: list[_Entry]) -> list[list[_Entry]]:
    """Marks alone make a short commit, so they go first when no thread waits for the rest."""
    if any(isinstance(entry, _Claim) for entry in batch):
        return [batch]
    marks: list[_Entry] = [entry for entry in batch if isinstance(entry, _Mark)]
    rest: list[_Entry] = [entry for entry in batch if not isinstance(entry, _Mark)]
    return [part for part in (marks, rest) if part]


def _can_wait(entry: _Entry) -> bool:
    if isinstance(entry, _Mark):
        return time.monotonic() - entry.asked_at < _MARK_PATIENCE
    return isinstance(entry, _Report)
