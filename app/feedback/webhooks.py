"""POST /webhooks/<provider>: authenticate, store, commit, and only then answer 200."""

import hashlib
from collections.abc import Sequence

import structlog
from flask import Blueprint, Response, jsonify, request
from sqlalchemy import Connection
from werkzeug.exceptions import (
    Forbidden,
    HTTPException,
    NotFound,
    RequestEntityTooLarge,
    ServiceUnavailable,
)

from app.base import db
from app.base.engines import DATABASE_AWAY
from app.base.settings import ProviderSettings
from app.feedback.models import UsedSignature
from app.feedback.recording import record
from app.feedback.subscriptions import remember_confirmation
from app.providers.authentication import UnusableSecret
from app.providers.registry import PROVIDERS
from app.providers.reports import Posted, Report
from app.runtime.database import database
from app.runtime.installation import runtime

# SendGrid's batches reach 768 KB, and Postmark can attach the bounced mail.
LARGEST_BODY = 2 * 1024 * 1024

blueprint = Blueprint("webhooks", __name__)
log = structlog.get_logger()


@blueprint.post("/webhooks/<name>")
def receive(name: str) -> Response:
    request.max_content_length = LARGEST_BODY
    provider = _authenticated(name)
    posted = PROVIDERS[name].read(request.get_data())
    try:
        with database.engine.connect() as conn:
            recorded = _store(conn, provider, posted)
    except DATABASE_AWAY:
        raise ServiceUnavailable("The database is out of reach. Send this again.") from None
    log.info("feedback", provider=name, events=len(posted.reports), recorded=recorded)
    return jsonify(recorded=recorded)


def _authenticated(name: str) -> ProviderSettings:
    """The primary and the fallback may be two accounts with one company."""
    refusal: HTTPException = NotFound("No webhook is set up for this provider.")
    for provider in runtime().settings.providers:
        if provider.name == name and name in PROVIDERS and provider.webhook_secret:
            try:
                PROVIDERS[name].authenticate(request, provider.webhook_secret)
            except UnusableSecret as error:
                refusal = ServiceUnavailable(f"{provider.prefix}WEBHOOK_SECRET {error}")
            except HTTPException as error:
                refusal = error
            else:
                return provider
    raise refusal


def _store(conn: Connection, provider: ProviderSettings, posted: Posted) -> int:
    if posted.loose_signature:
        if not _vouches_for(conn, posted.loose_signature, posted.reports):
            raise Forbidden("This signature has been used for another event.")
        conn.commit()
    if posted.subscription:
        remember_confirmation(conn, posted.subscription)
        conn.commit()
        log.warning("sns_subscription_waits_for_an_admin", topic=posted.subscription.topic)
    recorded = 0
    # A transaction each: holding a batch's jobs would stall the workers, or deadlock with them.
    for report in posted.reports:
        recorded += record(conn, runtime().outbox.vault, provider, report)
        conn.commit()
    return recorded


def _vouches_for(conn: Connection, signature: str, reports: Sequence[Report]) -> bool:
    """Ties a signature that does not cover its body to the first events that it came with."""
    content = hashlib.sha256(ascii(reports).encode()).hexdigest()
    first_content = conn.scalar(
        db.upsert(conn, UsedSignature)
        .values(
            signature_hash=hashlib.sha256(signature.encode()).hexdigest(),
            content_hash=content,
            received_at=db.now(conn),
        )
        # Changes nothing, but makes RETURNING give the row that was there.
        .on_conflict_do_update(
            index_elements=["signature_hash"], set_={"content_hash": UsedSignature.content_hash}
        )
        .returning(UsedSignature.content_hash)
    )
    return first_content == content


@blueprint.errorhandler(HTTPException)
def refuse(error: HTTPException) -> Response:
    message = error.description
    if isinstance(error, RequestEntityTooLarge):
        message = f"The body is larger than {LARGEST_BODY} bytes."
    log.warning("webhook_refused", path=request.path[:80], status=error.code, cause=message)
    response = jsonify(error={"code": error.name.lower().replace(" ", "_"), "message": message})
    response.status_code = error.code or 500
    response.headers.extend(h for h in error.get_headers() if h[0] != "Content-Type")
    return response
