"""The windows that figures are given for. Each ends now, and is charted in steps."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from app.base.languages import N_

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Window:
    name: str
    label: str
    in_a_sentence: str
    length: timedelta
    step: timedelta
    step_label: str


# Each step divides the next, so the rollups of one window nest in those of the next.
HOUR = Window(
    "1h",
    N_("1 hour"),
    N_("the last hour"),
    timedelta(hours=1),
    timedelta(minutes=2),
    N_("2 minutes"),
)
DAY = Window(
    "24h",
    N_("24 hours"),
    N_("the last 24 hours"),
    timedelta(hours=24),
    timedelta(hours=1),
    N_("hour"),
)
WEEK = Window(
    "7d", N_("7 days"), N_("the last 7 days"), timedelta(days=7), timedelta(hours=6), N_("6 hours")
)
MONTH = Window(
    "30d", N_("30 days"), N_("the last 30 days"), timedelta(days=30), timedelta(days=1), N_("day")
)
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
