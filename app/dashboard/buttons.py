"""What every button shares: it does what its page showed or refuses, and says which."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from flask import abort, flash
from flask_babel import gettext

from app.dispatch.runtime import database
from app.outbox.refusals import Refused


def fingerprint(*facts: object) -> str:
    return hashlib.sha256(repr([*map(str, facts)]).encode()).hexdigest()[:16]


@contextmanager
def or_refused(not_done: str) -> Iterator[None]:
    """After a refusal nothing is kept, and the next page says why."""
    try:
        yield
    except Refused as refusal:
        database.session.rollback()
        if refusal.code == "not_found":
            abort(404, refusal.message)
        tone = "warn" if refusal.code == "wrong_status" else "error"
        flash(f"{not_done} {gettext(refusal.message)}", tone)
