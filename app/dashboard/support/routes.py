"""The support pages: search, one address, one job."""

from flask import abort, flash, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.accounts.support import send_fresh_link
from app.addresses.normal_form import MAX_TYPED, BadAddress, display, normalise
from app.dashboard.access import Role, actor, audit, ops, requires
from app.dashboard.job_actions import report_queued
from app.dashboard.navigation import go_back
from app.dashboard.preview import no_preview, preview_response
from app.dashboard.support import skipped
from app.dashboard.support.address_page import address_page
from app.dashboard.support.filters import NAMES, BadSearch, parse_cursor, parse_filters
from app.dashboard.support.job_page import job_page
from app.dashboard.support.search_page import search_page
from app.dashboard.support.story import preview_of
from app.dispatch.runtime import database, runtime
from app.monitoring.definitions import FIGURES
from app.outbox.job_json import find_job
from app.outbox.models import Job
from app.outbox.refusals import Refused, not_found


@ops.get("/jobs")
def search() -> ResponseReturnValue:
    asked = {name: value[:MAX_TYPED] for name in NAMES if (value := request.args.get(name))}
    form = {"asked": asked, "kinds": sorted(runtime().outbox.renderer.kinds), "figures": FIGURES}
    try:
        filters = parse_filters(request.args)
    except BadSearch as problem:
        return render_template("ops/support/search.html", problem=problem, **form), 400
    found = search_page(database.session.connection(), filters)
    return render_template(
        "ops/support/search.html", filters=filters, found=found, why_skipped=skipped.WHY, **form
    )


@ops.get("/address")
def address() -> ResponseReturnValue:
    try:
        cursor = parse_cursor(request.args.get("cursor", ""))
    except BadSearch as problem:
        abort(400, str(problem))
    shown = address_page(database.session.connection(), _address(request.args.get("email")), cursor)
    return render_template("ops/support/address.html", shown=shown, why_skipped=skipped.WHY)


@ops.post("/address/fresh-link")
@requires(Role.SUPPORT)
def fresh_link() -> ResponseReturnValue:
    to = _address(request.form.get("email"))
    try:
        job = send_fresh_link(to, actor=actor())
    except Refused as refusal:
        flash(f"Nothing was sent. {refusal.message}", "error")
        return go_back(url_for(".address", email=to))
    audit("send_fresh_link", to, job.id)
    if job.duplicate:
        report_queued(
            f"A {job.kind} mail is on its way or has just left, so no other was made.", job
        )
    else:
        report_queued(f"Made a fresh {job.kind} mail to {display(to)}.", job)
    return go_back(url_for(".job", job_id=job.id))


@ops.get("/jobs/<job_id>")
def job(job_id: str) -> ResponseReturnValue:
    shown = job_page(database.session.connection(), _job(job_id))
    return render_template("ops/support/job.html", shown=shown, why_skipped=skipped.WHY)


@ops.get("/jobs/<job_id>/live")
def job_live(job_id: str) -> ResponseReturnValue:
    shown = job_page(database.session.connection(), _job(job_id))
    if shown.version == request.args.get("seen"):
        return "", 204
    return render_template("ops/support/job_live.html", shown=shown, why_skipped=skipped.WHY)


@ops.get("/jobs/<job_id>/preview")
def job_preview(job_id: str) -> ResponseReturnValue:
    mail = preview_of(_job(job_id))
    return no_preview(mail) if isinstance(mail, str) else preview_response(mail.html)


def _job(job_id: str) -> Job:
    found = find_job(database.session.connection(), job_id)
    if found is None:
        abort(404, f"{not_found(job_id).message} Old mail is deleted after a while.")
    return found


def _address(typed: str | None) -> str:
    try:
        return normalise(typed or "")
    except BadAddress as problem:
        abort(400, str(problem))
