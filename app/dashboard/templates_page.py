"""Each kind, version and language with its sample values, and a test send."""

import secrets

from flask import abort, flash, render_template, session, url_for
from flask.typing import ResponseReturnValue

from app.addresses.normal_form import BadAddress, display, normalise
from app.content.kinds import Kind
from app.content.rendering import RenderError
from app.dashboard.access import actor, audit, ops
from app.dashboard.job_actions import named, report_queued
from app.dashboard.navigation import go_back
from app.dashboard.preview import no_preview, preview_response
from app.dispatch.enqueue import submit
from app.intake.email_request import EmailError, parse_request
from app.outbox.dedupe import key_hash
from app.outbox.job_json import JobView, find_job
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web import fields
from app.web.languages import gettext

TRIGGER = "staff_test"


@ops.get("/templates")
def templates() -> ResponseReturnValue:
    renderer = runtime().outbox.renderer
    faults = renderer.faults()
    kinds = [kind for kind in renderer.kinds.values() if not kind.fault]
    return render_template("ops/templates.html", kinds=kinds, faults=faults)


@ops.get("/templates/<name>")
def template(name: str) -> ResponseReturnValue:
    return _page(*_chosen(name))


@ops.get("/templates/<name>/preview")
def template_preview(name: str) -> ResponseReturnValue:
    kind, version, locale = _chosen(name)
    try:
        mail = runtime().outbox.renderer.preview(
            kind.name, version, locale, kind.sample_for(locale)
        )
    except RenderError as error:
        return no_preview(str(error))
    return preview_response(mail.html)


@ops.post("/templates/<name>/test")
def send_test(name: str) -> ResponseReturnValue:
    kind, version, locale = _chosen(name)
    if version != kind.version:
        flash(gettext("No test was sent: only the current version can be."), "warn")
        return go_back(url_for(".template", name=kind.name, locale=locale))
    try:
        job = _queue_test(kind, locale, normalise(fields.text("to")), fields.text("once"))
    except (BadAddress, EmailError) as error:
        database.session.rollback()
        return _page(
            kind, version, locale, error.sentence if isinstance(error, BadAddress) else str(error)
        ), 422
    if job.duplicate:
        database.session.commit()
        flash(gettext("That test is already on its way to %(to)s.", to=display(job.to)), "ok")
    else:
        audit("test_send", job.id, f"{kind.name} v{kind.version} {locale} to {job.to}")
        report_queued(gettext("Queued a test to %(to)s: %(id)s.", id=job.id, **named(job)), job)
    # Its address is offered for the next test. The cookie holds the id, so an erasure clears it.
    session["last_test"] = {actor(): job.id}
    return go_back(url_for(".template", name=kind.name, locale=locale))


def _queue_test(kind: Kind, locale: str, to: str, once: str) -> JobView:
    # `once` is new each time the form is shown, so only a double click repeats the key.
    press = key_hash(f"{locale}:{to}:{once or secrets.token_hex(8)}")
    request = {
        "kind": kind.name,
        "to": to,
        "user_id": "staff",
        "trigger": TRIGGER,
        "dedupe_key": f"test:{kind.name}:{press}",
        "locale": locale,
        "variables": kind.sample_for(locale),
        "secrets": runtime().outbox.renderer.sample_secrets(kind.name),
    }
    return submit(parse_request(request), actor=actor())


def _chosen(name: str) -> tuple[Kind, int, str]:
    renderer = runtime().outbox.renderer
    if (kind := renderer.kinds.get(name)) is None:
        abort(404, gettext("There is no kind “%(kind)s”.", kind=name[:80]))
    if kind.fault:
        abort(
            404, gettext("The kind %(kind)s cannot be read: %(fault)s", kind=name, fault=kind.fault)
        )
    version = fields.number("version") or kind.version
    if not version:
        abort(
            404,
            gettext(
                "The kind %(kind)s has no templates, only rules for ready-made mail.", kind=name
            ),
        )
    if version not in kind.versions:
        abort(
            404,
            gettext(
                "The kind %(kind)s has no version %(version)s.", kind=name, version=str(version)
            ),
        )
    return kind, version, renderer.pick_locale(kind.name, version, fields.text("locale"))


def _page(kind: Kind, version: int, locale: str, problem: str | None = None) -> str:
    mail = fault = None
    try:
        mail = runtime().outbox.renderer.preview(
            kind.name, version, locale, kind.sample_for(locale)
        )
    except RenderError as error:
        fault = str(error)
    last = find_job(database.session.connection(), session.get("last_test", {}).get(actor(), ""))
    return render_template(
        "ops/template.html",
        kind=kind,
        version=version,
        locale=locale,
        mail=mail,
        fault=fault,
        problem=problem,
        last_to=last and last.recipient,
        sender=kind.sender or runtime().settings.mail_default_sender,
        once=secrets.token_hex(8),
    )
