"""The endpoints that tell the app what became of its mail, and what each has been told."""

from datetime import datetime, timedelta
from typing import Any

from flask import abort, render_template, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import select

from app.base import db
from app.dashboard.access import Role, audit, may, ops, requires
from app.dashboard.buttons import commit_and_say, or_refused, require_as_shown
from app.dashboard.navigation import go_back, go_to
from app.dashboard.support.timeline import Entry
from app.hooks import attempts, backlog, endpoints, health, payloads, posting
from app.hooks.models import IS_OWED, Endpoint, Webhook
from app.outbox.job_json import from_iso
from app.outbox.models import Event, Job
from app.outbox.refusals import Refused
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web import fields
from app.web.languages import gettext, ngettext

SHOWN = 50


@ops.get("/webhooks")
def webhooks() -> ResponseReturnValue:
    return _list_page()


@ops.get("/webhooks/<endpoint_id>")
def webhook(endpoint_id: str) -> ResponseReturnValue:
    return _endpoint_page(_find(endpoint_id))


@ops.post("/webhooks/add")
@requires(Role.ADMIN)
def add_webhook() -> ResponseReturnValue:
    conn, vault = database.session.connection(), runtime().outbox.vault
    types = fields.texts("type", len(payloads.TYPES))
    if not types:
        return _list_page(problem=gettext("Choose at least one type of event.")), 422
    try:
        endpoint, secret = endpoints.add(conn, vault, fields.text("url"), types)
    except Refused as refusal:
        return _list_page(problem=refusal.message), 422
    audit("add_webhook", endpoint.name)
    database.session.commit()
    # Not through a redirect: a flash would carry the secret in a cookie.
    return _list_page(secret=secret, added=endpoint)


@ops.post("/webhooks/<endpoint_id>/rotate")
@requires(Role.ADMIN)
def rotate_webhook(endpoint_id: str) -> ResponseReturnValue:
    with or_refused(gettext("Nothing was changed.")):
        require_as_shown(endpoint := _find(endpoint_id, lock=True))
        secret = endpoints.rotate(database.session.connection(), runtime().outbox.vault, endpoint)
        audit("rotate_webhook", endpoint.name)
        database.session.commit()
        return _endpoint_page(_find(endpoint_id), secret=secret)
    return _back_to(endpoint_id)


@ops.post("/webhooks/<endpoint_id>/remove")
@requires(Role.ADMIN)
def remove_webhook(endpoint_id: str) -> ResponseReturnValue:
    endpoints.remove(database.session.connection(), endpoint := _find(endpoint_id, lock=True))
    audit("remove_webhook", endpoint.name)
    commit_and_say(gettext("Removed the endpoint at %(origin)s.", origin=endpoint.origin))
    return go_to(url_for(".webhooks"))


@ops.post("/webhooks/<endpoint_id>/test")
def test_webhook(endpoint_id: str) -> ResponseReturnValue:
    endpoint, now = _find(endpoint_id), db.now(database.session.connection())
    audit("test_webhook", endpoint.name)
    database.session.commit()
    target = endpoints.target_of(runtime().outbox.vault, endpoint, now)
    attempt = posting.send_test(target, runtime().settings)
    if attempts.succeeded(attempt):
        backlog.record_success(database.session.connection(), _find(endpoint_id, lock=True))
        verdict, tone = gettext("The endpoint accepted the test event."), "ok"
    else:
        verdict, tone = gettext("The test event failed."), "error"
    commit_and_say(f"{verdict} {_words(attempt)}", tone)
    return _back_to(endpoint_id)


@ops.post("/webhooks/<endpoint_id>/replay")
def replay_webhooks(endpoint_id: str) -> ResponseReturnValue:
    endpoint = _find(endpoint_id, lock=True)
    count = backlog.replay(database.session.connection(), endpoint, fields.text("event"), _since())
    audit("replay_webhooks", endpoint.name, f"events: {count:,}")
    done = ngettext("%(num)d event is due to be sent.", "%(num)d events are due to be sent.", count)
    commit_and_say(done, "ok" if count else "warn")
    return _back_to(endpoint_id)


def _find(endpoint_id: str, *, lock: bool = False) -> Endpoint:
    try:
        return endpoints.find(database.session.connection(), endpoint_id, lock=lock)
    except Refused as refusal:
        abort(404, refusal.message)


def _back_to(endpoint_id: str) -> ResponseReturnValue:
    return go_back(url_for(".webhook", endpoint_id=endpoint_id))


def _since() -> datetime | None:
    try:
        return from_iso(typed) if (typed := fields.text("since")) else None
    except ValueError:
        abort(400, gettext("“since” must be a time, such as 2027-01-31T09:00."))


def _words(attempt: attempts.Attempt) -> str:
    return gettext(attempts.sentence_for(attempt), **attempt)


def _summary(endpoint: Endpoint) -> dict[str, Any]:
    conn, vault = database.session.connection(), runtime().outbox.vault
    return vars(health.health_of(conn, endpoint)) | {
        "url": endpoints.shown_url(vault, endpoint) if may(Role.ADMIN) else endpoint.origin,
        "backlog": health.backlog_of(conn, endpoint),
        "failure": endpoint.last_failure and _words(endpoint.last_failure),
    }


def _list_page(**shown: object) -> str:
    listed = [*map(_summary, endpoints.all_endpoints(database.session.connection()))]
    return render_template("ops/webhooks/list.html", listed=listed, types=payloads.TYPES, **shown)


def _endpoint_page(endpoint: Endpoint, **shown: object) -> str:
    conn, since, before = database.session.connection(), _since(), fields.number("before")
    query = (
        select(Webhook, Event.type, Event.at, Event.job_id, Job.recipient)
        .join_from(Webhook, Event)
        .join(Job)
        .where(Webhook.endpoint_id == endpoint.id)
    )
    if only_owed := bool(fields.text("owed")):
        query = query.where(IS_OWED)
    if before is not None:
        query = query.where(Webhook.event_id < before)
    rows = conn.execute(query.order_by(Webhook.event_id.desc()).limit(SHOWN + 1)).all()
    return render_template(
        "ops/webhooks/endpoint.html",
        **_summary(endpoint),
        rows=rows[:SHOWN],
        has_more=len(rows) > SHOWN,
        only_owed=only_owed,
        since=since,
        usual_since=endpoint.failing_since or db.now(conn) - timedelta(hours=1),
        count_since=since and backlog.count_since(conn, endpoint, since),
        **shown,
    )


def _of_timeline(steps: list[list[Entry]]) -> object:
    events = [entry.event for entries in steps for entry in entries]
    return health.webhooks_of(database.session.connection(), events)


def _of_alert(name: str) -> Endpoint | None:
    """An alert names an endpoint only by its id, because alerts also leave the dashboard."""
    sort, _, id = name.partition(":")
    return database.session.get(Endpoint, id) if sort.startswith("webhook_") else None


# Templates know this as `hooks`.
FOR_TEMPLATES = {
    "of_alert": _of_alert,
    "names": payloads.NAMES,
    "of_timeline": _of_timeline,
    "public_id": payloads.public_id,
    "succeeded": attempts.succeeded,
    "time": from_iso,
    "words": _words,
}
