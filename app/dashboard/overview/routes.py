"""The overview at /ops/, and the part of it that htmx refreshes."""

from flask import abort, render_template, request

from app.dashboard.access import ops
from app.dashboard.overview.page import Overview, gather
from app.dispatch.runtime import database, runtime
from app.monitoring.windows import DEFAULT_WINDOW, WINDOWS

_LONGEST_KIND = 40


@ops.get("/")
def overview() -> str:
    return render_template("ops/overview/page.html", page=_asked_for())


@ops.get("/overview/live")
def overview_live() -> str:
    return render_template("ops/overview/refresh.html", page=_asked_for())


def _asked_for() -> Overview:
    window = request.args.get("window", "").strip().lower() or DEFAULT_WINDOW.name
    if window not in WINDOWS:
        abort(400, f"There is no such window. Choose one of: {', '.join(WINDOWS)}.")
    kind = request.args.get("kind", "").strip().lower()
    if len(kind) > _LONGEST_KIND or not kind.isprintable():
        abort(400, "That is not the name of a kind of mail.")
    return gather(database.session.connection(), runtime().settings, WINDOWS[window], kind or None)
