"""The queries for pending jobs that are due and not paused, most urgent first.

Two workers must never take the same job, nor wait for each other: each locks the rows that it
reads, and skips those that another has locked.
"""

from collections.abc import Collection
from datetime import timedelta
from typing import Any, NamedTuple

from sqlalchemy import (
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

from app import db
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
                tuple_(Job.kind, Job.template_version).op("IN")(
                    literal_column(f"(VALUES {known})")
                ),
                Job.next_attempt_at <= _GRACE_ENDED,
            ),
        )
        locked = due.with_for_update(of=Job, key_share=True, skip_locked=True)
        self._to_look = _by_priority(due)
        self.to_lock = _by_priority(locked)
        is_small = func.coalesce(Job.message_size, 0) < literal_column(str(LARGE_MESSAGE))
        self._to_lock_small = _by_priority(locked.where(is_small))
        self._to_probe = [
            locked.order_by(*order, Job.next_attempt_at).limit(1)
            for order in ((Job.priority, Job.attempts), (Job.attempts, Job.priority))
        ]

    def look(self, conn: Connection, limit: int) -> list[DueJob]:
        return _run(conn, self._to_look, limit)

    def lock(self, conn: Connection, limit: int, bytes_in_hand: int) -> list[DueJob]:
        """Large messages are left for later once the worker holds enough of them."""
        db.take_sqlite_write_lock(conn)
        if bytes_in_hand >= MOST_BYTES_IN_HAND:
            return _run(conn, self._to_lock_small, limit)
        jobs = _run(conn, self.to_lock, limit)
        for count, job in enumerate(jobs, 1):
            bytes_in_hand += large_size(job.message_size)
            if bytes_in_hand >= MOST_BYTES_IN_HAND:
                return jobs[:count]
        return jobs

    def lock_for_probe(self, conn: Connection, turn: int) -> list[DueJob]:
        """The most urgent job on even turns, and the least tried one on odd turns.

        With only the first, one mail that the provider always refuses would fail every probe.
        With only the second, a reset would wait behind a backlog of untried mail.
        """
        db.take_sqlite_write_lock(conn)
        return _run(conn, self._to_probe[turn % 2], 1)


def _by_priority(due: _Query) -> CompoundSelect[*tuple[Any, ...]]:
    """A subquery for each priority: one ORDER BY over all would read every job not yet due."""
    ranges = (
        due.where(Job.priority == literal_column(str(priority.value)))
        .order_by(Job.next_attempt_at)
        .limit(_LIMIT)
        .subquery()
        for priority in Priority
    )
    return union_all(*map(select, ranges)).limit(_LIMIT)


def _run(conn: Connection, query: Executable, limit: int) -> list[DueJob]:
    return [DueJob(*row) for row in conn.execute(query, {"limit": limit}).all()]
