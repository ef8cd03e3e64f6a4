"""Percentiles of durations: exact from a list, or within 1% from a histogram that can be summed."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import log

from sqlalchemy import ColumnElement, Float, Integer, case, cast, func

ERROR = 0.01
# Bucket n holds (GROWTH ** (n - 1), GROWTH ** n] ms, and one value is within ERROR of all that.
_GROWTH = (1 + ERROR) / (1 - ERROR)
_UNDER_A_MILLISECOND = -1

Histogram = Mapping[int, int]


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


def exactly(milliseconds: Sequence[int]) -> Percentiles:
    if not milliseconds:
        return Percentiles()
    ordered = sorted(milliseconds)
    p50, p95 = (max(ordered[rank - 1], 0) / 1000 for rank in _ranks(len(ordered)))
    return Percentiles(len(ordered), p50, p95)


def estimate(histogram: Histogram) -> Percentiles:
    if not histogram:
        return Percentiles()
    buckets = sorted(histogram)
    running = [*accumulate(histogram[bucket] for bucket in buckets)]
    p50, p95 = (_seconds_of(buckets[bisect_left(running, rank)]) for rank in _ranks(running[-1]))
    return Percentiles(running[-1], p50, p95, exact=False)


def _ranks(count: int) -> list[int]:
    return [(count * percent + 99) // 100 for percent in (50, 95)]


def _seconds_of(bucket: int) -> float:
    if bucket == _UNDER_A_MILLISECOND:
        return 0
    return round(_GROWTH**bucket * (1 - ERROR) / 1000, 8)
