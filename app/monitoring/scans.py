"""Reads the figures' facts from the jobs themselves, by step of a chart and by kind."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import timedelta

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Float,
    cast,
    func,
    literal,
    literal_column,
    select,
)

from app.monitoring.definitions import FIGURES, Condition, Time, duplicate_requests, jobs_behind
from app.monitoring.tallies import DURATIONS, Tally, bucket_of
from app.monitoring.windows import Stretch
from app.outbox import batches
from app.outbox.models import Job, SkippedRequest

# By the number of a step, and a kind.
Cells = defaultdict[tuple[int, str], Tally]


def scan(
    conn: Connection,
    stretch: Stretch,
    figures: Iterable[str],
    into: Cells,
    *,
    exact: bool = False,
    only: Condition | None = None,
) -> Cells:
    """One query a figure, so that each count comes from an index alone."""
    since, until, _ = stretch
    # After a burst of mail, PostgreSQL would read all history to count the last minutes.
    batches.begin_on_indexes(conn)
    for figure in figures:
        time = FIGURES[figure].dated_by
        query = select(Job.kind, func.count()).where(jobs_behind(figure, since, until))
        if figure == "duplicates_avoided":
            query = select(SkippedRequest.kind, func.sum(SkippedRequest.count))
            query = query.where(duplicate_requests(since, until))
        query = query if only is None else query.where(only)
        bucket = cast(_number(0), BigInteger).label("bucket")
        if figure in DURATIONS:
            elapsed = milliseconds_between(conn, Job.due_at, time)
            bucket = (elapsed if exact else bucket_of(elapsed)).label("bucket")
        by_cell = query.add_columns(_step_of(conn, stretch, time).label("step"), bucket)
        for kind, times, step, key in conn.execute(by_cell.group_by("step", "kind", "bucket")):
            into[step, kind][figure][key] += times
    return into


def milliseconds_between(conn: Connection, start: Time, end: Time) -> ColumnElement[int]:
    return (_microseconds(conn, end) - _microseconds(conn, start)) // _number(1000)


def _step_of(conn: Connection, stretch: Stretch, time: Time) -> ColumnElement[int]:
    if (first := stretch.step_of(stretch.since)) == stretch.step_of(stretch.until):
        # The usual case for the latest minutes, which can hold a whole burst of mail.
        return cast(literal(first), BigInteger)
    return _microseconds(conn, time) // _number(stretch.step // timedelta(microseconds=1))


def _microseconds(conn: Connection, time: Time) -> ColumnElement[int]:
    if conn.dialect.name == "sqlite":
        # Its date functions round to milliseconds, so read the fraction from the stored text.
        seconds = cast(func.strftime("%s", func.substr(time, 1, 19)), BigInteger)
        return seconds * _number(1_000_000) + cast(func.substr(time, 21), BigInteger)
    return cast(func.date_part("epoch", time, type_=Float) * _number(1_000_000), BigInteger)


def _number(value: int) -> ColumnElement[int]:
    return literal_column(str(value), BigInteger)
