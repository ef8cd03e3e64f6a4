"""The queries for pending jobs that are due and not held back, most urgent first.

Two workers must never take the same job, nor wait for each other: each locks the rows that it
reads, and skips those that another has locked.
"""

import time
from collections.abc import Collection, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    Executable,
    Integer,
    Select,
    bindparam,
    exists,
    func,
    literal_column,
    or_,
    select,
    tuple_,
    union_all,
)

from app.base import db
from app.base.tables import UtcDateTime
from app.content.kinds import Priority
from app.dispatch.models import Pause
from app.dispatch.pauses import EVERYTHING
from app.outbox.models import IS_PENDING, Job
from app.outbox.suppressions import IS_LISTED

# In a rolling deploy an old worker could claim a job whose template only the new one has, and fail
# it. So a worker leaves unknown kinds and versions alone for this long.
UNKNOWN_KIND_GRACE = timedelta(minutes=10)

# A worker takes no more such messages while it holds so many bytes of them.
LARGE_MESSAGE = 250_000
MOST_BYTES_IN_HAND = 20_000_000

_GRACE_ENDED = db.SecondsFromNow(literal_column(str(-UNKNOWN_KIND_GRACE.total_seconds())))
_LIMIT = bindparam("limit", type_=Integer)
_Query = Select[*tuple[Any, ...]]

_WORTH_A_FLOOR = 200
_USUAL_TRANSACTION = timedelta(seconds=1)
_FLOORS_KEPT = 5.0
_FLOORS = {one: bindparam(f"floor_{one.name}", type_=UtcDateTime) for one in Priority}
_NO_FLOOR = datetime(1970, 1, 1, tzinfo=UTC)
_NO_FLOORS = {floor.key: _NO_FLOOR for floor in _FLOORS.values()}


class Holds(NamedTuple):
    """What keeps due mail back."""

    paused_kinds: frozenset[str] = frozenset()
    domains: frozenset[str] = frozenset()


class DueJob(NamedTuple):
    id: str
    kind: str
    dedupe_key: str
    recipient: str
    address_hash: str
    unsubscribable: bool
    message_size: int | None
    # Whether the address has any suppression.
    is_listed: bool


def large_size(message_size: int | None) -> int:
    return message_size if message_size and message_size >= LARGE_MESSAGE else 0


def _as_many_as_fit(jobs: list[DueJob], bytes_in_hand: int) -> list[DueJob]:
    for count, job in enumerate(jobs, 1):
        bytes_in_hand += large_size(job.message_size)
        if bytes_in_hand >= MOST_BYTES_IN_HAND:
            return jobs[:count]
    return jobs


class DueJobs:
    def __init__(self, known_versions: Collection[tuple[str, int]]) -> None:
        # Literals, since parameters would be converted for every claim. Kind names are a-z0-9_.
        known = ", ".join(f"('{kind}', {version})" for kind, version in known_versions)
        due = select(
            Job.id,
            Job.kind,
            Job.dedupe_key,
            Job.recipient,
            Job.address_hash,
            Job.unsubscribable,
            Job.message_size,
            IS_LISTED,
        ).where(
            IS_PENDING,
            Job.next_attempt_at <= db.NOW,
            # The COALESCE keeps the planner off the index of deadlines, which has the wrong order.
            func.coalesce(Job.deadline_at, db.NOW) > db.NOW,
            ~exists().where(Pause.kind == EVERYTHING),
            Job.kind.not_in(select(Pause.kind)),
            or_(
                tuple_(Job.kind, func.abs(Job.template_version)).op("IN")(
                    literal_column(f"(VALUES {known})")
                ),
                Job.next_attempt_at <= _GRACE_ENDED,
            ),
        )
        self._due = due
        # With the priorities listed, PostgreSQL skips to the next one at a job that is not yet due.
        listed = Job.priority.in_([literal_column(str(one.value)) for one in Priority])
        in_order = _locked(due).where(listed).order_by(Job.priority, Job.next_attempt_at)
        self.to_lock = in_order.limit(_LIMIT)
        self._query = lru_cache(maxsize=64)(self._build_query)
        self._floors: dict[Holds, tuple[float, dict[str, datetime]]] = {}

    def look(self, conn: Connection, limit: int, holds: Holds) -> list[DueJob]:
        """For the sweeper, which renews the floors early so that no claim has to."""
        floors = self._floors_for(conn, holds, _FLOORS_KEPT - 1)
        jobs = _run(conn, self._query(holds.domains, False, False), limit, floors)
        # A thread that is woken for a large message beyond these would only ask and get nothing.
        fitting = _as_many_as_fit(jobs, 0)
        return fitting + [job for job in jobs[len(fitting) :] if not large_size(job.message_size)]

    def lock(self, conn: Connection, limit: int, bytes_in_hand: int, holds: Holds) -> list[DueJob]:
        """Large messages are left for later once the worker holds enough of them."""
        floors = self._floors_for(conn, holds, _FLOORS_KEPT)
        db.take_sqlite_write_lock(conn)
        only_small = bytes_in_hand >= MOST_BYTES_IN_HAND
        jobs = _run(conn, self._query(holds.domains, True, only_small), limit, floors)
        return jobs if only_small else _as_many_as_fit(jobs, bytes_in_hand)

    def lock_for_probe(
        self, conn: Connection, turn: int, *which: ColumnElement[bool]
    ) -> list[DueJob]:
        """The most urgent job on even turns, and the least tried one on odd turns.

        With only the first, one mail that the provider always refuses would fail every probe.
        With only the second, a reset would wait behind a backlog of untried mail.
        """
        db.take_sqlite_write_lock(conn)
        order = (Job.attempts, Job.priority) if turn % 2 else (Job.priority, Job.attempts)
        query = _locked(self._due).where(*which).order_by(*order, Job.next_attempt_at)
        return _run(conn, query.limit(_LIMIT), 1, {})

    def has_floors(self, holds: Holds) -> bool:
        return self._floors.get(holds, (0, _NO_FLOORS))[1] != _NO_FLOORS

    def _floors_for(self, conn: Connection, holds: Holds, kept: float) -> dict[str, datetime]:
        """For each priority, the time before which every due job is held back.

        A claim starts its walk of the index there, and so passes a held backlog unread. A job
        that a long transaction commits below a floor waits until the floors are found again.
        """
        if not any(holds):
            return _NO_FLOORS
        since = time.monotonic() - kept
        found_at, floors = self._floors.get(holds, (since, _NO_FLOORS))
        if found_at <= since:
            floors = {_FLOORS[one].key: self._find_floor(conn, holds, one) for one in Priority}
            fresh = {other: it for other, it in self._floors.copy().items() if it[0] > since}
            self._floors = fresh | {holds: (time.monotonic(), floors)}
        return floors

    def _find_floor(self, conn: Connection, holds: Holds, priority: Priority) -> datetime:
        highest = db.now(conn) - _USUAL_TRANSACTION
        older = (_is_of(priority), Job.next_attempt_at < highest)
        backlog = select(Job.next_attempt_at).where(IS_PENDING, *older)
        if not conn.scalar(backlog.order_by(Job.next_attempt_at).offset(_WORTH_A_FLOOR).limit(1)):
            return _NO_FLOOR
        free = self._due.where(*older, *not_to(holds.domains)).with_only_columns(
            Job.next_attempt_at
        )
        return conn.scalar(free.order_by(Job.next_attempt_at).limit(1)) or highest

    def _build_query(self, domains: frozenset[str], locks: bool, only_small: bool) -> Executable:
        due = self._due.where(*not_to(domains))
        if only_small:
            due = due.where(func.coalesce(Job.message_size, 0) < literal_column(str(LARGE_MESSAGE)))
        return _by_priority(_locked(due) if locks else due)


def is_to(domain: str) -> ColumnElement[bool]:
    # A domain in its normal form has none of LIKE's special characters.
    return Job.recipient.like(f"%@{domain}")


def not_to(domains: Collection[str]) -> list[ColumnElement[bool]]:
    return [~is_to(domain) for domain in sorted(domains)]


def _locked(due: _Query) -> _Query:
    return due.with_for_update(of=Job, key_share=True, skip_locked=True)


def _is_of(priority: Priority) -> ColumnElement[bool]:
    return Job.priority == literal_column(str(priority.value))


def _by_priority(due: _Query) -> CompoundSelect[*tuple[Any, ...]]:
    """A subquery for each priority, which starts at that priority's floor."""
    ranges = (
        due.where(_is_of(priority), Job.next_attempt_at >= _FLOORS[priority])
        .order_by(Job.next_attempt_at)
        .limit(_LIMIT)
        .subquery()
        for priority in Priority
    )
    return union_all(*map(select, ranges)).limit(_LIMIT)


def _run(
    conn: Connection, query: Executable, limit: int, floors: Mapping[str, datetime]
) -> list[DueJob]:
    return [DueJob(*row) for row in conn.execute(query, {"limit": limit, **floors}).all()]
