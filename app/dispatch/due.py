"""The queries for pending jobs that are due and not held back, most urgent first.

Two workers must never take the same job, nor wait for each other: each locks the rows that it
reads, and skips those that another has locked.
"""

import time
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import (
    ColumnElement,
    Connection,
    Integer,
    Row,
    Select,
    Text,
    bindparam,
    func,
    literal,
    or_,
    select,
    tuple_,
)

from app.base import db
from app.content.rendering import Renderer
from app.dispatch import holds, pauses
from app.outbox import batches
from app.outbox.models import IS_PENDING, Job
from app.outbox.suppressions import STOPPED_AS
from app.providers.replies.causes import Cause

# In a rolling deploy an old worker could claim a job whose template only the new one has, and fail
# it. So a worker leaves unknown kinds and versions alone for this long.
UNKNOWN_KIND_GRACE = timedelta(minutes=10)

# A worker takes no more such messages while it holds so many bytes of them.
LARGE_MESSAGE = 250_000
MOST_BYTES_IN_HAND = 20_000_000

_WORTH_A_BOOKMARK = 200
_BOOKMARK_SECONDS = 5.0
_USUAL_TRANSACTION = timedelta(seconds=1)
_START = datetime(1970, 1, 1, tzinfo=UTC)

DueJob = Row[*tuple[Any, ...]]
_Query = Select[*tuple[Any, ...]]


class Route(NamedTuple):
    """The mail that one provider may take just now."""

    role: str
    priorities: tuple[int, ...]
    # The recipient domains that get nothing: blocked there, or holding too many connections.
    closed_domains: frozenset[str]
    # For a fallback: the provider before it, when only that one's blocked domains fall back.
    instead_of: str | None


def large_size(message_size: int | None) -> int:
    return message_size if message_size and message_size >= LARGE_MESSAGE else 0


def as_many_as_fit(jobs: list[DueJob], bytes_in_hand: int) -> list[DueJob]:
    for count, job in enumerate(jobs, 1):
        bytes_in_hand += large_size(job.message_size)
        if bytes_in_hand >= MOST_BYTES_IN_HAND:
            return jobs[:count]
    return jobs


def is_to(domain: str) -> ColumnElement[bool]:
    # A domain in its normal form has none of LIKE's special characters.
    return Job.recipient.like(f"%@{domain}")


def not_to(domains: Collection[str]) -> list[ColumnElement[bool]]:
    return [~is_to(domain) for domain in sorted(domains)]


def _due(route: Route) -> _Query:
    known = select(*batches.fields(Text(), Integer()))
    due = select(
        Job.id, Job.kind, Job.dedupe_key, Job.recipient, Job.message_size, STOPPED_AS
    ).where(
        IS_PENDING,
        # With the priorities listed, PostgreSQL skips to the next one at a job that is not yet due.
        Job.priority.in_([*map(literal, route.priorities)]),
        Job.next_attempt_at <= db.NOW,
        # The COALESCE keeps the planner off the index of deadlines, which has the wrong order.
        func.coalesce(Job.deadline_at, db.NOW) > db.NOW,
        holds.need_not_wait(literal(route.role)),
        *not_to(route.closed_domains),
        or_(
            tuple_(Job.kind, Job.template_version).in_(known),
            Job.next_attempt_at <= db.SecondsFromNow(-UNKNOWN_KIND_GRACE.total_seconds()),
        ),
    )
    if route.role == "fallback":
        due = due.where(Job.last_rule.is_distinct_from(Cause.WAITS_FOR_PRIMARY.value))
    return due.where(holds.is_blocked_at(literal(route.instead_of))) if route.instead_of else due


def _locked(due: _Query) -> _Query:
    return due.with_for_update(of=Job, key_share=True, skip_locked=True)


@lru_cache(maxsize=128)
def _most_urgent(route: Route, *, locks: bool, only_small: bool) -> _Query:
    due = _due(route).where(Job.next_attempt_at >= bindparam("since"))
    if only_small:
        due = due.where(func.coalesce(Job.message_size, 0) < LARGE_MESSAGE)
    due = due.order_by(Job.priority, Job.next_attempt_at).limit(bindparam("limit", type_=Integer))
    return _locked(due) if locks else due


class DueJobs:
    def __init__(self, renderer: Renderer) -> None:
        self._renderer = renderer
        # For each priority of a route, the time before which every due job is held back. Without
        # these, each claim would read through all the mail of a paused campaign.
        self._bookmarks: dict[Route, list[datetime]] = {}
        self._bookmarked_at = 0.0
        self._paused: set[str] = set()

    def find(
        self, conn: Connection, route: Route, limit: int, *, locks: bool, only_small: bool = False
    ) -> list[DueJob]:
        parts = [(route, _START)]
        if max(bookmarks := self._bookmarks.get(route, [_START])) > _START:
            parts = [*zip(_by_priority(route), bookmarks, strict=True)]
        if locks:
            db.take_sqlite_write_lock(conn)
        jobs: list[DueJob] = []
        for part, since in parts:
            if len(jobs) < limit:
                query = _most_urgent(part, locks=locks, only_small=only_small)
                jobs += self._run(conn, query, since=since, limit=limit - len(jobs))
        return jobs

    def lock_for_probe(
        self, conn: Connection, route: Route, turn: int, *which: ColumnElement[bool]
    ) -> list[DueJob]:
        """The most urgent job on even turns, and the least tried one on odd turns.

        With only the first, one mail that the provider always refuses would fail every probe.
        With only the second, a reset would wait behind a backlog of untried mail.
        """
        db.take_sqlite_write_lock(conn)
        order = (Job.attempts, Job.priority) if turn % 2 else (Job.priority, Job.attempts)
        query = _locked(_due(route)).where(*which).order_by(*order, Job.next_attempt_at)
        return self._run(conn, query.limit(1))

    def renew_bookmarks(self, conn: Connection, routes: Collection[Route]) -> None:
        """A job that a long transaction commits before a bookmark waits until it is renewed."""
        kept, paused = self._bookmarks, pauses.paused_kinds(conn)
        if paused != self._paused or time.monotonic() > self._bookmarked_at + _BOOKMARK_SECONDS:
            kept, self._paused, self._bookmarked_at = {}, paused, time.monotonic()
        self._bookmarks = {
            route: kept.get(route) or [self._bookmark(conn, part) for part in _by_priority(route)]
            for route in routes
        }

    def _bookmark(self, conn: Connection, route: Route) -> datetime:
        latest = db.now(conn) - _USUAL_TRANSACTION
        older = select(Job.next_attempt_at).where(
            IS_PENDING, Job.priority.in_(route.priorities), Job.next_attempt_at < latest
        )
        far_in = conn.scalar(older.order_by(Job.next_attempt_at).offset(_WORTH_A_BOOKMARK).limit(1))
        if far_in is None:
            return _START
        query = _most_urgent(route, locks=False, only_small=False)
        free = self._run(conn, query.with_only_columns(Job.next_attempt_at), since=_START, limit=1)
        first_free: datetime = min([latest, *(job.next_attempt_at for job in free)])
        return first_free if first_free >= far_in else _START

    def _run(self, conn: Connection, query: _Query, **parameters: Any) -> list[DueJob]:
        kinds = self._renderer.kinds.values()
        # Version 0 is ready-made mail, which needs no template.
        known = [(kind.name, version) for kind in kinds for version in (0, *kind.versions)]
        return [*conn.execute(query, batches.parameters(known, **parameters)).all()]


def _by_priority(route: Route) -> list[Route]:
    return [route._replace(priorities=(priority,)) for priority in route.priorities]
