"""The figures of one window: in all, by kind, and step by step."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from app.monitoring import rollups
from app.monitoring.definitions import NEVER_LEFT, Condition, jobs_of
from app.monitoring.scans import Cells, scan
from app.monitoring.tallies import DURATIONS, Percentiles, Tally, percentiles
from app.monitoring.windows import EPOCH, Stretch, Window

EXACT_UP_TO = 5_000
_UNMEASURED = Percentiles()
# Later events change these, so they are never rolled up.
_CHANGING = ("retry_rate", "exhausted")


@dataclass(frozen=True)
class Figures:
    created: int = 0
    sent: int = 0
    queue_time: Percentiles = _UNMEASURED
    time_to_sent: Percentiles = _UNMEASURED
    retried: int = 0
    # None when nothing was attempted: no data is not a rate of zero.
    retry_rate: float | None = None
    duplicates_avoided: int = 0
    without_context: int = 0
    exhausted: int = 0


@dataclass(frozen=True)
class Step:
    # Counted from 1970, so it stays the same as the window moves on.
    number: int
    since: datetime
    until: datetime
    figures: Figures


@dataclass(frozen=True)
class History:
    window: Window
    since: datetime
    until: datetime
    total: Figures
    # Only the kinds that something happened to.
    kinds: dict[str, Figures]
    steps: list[Step]


def history(
    conn: Connection,
    window: Window,
    now: datetime,
    kind: str | None = None,
    source: str | None = None,
) -> History:
    """With `source`, all is that source's. `kind` narrows the total and the steps, not `kinds`."""
    stretch, only = Stretch(now - window.length, now, window.step), jobs_of(source=source)
    cells = scan(conn, stretch, _CHANGING, rollups.read(conn, stretch, source), *only)
    # A repeat of a mail that never left avoided nothing. That can turn out after it was rolled up.
    futile = scan(conn, stretch, ["duplicates_avoided"], defaultdict(Tally), NEVER_LEFT, *only)
    for cell, tally in futile.items():
        cells[cell]["duplicates_avoided"] -= tally["duplicates_avoided"]
    exact = [figure for figure in DURATIONS if _make_exact(conn, stretch, figure, cells, *only)]
    total = Tally()
    by_kind: dict[str, Tally] = defaultdict(Tally)
    by_step: dict[int, Tally] = defaultdict(Tally)
    for (number, name, _source), tally in cells.items():
        by_kind[name].add(tally)
        if kind in (None, name):
            by_step[number].add(tally)
            total.add(tally)

    steps = []
    for number in range(stretch.step_of(stretch.since), stretch.step_of(now) + 1):
        start = EPOCH + number * window.step
        since, until = max(start, stretch.since), min(start + window.step, now)
        steps.append(Step(number, since, until, _figures(by_step[number], exact)))
    kinds = {name: _figures(by_kind[name], exact) for name in sorted(by_kind)}
    return History(window, stretch.since, now, _figures(total, exact), kinds, steps)


def _make_exact(
    conn: Connection, stretch: Stretch, figure: str, cells: Cells, *only: Condition
) -> bool:
    """Put milliseconds in place of a duration's buckets, if there are few."""
    count = sum(tally.count(figure) for tally in cells.values())
    if count > EXACT_UP_TO:
        return False
    found = scan(conn, stretch, [figure], defaultdict(Tally), *only, exact=True)
    # Fewer means that jobs were deleted, and only the rollups remember them.
    if sum(tally.count(figure) for tally in found.values()) < count:
        return False
    for cell in {*cells, *found}:
        cells[cell][figure] = found[cell][figure]
    return True


def _figures(tally: Tally, exact: list[str]) -> Figures:
    queue_time, time_to_sent = (percentiles(tally[name], exact=name in exact) for name in DURATIONS)
    # A mail that commits between two reads must not lift the rate over 100%.
    retried = min(tally.count("retry_rate"), queue_time.count)
    return Figures(
        created=tally.count("created"),
        sent=time_to_sent.count,
        queue_time=queue_time,
        time_to_sent=time_to_sent,
        retried=retried,
        retry_rate=retried / queue_time.count if queue_time.count else None,
        duplicates_avoided=tally.count("duplicates_avoided"),
        without_context=tally.count("without_context"),
        exhausted=tally.count("exhausted"),
    )
