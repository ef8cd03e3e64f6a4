"""The suppression list: search, add and lift."""

from contextlib import suppress as ignoring

from flask import flash, render_template, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import ColumnElement, func, select

from app.addresses.normal_form import BadAddress, address_hash, display, normalise
from app.dashboard.access import actor, audit, ops
from app.dashboard.navigation import go_back
from app.dashboard.wording import PROVIDER_KEEPS_A_LIST, SCOPES
from app.db import locking
from app.dispatch.runtime import database
from app.outbox.models import Suppression
from app.outbox.suppressions import lift, suppress
from app.paging import cut, newest_first
from app.vocabulary import Scope, SuppressionReason
from app.web import fields

PAGE = 50
LONGEST_NOTE = 200


@ops.get("/suppressions")
def suppressions() -> ResponseReturnValue:
    return _page()


@ops.post("/suppressions/add")
def add_suppression() -> ResponseReturnValue:
    try:
        address = normalise(fields.text("address"))
    except BadAddress as error:
        return _page({"address": str(error)}), 422
    scope, note = fields.choice("scope", Scope) or Scope.ALL, fields.text("note")
    if len(note) > LONGEST_NOTE:
        return _page({"note": f"The note is longer than {LONGEST_NOTE} characters."}), 422
    conn, manual = database.session.connection(), SuppressionReason.MANUAL
    if suppress(conn, address, manual, actor=actor(), scope=scope, detail=note or None):
        audit("suppress", address, ": ".join(filter(None, [SCOPES[scope].label, note])))
        database.session.commit()
        flash(f"Suppressed {display(address)}. {SCOPES[scope].sentence}", "ok")
    else:
        flash(f"{display(address)} was already suppressed, and keeps its first reason.", "warn")
    return go_back(url_for(".suppressions"))


@ops.post("/suppressions/lift")
def lift_suppression() -> ResponseReturnValue:
    """Takes `address`, or `address_hash` for an erased person. Without `scope`, lifts both."""
    try:
        hashed = fields.text("address_hash") or address_hash(fields.text("address"))
    except BadAddress as error:
        flash(f"Nothing was lifted. {error}", "error")
        return go_back(url_for(".suppressions"))
    conn, scope = database.session.connection(), fields.choice("scope", Scope)
    held = conn.execute(locking(conn, select(Suppression).filter_by(address_hash=hashed))).all()
    lifted = [row for row in held if scope in (None, row.scope)]
    for row in lifted:
        lift(conn, hashed, row.scope)
        was = f"{SCOPES[row.scope].label}; was {row.reason}"
        audit("lift_suppression", row.address or hashed, was)
    database.session.commit()
    if not lifted:
        flash("That suppression had already been lifted.", "warn")
    else:
        name = display(lifted[0].address or "an erased address")
        still = " It still has another suppression." if len(held) > len(lifted) else ""
        done = f"Lifted the suppression of {name}.{still} {PROVIDER_KEEPS_A_LIST}"
        flash(done, "warn" if still else "ok")
    return go_back(url_for(".suppressions"))


def _page(problems: dict[str, str] | None = None) -> str:
    conn, wanted = database.session.connection(), _wanted()
    key = Suppression.address_hash.concat(Suppression.scope)
    query = newest_first(select(Suppression), Suppression.created_at, key, fields.cursor())
    found = conn.execute(query.where(*wanted).limit(PAGE + 1)).all()
    rows, more = cut(found, PAGE, lambda row: (row.created_at, row.address_hash + row.scope))
    return render_template(
        "ops/suppressions.html",
        rows=rows,
        total=conn.scalar(select(func.count(Suppression.scope)).where(*wanted)),
        is_filtered=bool(wanted),
        more=more,
        problems=problems or {},
        longest_note=LONGEST_NOTE,
    )


def _wanted() -> list[ColumnElement[bool]]:
    wanted = []
    if typed := fields.text("q"):
        matches = Suppression.address.contains(typed.lower(), autoescape=True)
        # A whole address is also found however it was pasted, and after an erasure.
        with ignoring(BadAddress):
            matches |= Suppression.address_hash == address_hash(typed)
        wanted.append(matches)
    if reason := fields.choice("reason", SuppressionReason):
        wanted.append(Suppression.reason == reason)
    return wanted
