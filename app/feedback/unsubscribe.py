"""The unsubscribe page. GET only shows it, so a link scanner does no harm; POST acts."""

from flask import Blueprint, render_template, request
from flask_babel import force_locale
from sqlalchemy import Connection, select

from app import db
from app.addresses.normal_form import mask
from app.dispatch.runtime import database, runtime
from app.feedback.stops import stop_mail
from app.feedback.tokens import Subscriber, read_token
from app.languages import known_language
from app.outbox.events import NewEvent, append
from app.outbox.job_json import find_job
from app.outbox.models import Job
from app.outbox.suppressions import suppressed_scopes
from app.vocabulary import EventType, Scope, SuppressionReason
from app.web.languages import language

ACTOR = "recipient"

blueprint = Blueprint("unsubscribe", __name__)


@blueprint.route("/unsubscribe/<token>", methods=["GET", "POST"])
def page(token: str) -> tuple[str, int]:
    subscriber = read_token(runtime().settings.secret_keys, token)
    if subscriber is None:
        return _render("unknown"), 404
    with database.engine.begin() as conn:
        if request.method == "POST":
            unsubscribe(conn, subscriber)
        hashed = subscriber.address_hash
        is_done = (hashed, Scope.MARKETING) in suppressed_scopes(conn, [hashed])
        job = find_job(conn, subscriber.job_id)
    # Masked, because mail gets forwarded.
    address = mask(job.recipient) if job and job.recipient else None
    # No redirect after the POST: RFC 8058 forbids one.
    return _render("done" if is_done else "ask", subscriber.locale, address), 200


def unsubscribe(conn: Connection, subscriber: Subscriber) -> None:
    job = conn.execute(db.locking(conn, select(Job).where(Job.id == subscriber.job_id))).first()
    is_news = stop_mail(
        conn,
        SuppressionReason.UNSUBSCRIBED,
        hashed=subscriber.address_hash,
        address=job.recipient if job else None,
        actor=ACTOR,
        job_id=job.id if job else None,
    )
    if is_news and job:
        append(conn, [NewEvent(job.id, db.now(conn), EventType.UNSUBSCRIBED, ACTOR)])


def _render(state: str, mail_locale: str = "", address: str | None = None) -> str:
    """In the language of the mail, or else the browser's."""
    with force_locale(known_language(mail_locale) or language()):
        return render_template("feedback/unsubscribe.html", state=state, address=address)
