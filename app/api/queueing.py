"""Queues one email, or a batch, and commits."""

import json
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

import structlog

from app.addresses.normal_form import BadAddress, mask, normalise
from app.api.errors import DATABASE_NOT_READY, ApiError, as_api_error
from app.dispatch.enqueue import submit
from app.dispatch.runtime import database, runtime
from app.outbox.email_request import (
    EmailError,
    EmailRequest,
    InvalidEmail,
    KeyConflict,
    parse_request,
)
from app.outbox.job_json import JobView
from app.outbox.recipients import record_skipped, remember_recipients
from app.vocabulary import SkipReason

# Emails in one transaction, which on SQLite keeps every other writer waiting.
SLICE = 50
# A waiting SQLite writer has no place in a line: it only looks again, about this often.
_SQLITE_TURN = 0.025

Result = JobView | ApiError

log = structlog.get_logger()


def queue_email(email: EmailRequest, *, actor: str) -> JobView:
    try:
        job = submit(email, actor=actor)
    except KeyConflict:
        database.session.commit()  # The conflict has been counted.
        raise
    database.session.commit()
    return job


def queue_batch(items: Sequence[object], *, actor: str) -> list[Result]:
    """A result for each item, in order."""
    results: list[Result] = []
    for start in range(0, len(items), SLICE):
        if results and database.engine.dialect.name == "sqlite":
            time.sleep(_SQLITE_TURN)
        try:
            results += _queue_slice(items[start : start + SLICE], actor)
        except DATABASE_NOT_READY as error:
            if not results:
                raise
            # The earlier slices are committed, and the caller must learn their jobs.
            return results + [as_api_error(error)] * (len(items) - start)
    return results


def _queue_slice(items: Sequence[object], actor: str) -> list[Result]:
    jobs: dict[int, JobView] = {}
    errors: dict[int, EmailError] = {}
    emails: dict[int, EmailRequest] = {}
    for place, item in enumerate(items):
        try:
            emails[place] = parse_request(item)
        except EmailError as error:
            errors[place] = error

    # A new address and a dedupe key are both locked until the commit. So that two batches never
    # wait for each other, the addresses are committed first, and the keys taken in one order.
    remember_recipients(database.session.connection(), [email.to for email in emails.values()])
    database.session.commit()
    for place in sorted(emails, key=lambda place: _key_order(emails[place])):
        try:
            jobs[place] = submit(emails[place], actor=actor)
        except EmailError as error:
            errors[place] = error
    database.session.commit()
    record_refusals((items[place], error) for place, error in errors.items())
    return [jobs.get(place) or as_api_error(errors[place]) for place in range(len(items))]


def _key_order(email: EmailRequest) -> tuple[str, str]:
    """Equal for two emails exactly when their keys are, also where the key is yet to be derived."""
    renderer = runtime().outbox.renderer
    kind = renderer.kinds.get(email.kind)
    if email.dedupe_key or kind is None:
        return email.dedupe_key or "", ""
    locale = renderer.pick_locale(kind.name, kind.version, email.locale)
    content = [email.to, kind.name, locale, email.variables, email.secrets, str(email.send_at)]
    return "", json.dumps(content, sort_keys=True)


def record_refusals(refusals: Iterable[tuple[object, EmailError]]) -> None:
    """So that support finds them by address. Each is the fields as they came, and the error."""
    rows = []
    for fields, error in refusals:
        if isinstance(error, InvalidEmail) and (found := _address_and_kind(fields)):
            log.warning(
                "refused", to=mask(found[0]), kind=found[1], code=error.code, field=error.field
            )
            rows.append(found)
    # In one order, so that two batches never wait for each other.
    for address, kind in sorted(rows):
        conn = database.session.connection()
        record_skipped(conn, address, kind, SkipReason.INVALID, trigger=None)
    database.session.commit()


def _address_and_kind(fields: object) -> tuple[str, str] | None:
    if isinstance(fields, dict) and isinstance(to := fields.get("to"), str):
        kind = str(fields.get("kind"))
        is_known = kind in runtime().outbox.renderer.kinds
        with suppress(BadAddress):
            return normalise(to), kind if is_known else "unknown_kind"
    return None
