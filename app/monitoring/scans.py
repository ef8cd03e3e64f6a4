"""Reads the figures' facts from the jobs themselves, by step of a chart and by kind."""

from collections import Counter, defaultdict
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Float,
    Select,
    cast,
    func,
    literal,
    literal_column,
    select,
)

from app.monitoring.definitions import Time, duplicate_requests, jobs_behind
from app.monitoring.durations import bucket_of
from app.monitoring.tallies import Tally
from app.monitoring.windows import EPOCH
from app.outbox import batches
from app.outbox.models import Job, SkippedRequest

# Each duration runs from `due_at` to this time, which also dates it.
DURATION_ENDS = {"queue_time": Job.first_attempt_at, "time_to_sent": Job.sent_at}
_DATED_BY = {
    "created": Job.created_at,
    "without_context": Job.created_at,
    "retry_rate": Job.first_attempt_at,
    "exhausted": Job.ended_at,
}


class Cell(NamedTuple):
    step: int
    kind: str


class Stretch(NamedTuple):
    since: datetime
    until: datetime
    step: timedelta

    def step_of(self, moment: datetime) -> int:
        return (moment - EPOCH) // self.step


def tally(conn: Connection, stretch: Stretch) -> dict[Cell, Tally]:
    """The facts that never change once they have happened."""
    since, until, _ = stretch
    found: dict[Cell, Tally] = defaultdict(Tally)
    # After a burst of mail, PostgreSQL would read all history to count the last minutes.
    batches.begin_on_indexes(conn)

    # Apart, so that each is counted from an index alone.
    for figure in ("without_context", "created"):
        for cell, number in count(conn, figure, stretch).items():
            setattr(found[cell], figure, number)

    repeats = _by_cell(conn, stretch, SkippedRequest.minute, SkippedRequest.kind)
    repeats = repeats.add_columns(func.sum(SkippedRequest.count))
    for step, kind, times in conn.execute(repeats.where(duplicate_requests(since, until))):
        found[Cell(step, kind)].duplicates_avoided = times

    for figure, end in DURATION_ENDS.items():
        bucket = bucket_of(_milliseconds_until(conn, end)).label("bucket")
        query = _by_cell(conn, stretch, end, Job.kind).add_columns(bucket, func.count())
        query = query.where(jobs_behind(figure, since, until)).group_by("bucket")
        for step, kind, number, times in conn.execute(query).all():
            getattr(found[Cell(step, kind)], figure)[number] = times
    return dict(found)


def count(conn: Connection, figure: str, stretch: Stretch) -> Counter[Cell]:
    """Later events change `retry_rate` and `exhausted`, so those two are never rolled up."""
    query = _by_cell(conn, stretch, _DATED_BY[figure], Job.kind).add_columns(func.count())
    rows = conn.execute(query.where(jobs_behind(figure, stretch.since, stretch.until)))
    return Counter({Cell(step, kind): number for step, kind, number in rows})


def milliseconds(conn: Connection, figure: str, stretch: Stretch) -> dict[Cell, list[int]]:
    end = DURATION_ENDS[figure]
    query = select(_step_of(conn, stretch, end), Job.kind, _milliseconds_until(conn, end))
    query = query.where(jobs_behind(figure, stretch.since, stretch.until))
    found: dict[tuple[int, str], list[int]] = defaultdict(list)
    for step, kind, duration in conn.execute(query).all():
        found[step, kind].append(duration)
    return {Cell(*cell): durations for cell, durations in found.items()}


def _by_cell(conn: Connection, stretch: Stretch, time: Time, kind: Any) -> Select[*tuple[Any, ...]]:
    return select(_step_of(conn, stretch, time).label("step"), kind).group_by("step", kind)


def _step_of(conn: Connection, stretch: Stretch, time: Time) -> ColumnElement[int]:
    if (first := stretch.step_of(stretch.since)) == stretch.step_of(stretch.until):
        # The usual case for the latest minutes, which can hold a whole burst of mail.
        return cast(literal(first), BigInteger)
    return _microseconds(conn, time) // _number(stretch.step // timedelta(microseconds=1))


def _milliseconds_until(conn: Connection, end: Time) -> ColumnElement[int]:
    return (_microseconds(conn, end) - _microseconds(conn, Job.due_at)) // _number(1000)


def _microseconds(conn: Connection, time: Time) -> ColumnElement[int]:
    if conn.dialect.name == "sqlite":
        # Its date functions round to milliseconds, so read the fraction from the stored text.
        seconds = cast(func.strftime("%s", func.substr(time, 1, 19)), BigInteger)
        return seconds * _number(1_000_000) + cast(func.substr(time, 21), BigInteger)
    return cast(func.date_part("epoch", time, type_=Float) * _number(1_000_000), BigInteger)


def _number(value: int) -> ColumnElement[int]:
    return literal_column(str(value), BigInteger)
