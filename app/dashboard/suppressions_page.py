"""The suppression list: search, add and lift."""

from contextlib import suppress as ignoring

from flask import flash, make_response, render_template, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import ColumnElement, func, select

from app.addresses.normal_form import BadAddress, address_hash, ascii_labels, display, normalise
from app.base import db
from app.base.paging import cut, newest_first
from app.base.vocabulary import Scope, SuppressionReason
from app.dashboard.access import actor, ops
from app.dashboard.buttons import commit_and_say, or_refused, require_as_shown, to_first_page
from app.dashboard.navigation import go_back
from app.dashboard.wording import PROVIDER_KEEPS_A_LIST, what_is_stopped
from app.dispatch import actions
from app.outbox.models import Suppression
from app.outbox.refusals import Refused
from app.outbox.suppressions import lock_those_of
from app.runtime.database import database
from app.web import fields
from app.web.languages import gettext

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
        return make_response(_page({"address": error.sentence}), 422)
    scope, note = fields.choice("scope", Scope) or Scope.ALL, fields.text("note")
    if len(note) > LONGEST_NOTE:
        problem = gettext("The note is longer than %(most)d characters.", most=LONGEST_NOTE)
        return make_response(_page({"note": problem}), 422)
    is_new = actions.suppress(address, scope, note, actor=actor())
    stopped = what_is_stopped(lock_those_of(database.session.connection(), address_hash(address)))
    if is_new:
        commit_and_say(gettext("Suppressed %(to)s.", to=display(address)) + " " + stopped)
    else:
        kept = gettext("%(to)s was already suppressed, and keeps its first reason.")
        flash(kept % {"to": display(address)} + " " + stopped, "warn")
    return go_back(url_for(".suppressions"))


@ops.post("/suppressions/lift")
def lift_suppression() -> ResponseReturnValue:
    """Takes `address`, or `address_hash` for an erased person. Without `scope`, lifts both."""
    with or_refused(gettext("Nothing was lifted.")):
        try:
            hashed = fields.text("address_hash") or address_hash(fields.text("address"))
        except BadAddress as error:
            raise Refused("bad_address", error.sentence) from None
        conn, scope = database.session.connection(), fields.choice("scope", Scope)
        held = lock_those_of(conn, hashed)
        lifted = [row for row in held if scope in (None, row.scope)]
        if not lifted:
            raise Refused("changed", gettext("That suppression had already been lifted."))
        for row in lifted:
            require_as_shown(row)
        actions.lift(lifted, actor=actor())
        words = [gettext("Lifted the suppression of an erased address.")]
        if address := lifted[0].address:
            words = [gettext("Lifted the suppression of %(to)s.", to=display(address))]
        if others := [row for row in held if row not in lifted]:
            words += [gettext("It still has another suppression."), what_is_stopped(others)]
        words.append(gettext(PROVIDER_KEEPS_A_LIST))
        commit_and_say(" ".join(words), "warn" if others else "ok")
    return go_back(url_for(".suppressions"))


def _page(problems: dict[str, str] | None = None) -> ResponseReturnValue:
    conn, wanted = database.session.connection(), _wanted()
    key = Suppression.address_hash.concat(Suppression.scope)
    query = newest_first(select(Suppression), Suppression.created_at, key, fields.cursor())
    found = db.fetch(conn, query.where(*wanted).limit(PAGE + 1))
    if fields.cursor() and not found:
        return to_first_page()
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
        matches = Suppression.address.contains(ascii_labels(typed), autoescape=True)
        # A whole address is also found however it was pasted, and after an erasure.
        with ignoring(BadAddress):
            matches |= Suppression.address_hash == address_hash(typed)
        wanted.append(matches)
    if reason := fields.choice("reason", SuppressionReason):
        wanted.append(Suppression.reason == reason)
    return wanted
