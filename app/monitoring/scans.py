"""Reads the figures' facts from the jobs themselves, by step of a chart, kind and source."""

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
    literal_column,
    select,
)

from app.monitoring.definitions import FIGURES, Condition, Time, duplicate_requests, jobs_behind
from app.monitoring.tallies import DURATIONS, Tally, bucket_of
from app.monitoring.windows import Stretch
from app.outbox import batches
from app.outbox.models import Job, SkippedRequest

# By the number of a step, a kind, and a source or "".
Cells = defaultdict[tuple[int, str, str], Tally]


def scan(
    conn: Connection,
    stretch: Stretch,
    figures: Iterable[str],
    into: Cells,
    *only: Condition,
    exact: bool = False,
) -> Cells:
    """One query a figure, as each is dated by a time of its own, and found by that one's index."""
    since, until, _ = stretch
    # After a burst of mail, PostgreSQL would read all history to count the last minutes.
    batches.begin_on_indexes(conn)
    for figure in figures:
        time, bucket = FIGURES[figure].dated_by, cast(_number(0), BigInteger)
        query = select(Job.kind, func.count()).where(jobs_behind(figure, since, until))
        if figure == "duplicates_avoided":
            query = select(SkippedRequest.kind, func.sum(SkippedRequest.count))
            query = query.outerjoin(Job, Job.id == SkippedRequest.job_id)
            query = query.where(duplicate_requests(since, until))
        elif figure in DURATIONS:
            elapsed = milliseconds_between(conn, Job.due_at, time)
            bucket = cast(elapsed if exact else bucket_of(elapsed), BigInteger)
        cell = Job.source, _step_of(conn, stretch, time).label("step"), bucket.label("bucket")
        by_cell = query.add_columns(*cell).where(*only).group_by(query.selected_columns[0], *cell)
        for kind, times, source, step, key in conn.execute(by_cell):
            into[step, kind, source or ""][figure][key] += times
    return into


def milliseconds_between(conn: Connection, start: Time, end: Time) -> ColumnElement[int]:
    return (_microseconds(conn, end) - _microseconds(conn, start)) // _number(1000)


def _step_of(conn: Connection, stretch: Stretch, time: Time) -> ColumnElement[int]:
    if (first := stretch.step_of(stretch.since)) == stretch.step_of(stretch.until):
        # The usual case for the latest minutes, which can hold a whole burst of mail.
        return cast(_number(first), BigInteger)
    return _microseconds(conn, time) // _number(stretch.step // timedelta(microseconds=1))


def _microseconds(conn: Connection, time: Time) -> ColumnElement[int]:
    if conn.dialect.name == "sqlite":
        # Its date functions round to milliseconds, so read the fraction from the stored text.
        seconds = cast(func.strftime("%s", func.substr(time, 1, 19)), BigInteger)
        return seconds * _number(1_000_000) + cast(func.substr(time, 21), BigInteger)
    return cast(func.date_part("epoch", time, type_=Float) * _number(1_000_000), BigInteger)


def _number(value: int) -> ColumnElement[int]:
    return literal_column(str(value), BigInteger)
