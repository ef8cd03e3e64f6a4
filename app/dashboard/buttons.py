"""What every button shares: it does what its page showed or refuses, and says which.

A form names the record that it shows (`ui.action_form(shown=job)`, or `ui.seen(job)`). Its view
locks that record and calls `require_as_shown`, inside `or_refused`.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlencode

from flask import abort, flash, redirect, request
from werkzeug import Response

from app.accounts.support import Account
from app.dashboard.staff import Staff
from app.dispatch.models import Pause
from app.hooks.models import Endpoint
from app.outbox.models import Job, Suppression
from app.outbox.refusals import Refused
from app.outbox.states import STATES
from app.runtime.database import database
from app.web.languages import gettext

# For each sort of record, the facts that a person decides by.
_DECIDING_FACTS: dict[type, tuple[str, ...]] = {
    Job: ("reason", "maybe_sent", "delivery"),
    Suppression: ("reason", "created_at"),
    Pause: ("created_at",),
    Account: ("verified_at",),
    Staff: ("role",),
    Endpoint: ("rotated_at",),
}


def fingerprint(*facts: object) -> str:
    return hashlib.sha256(repr([*map(str, facts)]).encode()).hexdigest()[:16]


def as_shown(record: object) -> str:
    return fingerprint(*(getattr(record, fact) for fact in _DECIDING_FACTS[type(record)]))


def require_as_shown(record: object) -> None:
    """A script may name a job's status instead, or nothing: no page showed it anything."""
    status = record.status if isinstance(record, Job) else None
    if request.form.get("seen_as") not in (None, status, as_shown(record)):
        now = gettext(STATES[status].sentence) if status else ""
        changed = gettext("It has changed since your page showed it, so look again.")
        raise Refused("changed", f"{changed} {now}".strip())


@contextmanager
def or_refused(not_done: str) -> Iterator[None]:
    """After a refusal nothing is kept, and the next page says why."""
    try:
        yield
    except Refused as refusal:
        database.session.rollback()
        if refusal.code == "not_found":
            abort(404, refusal.message)
        tone = "warn" if refusal.code in ("changed", "wrong_status") else "error"
        flash(f"{not_done} {gettext(refusal.message)}", tone)


def commit_and_say(done: str, tone: str = "ok") -> None:
    database.session.commit()
    flash(done, tone)


def to_first_page() -> Response:
    """For a later page of a list that an action has emptied."""
    query = urlencode([pair for pair in request.args.items() if pair[0] != "cursor"])
    return redirect(f"{request.script_root}{request.path}?{query}".removesuffix("?"))
