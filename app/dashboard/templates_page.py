"""Each kind with its previews and a test send, and the mail that has no kind yet."""

import secrets

from flask import abort, flash, render_template, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import NotFound

from app.addresses.normal_form import BadAddress, display, normalise
from app.base.languages import N_
from app.content.kinds import Kind
from app.content.rendering import Rendered, RenderError
from app.dashboard.access import actor, audit, ops
from app.dashboard.job_actions import named, report_queued
from app.dashboard.navigation import go_back
from app.dashboard.preview import no_preview, preview_response
from app.dispatch.enqueue import submit
from app.intake import unnamed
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


@ops.get("/unnamed")
def unnamed_mail() -> ResponseReturnValue:
    shapes = unnamed.shapes(database.session.connection(), runtime().outbox.renderer)
    return render_template("ops/unnamed.html", shapes=shapes, most=unnamed.MOST_LOOKED_AT)


@ops.get("/templates/<name>")
def template(name: str) -> ResponseReturnValue:
    return _page(*_chosen(name))


@ops.get("/templates/<name>/preview")
def template_preview(name: str) -> ResponseReturnValue:
    mail = _sample(*_chosen(name))
    return no_preview(mail) if isinstance(mail, str) else preview_response(mail.html)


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
        problem = error.sentence if isinstance(error, BadAddress) else str(error)
        return _page(kind, version, locale, problem), 422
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
    kind = renderer.kinds.get(name)
    if kind is None:
        abort(404, gettext("There is no kind “%(kind)s”.", kind=name[:80]))
    version = fields.number("version") or kind.version
    if kind.fault:
        why = N_("The kind %(kind)s cannot be read: %(fault)s")
    elif not version:
        why = N_("The kind %(kind)s has no templates, only rules for ready-made mail.")
    elif version not in kind.versions:
        why = N_("The kind %(kind)s has no version %(version)s.")
    else:
        return kind, version, renderer.pick_locale(kind.name, version, fields.text("locale"))
    raise NotFound(gettext(why, kind=name, fault=kind.fault, version=str(version)))


def _sample(kind: Kind, version: int, locale: str) -> Rendered | str:
    """The mail with its sample values, or why there is none."""
    renderer = runtime().outbox.renderer
    try:
        return renderer.preview(kind.name, version, locale, kind.sample_for(locale))
    except RenderError as error:
        return str(error)


def _page(kind: Kind, version: int, locale: str, problem: str | None = None) -> str:
    mail = _sample(kind, version, locale)
    last = find_job(database.session.connection(), session.get("last_test", {}).get(actor(), ""))
    return render_template(
        "ops/template.html",
        kind=kind,
        version=version,
        locale=locale,
        mail=None if isinstance(mail, str) else mail,
        fault=mail if isinstance(mail, str) else None,
        problem=problem,
        last_to=last and last.recipient,
        sender=kind.sender or runtime().settings.mail_default_sender,
        once=secrets.token_hex(8),
    )
