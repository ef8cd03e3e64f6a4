"""What happened to mail in a stretch of time, in a form that can be added up."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate
from math import log
from typing import Any

from sqlalchemy import ColumnElement, Float, Integer, case, cast, func

DURATIONS = ("queue_time", "time_to_sent")
# The figures that never change once they have happened.
ROLLED_UP = ("created", "without_context", "duplicates_avoided", *DURATIONS)

ERROR = 0.01
# Bucket n holds (GROWTH ** (n - 1), GROWTH ** n] ms, and one value is within ERROR of all that.
_GROWTH = (1 + ERROR) / (1 - ERROR)
_UNDER_A_MILLISECOND = -1


class Tally(defaultdict[str, Counter[int]]):
    """For each figure, how many mails fell in each bucket. A plain count has the one bucket 0."""

    def __init__(self) -> None:
        super().__init__(Counter)

    def add(self, other: "Tally") -> None:
        for figure, buckets in other.items():
            self[figure].update(buckets)

    def count(self, figure: str) -> int:
        return self[figure].total()

    def as_json(self) -> dict[str, Any]:
        # Two flat lists parse several times faster than an object with numbers for keys.
        histograms = {name: [[*self[name]], [*self[name].values()]] for name in DURATIONS}
        return {name: self.count(name) for name in ROLLED_UP} | histograms

    def add_json(self, stored: dict[str, Any]) -> None:
        for name, value in stored.items():
            self[name].update(dict(zip(*value, strict=True)) if name in DURATIONS else {0: value})


@dataclass(frozen=True)
class Percentiles:
    """In seconds, by nearest rank; None when nothing was measured."""

    count: int = 0
    p50: float | None = None
    p95: float | None = None
    exact: bool = True


def bucket_of(milliseconds: ColumnElement[int]) -> ColumnElement[int]:
    # A double, or PostgreSQL would take the far slower logarithm of a numeric.
    position = func.ceil(func.ln(cast(milliseconds, Float), type_=Float) * (1 / log(_GROWTH)))
    return case((milliseconds < 1, _UNDER_A_MILLISECOND), else_=cast(position, Integer))


def percentiles(histogram: Counter[int], *, exact: bool) -> Percentiles:
    """The buckets are milliseconds when `exact`, and else those of `bucket_of`."""
    if not histogram:
        return Percentiles()
    buckets = sorted(histogram)
    running = [*accumulate(histogram[bucket] for bucket in buckets)]

    def seconds_at(percent: int) -> float:
        bucket = buckets[bisect_left(running, (running[-1] * percent + 99) // 100)]
        if exact or bucket == _UNDER_A_MILLISECOND:
            return max(bucket, 0) / 1000
        return round(_GROWTH**bucket * (1 - ERROR) / 1000, 8)

    return Percentiles(running[-1], seconds_at(50), seconds_at(95), exact)
