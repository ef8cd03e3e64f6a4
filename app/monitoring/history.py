"""The figures of one window: in all, by kind, and step by step."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain

from sqlalchemy import Connection

from app.monitoring import rollups, scans
from app.monitoring.durations import Percentiles, estimate, exactly
from app.monitoring.scans import Cell, Stretch
from app.monitoring.tallies import HISTOGRAMS, Tally
from app.monitoring.windows import EPOCH, Window

EXACT_UP_TO = 5_000


@dataclass(frozen=True)
class Figures:
    created: int = 0
    sent: int = 0
    queue_time: Percentiles = field(default_factory=Percentiles)
    time_to_sent: Percentiles = field(default_factory=Percentiles)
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


def history(conn: Connection, window: Window, now: datetime, kind: str | None = None) -> History:
    """With `kind`, the total and the steps are that kind's; `kinds` always has them all."""
    stretch = Stretch(now - window.length, now, window.step)
    facts = _Facts(conn, stretch)
    cells = facts.cells()
    wanted = [cell for cell in cells if kind in (None, cell.kind)]
    steps = []
    for number in range(stretch.step_of(stretch.since), stretch.step_of(now) + 1):
        start = EPOCH + number * window.step
        of_step = [cell for cell in wanted if cell.step == number]
        since, until = max(start, stretch.since), min(start + window.step, now)
        steps.append(Step(number, since, until, facts.figures(of_step, facts.tally(of_step))))

    kinds, total = {}, Tally()
    for name in sorted({cell.kind for cell in cells}):
        of_kind = [cell for cell in cells if cell.kind == name]
        tally = facts.tally(of_kind)
        kinds[name] = facts.figures(of_kind, tally)
        if kind in (None, name):
            total.add(tally)
    return History(window, stretch.since, now, facts.figures(wanted, total), kinds, steps)


class _Facts:
    def __init__(self, conn: Connection, stretch: Stretch) -> None:
        self._tallies: dict[Cell, Tally] = defaultdict(Tally)
        for cell, tally in rollups.tallies(conn, stretch):
            if self._tallies.setdefault(cell, tally) is not tally:
                self._tallies[cell].add(tally)
        self._retried = scans.count(conn, "retry_rate", stretch)
        self._exhausted = scans.count(conn, "exhausted", stretch)

        self._exact: dict[str, dict[Cell, list[int]]] = {}
        for figure in HISTOGRAMS:
            count = sum(sum(getattr(tally, figure).values()) for tally in self._tallies.values())
            if count <= EXACT_UP_TO:
                found = scans.milliseconds(conn, figure, stretch)
                # Fewer means that jobs were deleted, and only the rollups remember them.
                if sum(map(len, found.values())) >= count:
                    self._exact[figure] = found

    def cells(self) -> set[Cell]:
        return {*self._tallies, *self._retried, *self._exhausted}

    def tally(self, cells: list[Cell]) -> Tally:
        total = Tally()
        for cell in cells:
            total.add(self._tallies[cell])
        return total

    def figures(self, cells: list[Cell], total: Tally) -> Figures:
        queue_time, time_to_sent = (self._percentiles(name, cells, total) for name in HISTOGRAMS)
        # A mail that commits between two reads must not lift the rate over 100%.
        retried = min(_sum(self._retried, cells), queue_time.count)
        return Figures(
            created=total.created,
            sent=time_to_sent.count,
            queue_time=queue_time,
            time_to_sent=time_to_sent,
            retried=retried,
            retry_rate=retried / queue_time.count if queue_time.count else None,
            duplicates_avoided=total.duplicates_avoided,
            without_context=total.without_context,
            exhausted=_sum(self._exhausted, cells),
        )

    def _percentiles(self, figure: str, cells: list[Cell], total: Tally) -> Percentiles:
        if figure not in self._exact:
            return estimate(getattr(total, figure))
        return exactly([*chain.from_iterable(self._exact[figure].get(c, []) for c in cells)])


def _sum(counts: Counter[Cell], cells: Iterable[Cell]) -> int:
    return sum(counts[cell] for cell in cells)
