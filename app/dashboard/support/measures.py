"""For the list behind a figure: what each job adds to that figure, as a number to sort by."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import Connection, case, func, literal, select

from app.base import db
from app.base.languages import N_
from app.base.tables import UtcDateTime
from app.dashboard import units
from app.dashboard.support.filters import Filters
from app.monitoring.definitions import FIGURES, duplicate_requests
from app.monitoring.scans import milliseconds_between
from app.monitoring.tallies import DURATIONS
from app.outbox.models import Job, SkippedRequest
from app.web.languages import gettext

_MISSING = {1: N_("Trigger"), 2: N_("User id"), 3: N_("User id and trigger")}


class Measure(NamedTuple):
    label: str
    value: Any
    words: Callable[[int], str] = units.number


def measure_for(conn: Connection, filters: Filters) -> Measure | None:
    """None for a plain count."""
    figure = filters.figure

    def duration(label: str, start: Any, end: Any) -> Measure:
        value = milliseconds_between(conn, start, end)
        return Measure(label, value, lambda ms: units.duration(max(ms, 0) / 1000))

    if figure in DURATIONS:
        return duration(FIGURES[figure].label, Job.due_at, FIGURES[figure].dated_by)
    if figure.startswith("backlog"):
        return duration(N_("Waiting for"), Job.next_attempt_at, _now(conn))
    if figure == "not_due_yet":
        return duration(N_("Due in"), _now(conn), Job.next_attempt_at)
    if figure in ("retry_rate", "exhausted"):
        return Measure(N_("Attempts"), Job.attempts)
    if figure == "duplicates_avoided":
        repeats = select(func.sum(SkippedRequest.count)).where(SkippedRequest.job_id == Job.id)
        in_window = repeats.where(duplicate_requests(filters.since, filters.until))
        return Measure(N_("Repeats"), in_window.scalar_subquery())
    if figure == "without_context":
        missing = case((Job.user_id.is_not(None), 1), (Job.trigger.is_not(None), 2), else_=3)
        return Measure(N_("Missing"), missing, lambda code: gettext(_MISSING[code]))
    return None


def _now(conn: Connection) -> Any:
    return literal(db.now(conn), UtcDateTime)
