"""The overview at /ops/, and the part of it that htmx refreshes."""

from dataclasses import dataclass
from typing import Any

from flask import abort, render_template, request, url_for
from sqlalchemy import Connection, select

from app.base import db
from app.base.settings import Settings
from app.dashboard.access import ops
from app.dashboard.overview.charts import Charts, draw
from app.monitoring.definitions import FIGURES, IS_EXHAUSTED
from app.monitoring.delivery import Deliveries, deliveries
from app.monitoring.history import Figures, History, Step, history
from app.monitoring.present import Present, present
from app.monitoring.windows import DAY, DEFAULT_WINDOW, WINDOWS, Window
from app.outbox.job_json import iso
from app.outbox.models import Job
from app.outbox.refusals import Refused, requeue_refusal
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web.languages import gettext

_LONGEST_KIND = 40


EXHAUSTED_SHOWN = 8


@dataclass(frozen=True)
class Overview:
    kind: str | None
    past: History
    now: Present
    delivery: Deliveries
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

    def url(self, endpoint: str = "ops.overview", **changes: Any) -> str:
        """This page, with another `window` or `kind`."""
        chosen: dict[str, Any] = {"window": self.past.window.name, "kind": self.kind, **changes}
        if chosen["window"] == DEFAULT_WINDOW.name:
            del chosen["window"]
        return url_for(endpoint, **chosen)

    def jobs_url(self, figure: str, kind: str | None = None, step: Step | None = None) -> str:
        period = step or self.past
        since = None if figure.startswith(("backlog", "not_due_yet")) else iso(period.since)
        scope: dict[str, Any] = {"from": since, "to": iso(period.until), "kind": kind or self.kind}
        return url_for("ops.search", figure=figure, **scope)

    def delivery_url(self, figure: str, kind: str | None, domain: str | None) -> str:
        period: dict[str, Any] = {"from": iso(self.delivery.since), "to": iso(self.past.until)}
        at_domain = domain and f"@{domain}"
        return url_for("ops.search", figure=figure, kind=kind or self.kind, q=at_domain, **period)

    def status_url(self, status: str, reason: str | None = None) -> str:
        return url_for("ops.search", status=status, reason=reason, kind=self.kind)


def gather(conn: Connection, settings: Settings, window: Window, kind: str | None) -> Overview:
    now = db.now(conn)
    past = history(conn, window, now, kind)
    latest = select(Job).where(IS_EXHAUSTED).order_by(Job.ended_at.desc()).limit(EXHAUSTED_SHOWN)
    exhausted = db.fetch(conn, latest.where(Job.kind == kind) if kind else latest)
    return Overview(
        kind=kind,
        past=past,
        now=present(conn, settings, now, kind),
        delivery=deliveries(conn, past.since, now, kind),
        charts=draw([step.figures for step in past.steps]),
        exhausted=[(job, requeue_refusal(conn, job)) for job in exhausted],
        has_any_job=conn.scalar(select(Job.id).limit(1)) is not None,
    )


@ops.get("/")
def overview() -> str:
    return render_template("ops/overview/page.html", page=_asked_for())


@ops.get("/overview/live")
def overview_live() -> str:
    return render_template("ops/overview/refresh.html", page=_asked_for())


def _asked_for() -> Overview:
    window = request.args.get("window", "").strip().lower() or DEFAULT_WINDOW.name
    if window not in WINDOWS:
        abort(
            400,
            gettext("There is no such window. Choose one of: %(names)s.", names=", ".join(WINDOWS)),
        )
    kind = request.args.get("kind", "").strip().lower()
    if len(kind) > _LONGEST_KIND or not kind.isprintable():
        abort(400, gettext("That is not the name of a kind of mail."))
    return gather(database.session.connection(), runtime().settings, WINDOWS[window], kind or None)
