"""An invalid request makes no job, but support must still find it under its address."""

from collections.abc import Iterable
from contextlib import suppress

import structlog

from app.addresses.normal_form import BadAddress, mask, normalise
from app.dispatch.runtime import database, runtime
from app.outbox.email_request import EmailError, InvalidEmail
from app.outbox.recipients import record_skipped
from app.vocabulary import SkipReason

log = structlog.get_logger()


def record_refusals(refusals: Iterable[tuple[object, EmailError]]) -> None:
    """Commits. Each is the fields as they came, and why they were refused."""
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
