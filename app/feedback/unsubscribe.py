"""The unsubscribe page. GET only shows it, so a link scanner does no harm; POST acts."""

import re

from flask import Blueprint, render_template, request
from flask_babel import force_locale
from sqlalchemy import Connection, delete, select

from app.addresses.normal_form import mask
from app.base import db
from app.base.languages import known_language
from app.base.vocabulary import EventType, Scope, SuppressionReason
from app.feedback.tokens import Subscriber, read_token
from app.outbox.events import NewEvent, append
from app.outbox.job_json import find_job
from app.outbox.models import Job, Suppression
from app.outbox.suppressions import suppress
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web.languages import language

ACTOR = "recipient"

blueprint = Blueprint("unsubscribe", __name__)


# A mail client may add punctuation to a link, a slash included.
@blueprint.route("/unsubscribe/<token>", methods=["GET", "POST"], strict_slashes=False)
def page(token: str) -> tuple[str, int]:
    subscriber = read_token(runtime().settings.secret_keys, re.sub(r"[^\w-]+$", "", token))
    if subscriber is None:
        return _render("unknown"), 404
    marketing = {"address_hash": subscriber.address_hash, "scope": Scope.MARKETING}
    undoes = request.method == "POST" and "undo" in request.form
    with database.engine.begin() as conn:
        if undoes:
            resubscribe(conn, subscriber)
        elif request.method == "POST":
            unsubscribe(conn, subscriber)
        reason = conn.scalar(select(Suppression.reason).filter_by(**marketing))
        job = find_job(conn, subscriber.job_id)
    # No redirect after the POST: RFC 8058 forbids one.
    return _render(
        "done" if reason else "undone" if undoes else "ask",
        subscriber.locale,
        # Masked, because mail gets forwarded.
        address=mask(job.recipient) if job and job.recipient else None,
        may_undo=reason is SuppressionReason.UNSUBSCRIBED,
    ), 200


def resubscribe(conn: Connection, subscriber: Subscriber) -> None:
    """Takes back only an unsubscribe: what a complaint or the staff stopped stays stopped."""
    job = conn.execute(db.locking(conn, select(Job).where(Job.id == subscriber.job_id))).first()
    theirs = delete(Suppression).filter_by(
        address_hash=subscriber.address_hash,
        scope=Scope.MARKETING,
        reason=SuppressionReason.UNSUBSCRIBED,
    )
    if conn.execute(theirs).rowcount and job:
        append(conn, [NewEvent(job.id, db.now(conn), EventType.RESUBSCRIBED, ACTOR)])


def unsubscribe(conn: Connection, subscriber: Subscriber) -> None:
    job = conn.execute(db.locking(conn, select(Job).where(Job.id == subscriber.job_id))).first()
    is_news = suppress(
        conn,
        job.recipient if job else "",
        SuppressionReason.UNSUBSCRIBED,
        hashed=subscriber.address_hash,
        actor=ACTOR,
        source_job_id=job.id if job else None,
    )
    if is_news and job:
        append(conn, [NewEvent(job.id, db.now(conn), EventType.UNSUBSCRIBED, ACTOR)])


def _render(state: str, mail_locale: str = "", **context: object) -> str:
    """In the language of the mail, or else the browser's."""
    with force_locale(known_language(mail_locale) or language()):
        return render_template("feedback/unsubscribe.html", state=state, **context)
