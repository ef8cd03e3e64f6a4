"""The overview at /ops/, and the part of it that htmx refreshes."""

from dataclasses import dataclass
from typing import Any

from flask import abort, render_template, request, url_for
from sqlalchemy import Connection, select

from app.base import db
from app.base.languages import N_
from app.base.settings import Settings
from app.dashboard.access import ops
from app.dashboard.overview.charts import Charts, draw
from app.dashboard.support.listing import sources_in_use
from app.intake import unnamed
from app.intake.naming import READY_MADE_KIND
from app.monitoring.definitions import FIGURES, IS_EXHAUSTED, jobs_of
from app.monitoring.delivery import Deliveries, deliveries
from app.monitoring.history import Figures, History, Step, history
from app.monitoring.present import Present, present
from app.monitoring.windows import DAY, DEFAULT_WINDOW, WINDOWS, Window
from app.outbox.job_json import iso
from app.outbox.models import Job
from app.outbox.refusals import RequeueCheck, check_requeue
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web import fields
from app.web.languages import gettext

_LONGEST_KIND = 40
EXHAUSTED_SHOWN = 8
# Above this share of unnamed mail, the overview says how to name it.
MUCH = 0.2


@dataclass(frozen=True)
class Overview:
    kind: str | None
    source: str | None
    sources: list[str]
    past: History
    now: Present
    delivery: Deliveries
    charts: Charts
    # The latest exhausted jobs, however old, each with what stands in the way of a requeue.
    exhausted: list[tuple[Job, RequeueCheck]]
    has_any_job: bool
    much_is_unnamed: bool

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
        """This page, with another `window`, `kind` or `source`."""
        shown = {"window": self.past.window.name, "kind": self.kind, "source": self.source}
        chosen: dict[str, Any] = shown | changes
        if chosen["window"] == DEFAULT_WINDOW.name:
            del chosen["window"]
        return url_for(endpoint, **chosen)

    def jobs_url(self, figure: str, kind: str | None = None, step: Step | None = None) -> str:
        period = step or self.past
        since = None if figure.startswith(("backlog", "not_due_yet")) else iso(period.since)
        return self.search_url(kind, figure=figure, **{"from": since, "to": iso(period.until)})

    def delivery_url(self, figure: str, kind: str | None, domain: str | None) -> str:
        period = {"from": iso(self.delivery.since), "to": iso(self.past.until)}
        return self.search_url(kind, figure=figure, q=domain and f"@{domain}", **period)

    def search_url(self, kind: str | None = None, **filters: Any) -> str:
        return url_for("ops.search", **filters, kind=kind or self.kind, source=self.source)


def gather(
    conn: Connection,
    settings: Settings,
    window: Window,
    kind: str | None,
    source: str | None = None,
) -> Overview:
    now = db.now(conn)
    past = history(conn, window, now, kind, source)
    latest = select(Job).where(IS_EXHAUSTED, *jobs_of(kind, source)).order_by(Job.ended_at.desc())
    exhausted = db.fetch(conn, latest.limit(EXHAUSTED_SHOWN))
    return Overview(
        kind=kind,
        source=source,
        sources=sources_in_use(conn),
        past=past,
        now=present(conn, settings, now, kind, source),
        delivery=deliveries(conn, past.since, now, kind, source),
        charts=draw([step.figures for step in past.steps]),
        exhausted=[(job, check_requeue(conn, job)) for job in exhausted],
        has_any_job=conn.scalar(select(Job.id).limit(1)) is not None,
        much_is_unnamed=_much_is_unnamed(conn, past.kinds),
    )


def _much_is_unnamed(conn: Connection, kinds: dict[str, Figures]) -> bool:
    """By a sample of the latest, because a rule may have been written since they came."""
    count = kinds.get(READY_MADE_KIND, Figures()).created
    much, sample = MUCH * sum(figures.created for figures in kinds.values()), min(count, 100)
    shapes = unnamed.shapes(conn, runtime().outbox.renderer, sample) if count > much else []
    return count * sum(shape.count for shape in shapes) > much * sample


@ops.get("/")
def overview() -> str:
    return render_template("ops/overview/page.html", page=_asked_for())


@ops.get("/overview/live")
def overview_live() -> str:
    return render_template("ops/overview/refresh.html", page=_asked_for())


def _asked_for() -> Overview:
    window = WINDOWS.get(fields.text("window").lower() or DEFAULT_WINDOW.name)
    if window is None:
        why = N_("There is no such window. Choose one of: %(names)s.")
        abort(400, gettext(why, names=", ".join(WINDOWS)))
    kind = request.args.get("kind", "").strip().lower() or None
    if kind and (len(kind) > _LONGEST_KIND or not kind.isprintable()):
        abort(400, gettext("That is not the name of a kind of mail."))
    source = fields.text("source") or None
    return gather(database.session.connection(), runtime().settings, window, kind, source)
