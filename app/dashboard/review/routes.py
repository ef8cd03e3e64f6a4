"""The review page, and the count, progress and result of a bulk action."""

from dataclasses import replace

from flask import abort, current_app, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from itsdangerous import BadData, URLSafeTimedSerializer

from app.base import db
from app.base.languages import N_
from app.base.vocabulary import Reason
from app.dashboard.access import Role, actor, ops, requires
from app.dashboard.buttons import to_first_page
from app.dashboard.navigation import own_page
from app.dashboard.review import bulk, queue
from app.dashboard.review.bulk import Action, Run
from app.dashboard.review.queue import Selection
from app.runtime.database import database
from app.web import fields
from app.web.languages import gettext, ngettext

PAGE = 50
SHOWN_OF_A_CAUSE = 8
MOST_SELECTED = 100
COUNT_LASTS_SECONDS = 3600


@ops.get("/review")
def review() -> ResponseReturnValue:
    conn, selection = database.session.connection(), read_selection()
    causes = queue.causes(conn, selection)
    size = PAGE if selection.reason else SHOWN_OF_A_CAUSE
    after = fields.cursor() if selection.reason else None
    groups = [
        (cause, *queue.newest(conn, replace(selection, reason=cause.reason), size, after))
        for cause in causes
    ]
    if after and not any(rows for _cause, rows, _more in groups):
        return to_first_page()
    return render_template(
        "ops/review.html",
        selection=selection,
        groups=groups,
        total=sum(cause.jobs for cause in causes),
        kinds=queue.failed_kinds(conn),
    )


@ops.get("/review/count")
@requires(Role.SUPPORT)
def count_for_bulk() -> ResponseReturnValue:
    action = fields.choice("action", Action) or abort(400, gettext("Choose requeue or dismiss."))
    conn = database.session.connection()
    selection = replace(read_selection(), failed_by=db.now(conn))
    if fields.text("selected") and not selection.ids:
        flash(gettext("Tick the mails first."), "warn")
        return redirect(_review_page())
    causes = queue.causes(conn, selection)
    if not causes:
        flash(gettext("None of these mails is waiting for review any more."), "warn")
        return redirect(_review_page())
    run = Run(action=action, selection=selection, total=sum(cause.jobs for cause in causes))
    notes = queue.requeue_notes(conn, selection) if action is Action.REQUEUE else {}
    return _bulk_page("count", run, causes=causes, notes=notes)


@ops.post("/review/bulk")
def run_bulk() -> ResponseReturnValue:
    try:
        signed = _signer().loads(request.form.get("run", ""), max_age=COUNT_LASTS_SECONDS)
    except BadData:
        why = N_("This count is out of date, so nothing more was done. Start again from Review.")
        abort(400, gettext(why))
    stop = bool(fields.text("stop"))
    run = bulk.advance(database.session(), Run.model_validate(signed), actor=actor(), stop=stop)
    if run.done < run.total or (run.maybe_sent and run.action is Action.REQUEUE):
        return redirect(url_for(".bulk_run", run=run.id, next=_review_page()), 303)
    if run.action is Action.REQUEUE:
        flash(ngettext("Requeued %(num)d mail.", "Requeued %(num)d mails.", run.done), "ok")
    else:
        flash(ngettext("Dismissed %(num)d mail.", "Dismissed %(num)d mails.", run.done), "ok")
    return redirect(_review_page(), 303)


@ops.get("/review/bulk")
@requires(Role.SUPPORT)
def bulk_run() -> ResponseReturnValue:
    run = bulk.find_run(database.session.connection(), fields.text("run"))
    if run is None:
        abort(404, gettext("This result is no longer kept. The audit log has each mail."))
    return _bulk_page("result" if run.is_finished else "progress", run)


def read_selection() -> Selection:
    return Selection(
        fields.choice("reason", Reason),
        fields.text("kind"),
        fields.text("rule"),
        fields.texts("id", MOST_SELECTED),
    )


def _review_page() -> str:
    return own_page(request.values.get("next"), url_for(".review"))


def _bulk_page(stage: str, run: Run, **context: object) -> str:
    signed = _signer().dumps(run.model_dump(mode="json"))
    return render_template(
        f"ops/bulk/{stage}.html", run=run, signed=signed, back=_review_page(), **context
    )


def _signer() -> URLSafeTimedSerializer:
    return URLSafeTimedSerializer(current_app.config["SECRET_KEY"], salt="bulk-run")
