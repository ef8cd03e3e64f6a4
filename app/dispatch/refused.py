"""A refused request makes no job, but support must still find it under its addresses.

Its caller will most likely roll back, so the record gets a transaction of its own. That waits for
the caller's to end: on SQLite the two would block each other.
"""

from contextlib import suppress

import structlog
from flask_sqlalchemy.session import Session
from sqlalchemy import event
from sqlalchemy.orm import SessionTransaction

from app.addresses.normal_form import BadAddress, mask, normalise
from app.base.engines import DATABASE_AWAY, cause_of
from app.base.vocabulary import ListedAs, SkipReason
from app.intake.email_request import MOST_MIME_RECIPIENTS, EmailError, EmailRequest, KeyConflict
from app.intake.naming import READY_MADE_KIND
from app.mime.headers import Unreadable, addresses_in, head_of
from app.outbox.recipients import Skipped, record_all_skipped
from app.providers.replies.scrubbing import scrub
from app.runtime.database import database
from app.runtime.installation import runtime

_REFUSED = "acuse.refused"
_LONGEST_CAUSE = 300
_LONGEST_ADDRESS = 254

log = structlog.get_logger()


def record_after_transaction(item: object, error: EmailError) -> None:
    """`item` is the request's fields as they came, in whatever shape."""
    fields = dict(item) if isinstance(item, EmailRequest) else item
    if not isinstance(fields, dict):
        return
    kind = fields.get("kind") or READY_MADE_KIND
    if not (isinstance(kind, str) and kind in runtime().outbox.renderer.kinds):
        kind = "unknown_kind"
    reason, job_id = SkipReason.INVALID, ""
    if isinstance(error, KeyConflict):
        reason, job_id = SkipReason.KEY_CONFLICT, error.job_id
    trigger = fields.get("trigger")
    trigger = scrub(trigger)[:_LONGEST_CAUSE] if isinstance(trigger, str) else None
    cause = scrub(error.message)[:_LONGEST_CAUSE]
    field = error.field and scrub(error.field)
    session = database.session()
    for address in _addresses(fields):
        log.warning("refused", to=mask(address), kind=kind, code=error.code, field=error.field)
        skipped = Skipped(address, kind, reason, job_id, trigger, cause, error.code, field)
        session.info.setdefault(_REFUSED, []).append(skipped)
    if not session.in_transaction():
        session.begin()


def _addresses(fields: dict[str, object]) -> set[str]:
    typed: list[object] = []
    for how in ListedAs:
        given = fields.get(how)
        typed += given[:MOST_MIME_RECIPIENTS] if isinstance(given, list | tuple) else [given]
    if not any(typed) and isinstance(mime := fields.get("mime"), bytes):
        with suppress(Unreadable):
            head = head_of(mime)
            typed = [found for how in ListedAs for found in addresses_in(head, how)]
    addresses = set()
    for text in [text for text in typed if isinstance(text, str)][:MOST_MIME_RECIPIENTS]:
        try:
            addresses.add(normalise(text))
        except BadAddress:
            # As typed: whoever looks for ana@gmail.com is offered what became of ana@gmail,com.
            slip = text.rpartition("<")[2].strip("> ").lower()
            if "@" in slip and slip.isprintable() and len(slip) <= _LONGEST_ADDRESS:
                addresses.add(slip)
    return addresses


@event.listens_for(Session, "after_transaction_end")
def _record(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is None and (refused := session.info.pop(_REFUSED, None)):
        try:
            with session.get_bind().engine.begin() as conn:
                record_all_skipped(conn, refused)
        except DATABASE_AWAY as error:
            log.warning("refusal_not_recorded", error=cause_of(error))
