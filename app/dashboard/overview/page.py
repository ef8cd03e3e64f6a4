"""Everything that the overview shows, read at one moment, and where each part of it leads."""

from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from urllib.parse import urlencode

from sqlalchemy import Connection, select

from app import db
from app.dashboard.overview.charts import Charts, draw
from app.monitoring.definitions import FIGURES, IS_EXHAUSTED
from app.monitoring.history import Figures, History, Step, history
from app.monitoring.present import Present, present
from app.monitoring.windows import DAY, DEFAULT_WINDOW, WINDOWS, Window
from app.outbox.job_json import iso
from app.outbox.models import Job
from app.outbox.refusals import Refused, requeue_refusal
from app.settings import Settings

EXHAUSTED_SHOWN = 8


@dataclass(frozen=True)
class Overview:
    kind: str | None
    past: History
    now: Present
    charts: Charts
    # The latest exhausted jobs, however old, each with what stands in the way of a requeue.
    exhausted: list[tuple[Job, Refused | None]]
    has_any_job: bool

    figures = FIGURES
    windows = WINDOWS

    @property
    def kinds(self) -> dict[str, Figures]:
        """Also a kind whose only sign of life is a backlog from before the window."""
        names = sorted({*self.past.kinds, *self.now.backlog_by_kind})
        return {name: self.past.kinds.get(name, Figures()) for name in names}

    @property
    def refresh_seconds(self) -> int:
        return 5 if self.past.window.length <= DAY.length else 15

    def url(self, path: str = "/ops/", **changes: str | None) -> str:
        """This page, with another `window` or `kind`."""
        chosen = {"window": self.past.window.name, "kind": self.kind} | changes
        if chosen["window"] == DEFAULT_WINDOW.name:
            del chosen["window"]
        return _url(path, chosen)

    def jobs_url(self, figure: str, kind: str | None = None, step: Step | None = None) -> str:
        period = step or self.past
        since = None if figure.startswith(("backlog", "not_due_yet")) else period.since
        return f"/ops/jobs?figure={figure}&{_scope(since, period.until, kind or self.kind)}"

    def status_url(self, status: str, reason: str | None = None) -> str:
        return _url("/ops/jobs", {"status": status, "reason": reason, "kind": self.kind})


def gather(conn: Connection, settings: Settings, window: Window, kind: str | None) -> Overview:
    now = db.now(conn)
    past = history(conn, window, now, kind)
    latest = select(Job).where(IS_EXHAUSTED).order_by(Job.ended_at.desc()).limit(EXHAUSTED_SHOWN)
    exhausted = db.fetch(conn, latest.where(Job.kind == kind) if kind else latest)
    return Overview(
        kind=kind,
        past=past,
        now=present(conn, settings, now, kind),
        charts=draw([step.figures for step in past.steps]),
        exhausted=[(job, requeue_refusal(conn, job)) for job in exhausted],
        has_any_job=conn.scalar(select(Job.id).limit(1)) is not None,
    )


# The page has some three hundred links, and those of one row differ only in their figure.
@lru_cache(maxsize=8)
def _scope(since: datetime | None, until: datetime, kind: str | None) -> str:
    return _query({"from": iso(since) if since else None, "to": iso(until), "kind": kind})


def _url(path: str, values: dict[str, str | None]) -> str:
    return f"{path}?{_query(values)}".removesuffix("?")


def _query(values: dict[str, str | None]) -> str:
    return urlencode({name: value for name, value in values.items() if value}, safe=":")
