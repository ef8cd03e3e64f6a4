"""The support pages: search, one address, one job."""

from dataclasses import replace
from typing import Any

from flask import abort, has_request_context, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import BadRequest

from app.accounts.support import account_for, send_fresh_link
from app.addresses.normal_form import BadAddress, normalise
from app.base.languages import LANGUAGES, N_, together
from app.base.vocabulary import Status
from app.dashboard.access import Role, actor, audit, ops, requires
from app.dashboard.buttons import fingerprint, or_refused, require_as_shown
from app.dashboard.job_actions import named, report_queued
from app.dashboard.navigation import go_back
from app.dashboard.preview import no_preview, preview_response
from app.dashboard.support import listing, pages, tickets
from app.dashboard.support.filters import NAMES, read_filters
from app.dashboard.support.matching import is_known
from app.monitoring.definitions import FIGURES
from app.outbox.job_json import find_job
from app.outbox.models import Job
from app.outbox.refusals import not_found
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web import fields
from app.web.languages import gettext

# Encoded, this many characters of any script still fit the request line of a usual proxy.
LONGEST_IN_URL = 300
_ABOUT_ONE_TICKET = ("ops.address", "ops.job", "ops.job_live", "ops.copy_job", "ops.fresh_link")


@ops.url_defaults
def _keep_the_replys_language(endpoint: str, values: dict[str, Any]) -> None:
    """Once a member has chosen it, through every link and action on the same ticket."""
    chosen = request.args.get("reply") if has_request_context() else None
    if chosen in LANGUAGES and endpoint in _ABOUT_ONE_TICKET:
        values.setdefault("reply", chosen)


@ops.get("/jobs")
def search() -> ResponseReturnValue:
    asked = {name: value[: fields.LONGEST] for name in NAMES if (value := request.args.get(name))}
    conn, settings = database.session.connection(), runtime().settings
    in_use = {"kinds": listing.kinds_in_use(conn), "sources": listing.sources_in_use(conn)}
    form = {"asked": asked, "figures": FIGURES, **in_use}
    try:
        filters = read_filters()
    except BadRequest as problem:
        return render_template("ops/support/search.html", problem=problem.description, **form), 400
    terms = _searches_in(filters.text) if filters.text and not filters.way else {}
    if len(terms) > 1:
        listed = [*terms][: tickets.MOST_TERMS]
        entries = [pages.ticket_entry(conn, settings, term) for term in listed]
        return render_template("ops/support/ticket.html", entries=entries, is_ours=terms)
    filters = replace(filters, text=next(iter(terms), filters.text)[: fields.LONGEST])
    found = pages.search_result(conn, settings, filters)
    return render_template("ops/support/search.html", **form, filters=filters, found=found)


@ops.post("/search")
@requires(Role.VIEWER)
def paste() -> ResponseReturnValue:
    """A ticket is too long for a URL, and belongs in no log or history: only its searches go on."""
    texts = [*_searches_in(request.form.get("q", "").replace("\0", " ").strip())]
    text = " ".join(texts) if len(texts) > 1 else texts[0][:LONGEST_IN_URL]
    return redirect(url_for(".search", q=text or None), 303)


@ops.get("/address")
def address() -> ResponseReturnValue:
    conn, settings = database.session.connection(), runtime().settings
    shown = pages.address_page(conn, settings, _address(), fields.cursor())
    return render_template("ops/support/address.html", shown=shown)


@ops.post("/address/fresh-link")
def fresh_link() -> ResponseReturnValue:
    to = _address()
    with or_refused(gettext("Nothing was sent.")):
        job = send_fresh_link(to, actor=actor())
        # Which link that was depends on the account, which is locked by now.
        require_as_shown(account_for(database.session.connection(), to))
        audit("send_fresh_link", to, job.id)
        if not job.duplicate:
            done = gettext("Made a fresh %(mail)s to %(to)s.", **named(job))
        elif job.status is Status.SENT:
            done = gettext("A %(mail)s has only just left, so no other was made.", **named(job))
        else:
            done = gettext("A %(mail)s is still waiting, so no other was made.", **named(job))
        report_queued(done, job)
        return go_back(url_for(".job", job_id=job.id))
    return go_back(url_for(".address", email=to))


@ops.get("/jobs/<job_id>")
@ops.get("/jobs/<job_id>/live", endpoint="job_live")
def job(job_id: str) -> ResponseReturnValue:
    conn, own = database.session.connection(), runtime()
    shown = pages.job_page(conn, own.settings, own.outbox.renderer, _job(job_id))
    # Changes when the page would, so that a live page is redrawn only then.
    latest = [entry.event.id for step in shown["steps"] for entry in step]
    counts = (shown["duplicates"].total, len(shown["copies"]))
    version = fingerprint(shown["story"], shown["reply"], shown["case"].cautions, latest, counts)
    if version == request.args.get("seen"):
        return "", 204
    template = "job_live" if request.endpoint == "ops.job_live" else "job"
    return render_template(f"ops/support/{template}.html", shown=shown, version=version)


@ops.get("/jobs/<job_id>/preview")
def job_preview(job_id: str) -> ResponseReturnValue:
    mail = pages.preview_of(runtime().outbox.renderer, _job(job_id))
    return no_preview(mail) if isinstance(mail, str) else preview_response(mail.html)


def _searches_in(text: str) -> dict[str, bool]:
    ours = tickets.own_senders(runtime().settings, runtime().outbox.renderer.kinds.values())
    return tickets.searches_in(database.session.connection(), text, ours)


def _job(job_id: str) -> Job:
    gone = together(not_found(job_id).message, N_("Old mail is deleted after a while."))
    return find_job(database.session.connection(), job_id) or abort(404, gone)


def _address() -> str:
    typed = request.values.get("email", "")
    try:
        return normalise(typed)
    except BadAddress as problem:
        # A request that was refused for its address is on record under what was typed.
        if typed.isprintable() and is_known(database.session.connection(), typed):
            return typed
        abort(400, problem.sentence)
