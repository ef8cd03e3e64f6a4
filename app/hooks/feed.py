"""The order in which events are published: a position for each, handed out after its commit.

An event's id will not do as a cursor. PostgreSQL gives ids out before the commit, so a lower one
can appear later; SQLite gives an id out again once the newest events have been pruned. Positions
are stored as spans of ids, so the send path does nothing for the feed and an event needs no row.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Connection,
    Engine,
    delete,
    exists,
    func,
    insert,
    select,
    text,
    update,
)

from app.base import db
from app.base.settings import Settings
from app.base.vocabulary import EventType
from app.hooks.models import FeedHead, Span
from app.outbox import batches
from app.outbox.models import Event

_SPANS_A_QUERY = 100
_NEWEST_ID = func.coalesce(select(func.max(Event.id)).correlate(None).scalar_subquery(), 0)
_LAST_ID = func.coalesce(Span.last_id, _NEWEST_ID)
_SPANS = select(Span.position, Span.first_id, _LAST_ID)
_LAST_SPAN = _SPANS.order_by(Span.position.desc()).limit(1)
_HEAD = select(FeedHead.seen_id, FeedHead.gaps, _NEWEST_ID)

_FROM, _TO = batches.fields(BigInteger(), BigInteger())
_NUMBERED = (
    select(Event.id, (Event.id - func.row_number().over(order_by=Event.id)).label("run"))
    .where(Event.id.between(_FROM, _TO))
    .subquery()
)
_RUNS = select(func.min(_NUMBERED.c.id), func.max(_NUMBERED.c.id)).group_by(_NUMBERED.c.run)
# A transaction holds this lock from before it takes an event's id until after it has committed.
_WRITERS = text(
    "SELECT virtualtransaction FROM pg_locks"
    " WHERE relation = CAST('events' AS regclass) AND mode = 'RowExclusiveLock'"
)


def publish(conn: Connection) -> int:
    """Gives every committed event its position, and returns the last. Commit soon afterwards."""
    # SQLite has one writer, so its ids are committed in order.
    if conn.dialect.name == "postgresql":
        seen_id, gaps, newest_id = conn.execute(_HEAD).one()
        if gaps or newest_id > seen_id:
            _hand_out_positions(conn)
    position, first_id, last_id = conn.execute(_LAST_SPAN).one()
    return int(position + last_id - first_id)


def keep_published(engine: Engine, _settings: Settings) -> None:
    """A worker's chore, so that a first reader never has much to catch up on."""
    with engine.begin() as conn:
        publish(conn)


def _hand_out_positions(conn: Connection) -> None:
    conn.execute(db.locking(conn, select(FeedHead.id)))
    now = batches.begin_on_indexes(conn)
    seen_id, gaps, newest_id = conn.execute(_HEAD).one()
    # Asked before the look: whatever a writer that has ended committed, the look then sees.
    writing = set(conn.scalars(_WRITERS)) if gaps else set()
    awaited = [gap[:2] for gap in gaps] + [[seen_id + 1, newest_id]]
    runs = sorted(map(tuple, conn.execute(_RUNS, batches.parameters(awaited))))
    _append(conn, runs, now)

    gaps = [
        [*left, writers]
        for first, last, writers in gaps
        if writing.intersection(writers)
        for left in _uncovered(first, last, runs)
    ]
    if missing := [*_uncovered(seen_id + 1, newest_id, runs)]:
        writers = conn.scalars(_WRITERS).all()
        gaps += [[*gap, writers] for gap in missing]
    conn.execute(update(FeedHead).values(seen_id=max(seen_id, newest_id), gaps=gaps))


def _uncovered(first: int, last: int, runs: Sequence[Any]) -> Iterator[tuple[int, int]]:
    for start, end in runs:
        if end >= first and start <= last:
            if start > first:
                yield first, start - 1
            first = end + 1
    if first <= last:
        yield first, last


def _append(conn: Connection, runs: Sequence[Any], now: datetime) -> None:
    position, first_id, last_id = conn.execute(_LAST_SPAN).one()
    if runs and runs[0][0] == last_id + 1:
        (_, last_id), *runs = runs
        conn.execute(update(Span).filter_by(position=position).values(last_id=last_id))
    spans = []
    for run in runs:
        position += last_id - first_id + 1
        first_id, last_id = run
        spans.append({"position": position, "first_id": first_id, "last_id": last_id})
    if spans:
        conn.execute(insert(Span).values(created_at=now), spans)


def read(
    conn: Connection, after: int, limit: int, types: Collection[EventType]
) -> tuple[list[int], int]:
    """The ids of the next events of these types, and the position to go on from."""
    found: list[int] = []
    for position, first_id, last_id in _spans_after(conn, after):
        shift = position - first_id
        # Read again, because a pruning on SQLite may just have cut the span.
        end = select(_LAST_ID).where(Span.position == position).scalar_subquery()
        rest = select(Event.id).where(
            Event.id.between(max(after + 1 - shift, first_id), last_id),
            Event.id <= end,
            Event.type.in_(types),
        )
        found += conn.scalars(rest.order_by(Event.id).limit(limit - len(found)))
        if len(found) == limit:
            return found, found[-1] + shift
        after = max(after, last_id + shift)
    return found, after


def count(conn: Connection, after: int, types: Collection[EventType]) -> int:
    """How many such events follow a position, published yet or not. It writes nothing."""
    counted = select(func.count()).where(Event.type.in_(types))
    ranges = [
        (first_id + max(after + 1 - position, 0), last_id)
        for position, first_id, last_id in _spans_after(conn, after)
    ]
    if conn.dialect.name == "postgresql":
        seen_id, gaps, newest_id = conn.execute(_HEAD).one()
        ranges += [(seen_id + 1, newest_id), *(gap[:2] for gap in gaps)]
    return sum(
        conn.execute(counted.where(Event.id.between(first, last))).scalar_one()
        for first, last in ranges
        if first <= last
    )


def _spans_after(conn: Connection, after: int) -> Iterator[Any]:
    start = conn.scalar(select(func.max(Span.position)).where(Span.position <= after + 1)) or 0
    while True:
        some = _SPANS.where(Span.position >= start).order_by(Span.position).limit(_SPANS_A_QUERY)
        spans = conn.execute(some).all()
        # The last may still grow. It is given only as the last of all, so that none of it is lost.
        if len(spans) < _SPANS_A_QUERY:
            yield from spans
            return
        yield from spans[:-1]
        start = spans[-1].position


@contextmanager
def keeping_positions(conn: Connection) -> Iterator[None]:
    """Around a deletion of events: the ids that SQLite will give out again get new positions."""
    if conn.dialect.name != "sqlite":
        yield
        return
    db.take_sqlite_write_lock(conn)
    end, was_newest = publish(conn), conn.execute(select(_NEWEST_ID)).scalar_one()
    yield
    newest_id = conn.execute(select(_NEWEST_ID)).scalar_one()
    if newest_id < was_newest:
        conn.execute(delete(Span).where(Span.first_id > newest_id))
        reaches_further = Span.last_id.is_(None) | (Span.last_id > newest_id)
        conn.execute(update(Span).where(reaches_further).values(last_id=newest_id))
        new = {"position": end + 1, "first_id": newest_id + 1, "created_at": db.now(conn)}
        conn.execute(insert(Span), new)


def leap(conn: Connection) -> None:
    """After a restore. Readers hold positions that the backup lacks, so none of those is used."""
    conn.execute(db.locking(conn, select(FeedHead.id)))
    now, (position, first_id, last_id) = db.now(conn), conn.execute(_LAST_SPAN).one()
    conn.execute(update(Span).filter_by(position=position).values(last_id=last_id))
    # The clock is all that is known to be ahead: no feed gives out a position a microsecond.
    beyond = max(int(now.timestamp() * 1e6), position + last_id - first_id + 1)
    # No event has the id 0, so on PostgreSQL the span only marks the place.
    ids = (last_id + 1, None) if conn.dialect.name == "sqlite" else (0, 0)
    new = {"position": beyond, "first_id": ids[0], "last_id": ids[1], "created_at": now}
    conn.execute(insert(Span), new)


def prune_spans(conn: Connection, before: datetime, limit: int) -> int:
    """Those whose events have all gone. The last stays, as it knows where the feed ends."""
    last = conn.execute(_LAST_SPAN).one().position
    has_events = exists().where(Event.id.between(Span.first_id, Span.last_id))
    old = select(Span.position).where(Span.position < last, Span.created_at < before, ~has_events)
    found = conn.scalars(db.locking(conn, old.limit(limit), skip_locked=True)).all()
    return conn.execute(delete(Span).where(Span.position.in_(found))).rowcount
