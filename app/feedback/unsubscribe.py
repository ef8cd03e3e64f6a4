"""The unsubscribe page. GET only shows it, so a link scanner does no harm; POST acts."""

import re

from flask import Blueprint, render_template, request
from flask_babel import force_locale
from sqlalchemy import ColumnElement, Connection, delete, select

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
_PAGE = "feedback/unsubscribe.html"
_BY_THEMSELVES = SuppressionReason.UNSUBSCRIBED

blueprint = Blueprint("unsubscribe", __name__)


# A mail client may add punctuation to a link, a slash included.
@blueprint.route("/unsubscribe/<token>", methods=["GET", "POST"], strict_slashes=False)
def page(token: str) -> tuple[str, int]:
    subscriber = read_token(runtime().settings.secret_keys, re.sub(r"[^\w-]+$", "", token))
    if subscriber is None:
        return render_template(_PAGE, state="unknown"), 404
    undoes = request.method == "POST" and "undo" in request.form
    with database.engine.begin() as conn:
        if request.method == "POST":
            _change(conn, subscriber, undoes=undoes)
        reason = conn.scalar(select(Suppression.reason).where(_stops_marketing_to(subscriber)))
        job = find_job(conn, subscriber.job_id)
    # No redirect after the POST: RFC 8058 forbids one.
    with force_locale(known_language(subscriber.locale) or language()):
        return render_template(
            _PAGE,
            state="done" if reason else "undone" if undoes else "ask",
            # Masked, because mail gets forwarded.
            address=mask(job.recipient) if job and job.recipient else None,
            may_undo=reason is _BY_THEMSELVES,
        ), 200


def _stops_marketing_to(subscriber: Subscriber) -> ColumnElement[bool]:
    is_theirs = Suppression.address_hash == subscriber.address_hash
    return is_theirs & (Suppression.scope == Scope.MARKETING)


def _change(conn: Connection, subscriber: Subscriber, *, undoes: bool) -> None:
    job = conn.execute(db.locking(conn, select(Job).where(Job.id == subscriber.job_id))).first()
    if undoes:
        # What a complaint or the staff stopped stays stopped.
        theirs = delete(Suppression).where(_stops_marketing_to(subscriber))
        is_news = bool(conn.execute(theirs.filter_by(reason=_BY_THEMSELVES)).rowcount)
    else:
        address, job_id = (job.recipient, job.id) if job else ("", None)
        hashed = subscriber.address_hash
        is_news = suppress(
            conn, address, _BY_THEMSELVES, hashed=hashed, actor=ACTOR, source_job_id=job_id
        )
    if is_news and job:
        what = EventType.RESUBSCRIBED if undoes else EventType.UNSUBSCRIBED
        append(conn, [NewEvent(job.id, db.now(conn), what, ACTOR)])
