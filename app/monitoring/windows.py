"""The windows that figures are given for. Each ends now, and is charted in steps."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Window:
    name: str
    label: str
    length: timedelta
    step: timedelta
    step_label: str


# Each step divides the next, so the rollups of one window nest in those of the next.
HOUR = Window("1h", "1 hour", timedelta(hours=1), timedelta(minutes=2), "2 minutes")
DAY = Window("24h", "24 hours", timedelta(hours=24), timedelta(hours=1), "hour")
WEEK = Window("7d", "7 days", timedelta(days=7), timedelta(hours=6), "6 hours")
MONTH = Window("30d", "30 days", timedelta(days=30), timedelta(days=1), "day")
WINDOWS = {window.name: window for window in (HOUR, DAY, WEEK, MONTH)}
DEFAULT_WINDOW = DAY


class Stretch(NamedTuple):
    since: datetime
    until: datetime
    step: timedelta

    def step_of(self, moment: datetime) -> int:
        return (moment - EPOCH) // self.step


def step_start(moment: datetime, step: timedelta) -> datetime:
    return moment - (moment - EPOCH) % step
