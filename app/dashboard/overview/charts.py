"""The charts' geometry, in percent of the plot, so that they stretch while their text does not."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count, groupby
from math import log

from app.dashboard import units
from app.monitoring.history import Figures

Values = Sequence[float | None]

_ROUND_SECONDS = (0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 365 * 86400)
_MOST_GRID_LINES = 4
_BAR_WIDTH = 0.72
# One mail beside a hundred thousand must still show.
_LOWEST_BAR = 1.2


@dataclass(frozen=True)
class Scale:
    # Each grid line's distance from the top, and its label.
    ticks: list[tuple[float, str]]
    depth: Callable[[float], float]


@dataclass(frozen=True)
class Plot:
    ticks: list[tuple[float, str]]
    # An SVG path for each series, by the name that styles it.
    paths: dict[str, str]


@dataclass(frozen=True)
class Charts:
    volume: Plot
    queue_time: Plot
    # A small path for each figure's tile.
    trends: dict[str, str]


def draw(steps: Sequence[Figures]) -> Charts:
    created, sent = [step.created for step in steps], [step.sent for step in steps]
    p50, p95 = [step.queue_time.p50 for step in steps], [step.queue_time.p95 for step in steps]
    counts, times = counting_scale([*created, *sent]), duration_scale([*p50, *p95])
    trends: dict[str, Values] = {
        "queue_time": p50,
        "time_to_sent": [step.time_to_sent.p50 for step in steps],
        "retry_rate": [step.retry_rate for step in steps],
        "duplicates_avoided": [step.duplicates_avoided for step in steps],
        "without_context": [step.without_context for step in steps],
        "exhausted": [step.exhausted for step in steps],
    }
    return Charts(
        volume=Plot(
            counts.ticks,
            {"created": bars(created, counts), "sent": bars(sent, counts, _BAR_WIDTH * 0.6)},
        ),
        queue_time=Plot(times.ticks, lines("p95", p95, times) | lines("p50", p50, times)),
        trends={name: bars(values, _fitted_scale(values)) for name, values in trends.items()},
    )


def counting_scale(values: Sequence[int]) -> Scale:
    highest = max(*values, 1)
    gaps = (digit * 10**power for power in count() for digit in (1, 2, 5))
    gap = next(gap for gap in gaps if gap * _MOST_GRID_LINES >= highest)
    marks = range(0, highest + gap, gap)
    depth = _fitted_scale(marks).depth
    return Scale([(depth(mark), units.number(mark)) for mark in marks], depth)


def duration_scale(values: Values) -> Scale:
    """Logarithmic: an outage of an hour must not flatten a usual wait of 50 ms."""
    known = [value for value in values if value is not None] or [0.1]
    low = max((s for s in _ROUND_SECONDS[:-1] if s <= min(known)), default=_ROUND_SECONDS[0])
    high = min((s for s in _ROUND_SECONDS if s >= max(known) and s > low), default=max(known))

    def depth(value: float) -> float:
        return round(100 * log(high / max(value, low)) / log(high / low), 2)

    marks = [seconds for seconds in _ROUND_SECONDS if low <= seconds <= high]
    return Scale([(depth(mark), units.duration(mark)) for mark in marks], depth)


def _fitted_scale(values: Values) -> Scale:
    top = max(filter(None, values), default=1)
    return Scale([], lambda value: round(100 - 100 * value / top, 2))


def bars(values: Values, scale: Scale, width: float = _BAR_WIDTH) -> str:
    slot = 100 / len(values)
    return "".join(
        f"M{(index + (1 - width) / 2) * slot:.2f} 100"
        f"V{min(scale.depth(value), 100 - _LOWEST_BAR):g}h{width * slot:.2f}V100z"
        for index, value in enumerate(values)
        if value
    )


def lines(name: str, values: Values, scale: Scale) -> dict[str, str]:
    """Broken where nothing was measured. Lone points get a path of their own, drawn as dots."""
    slot = 100 / len(values)
    points = [
        None if value is None else f"{(index + 0.5) * slot:.2f} {scale.depth(value):g}"
        for index, value in enumerate(values)
    ]
    runs = [[*map(str, run)] for is_measured, run in groupby(points, bool) if is_measured]
    return {
        name: "".join(f"M{'L'.join(run)}" for run in runs if len(run) > 1),
        f"{name} alone": "".join(f"M{run[0]}h0" for run in runs if len(run) == 1),
    }
