"""Downloads of a list of jobs and of one person's data, and that person's erasure."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from flask import Response, flash, url_for
from flask.typing import ResponseReturnValue

from app.dashboard.access import Role, actor, audit, ops, requires
from app.dashboard.navigation import go_to
from app.dashboard.review.routes import read_selection
from app.dashboard.support import listing
from app.dashboard.support.filters import NAMES, read_filters
from app.dashboard.support.matching import match
from app.outbox.models import IS_FAILED
from app.outbox.refusals import Refused
from app.retention import exports
from app.retention.erasure import STILL_STAFF, erase
from app.runtime.database import database
from app.web import fields
from app.web.languages import gettext


@ops.post("/jobs/export")
def export_jobs() -> ResponseReturnValue:
    conn, filters = database.session.connection(), read_filters()
    found = match(conn, filters.text, filters.way) if filters.text else None
    return _jobs_file("jobs", listing.conditions_of(conn, filters, found))


@ops.post("/review/export")
def export_review() -> ResponseReturnValue:
    return _jobs_file("review", [IS_FAILED, *read_selection().conditions()])


@ops.post("/address/export")
@requires(Role.ADMIN)
def export_person() -> ResponseReturnValue:
    address = fields.address()
    held = exports.person_json(database.session.connection(), address)
    audit("export_person", address)
    database.session.commit()
    return _download("person.json", "application/json", [held])


@ops.post("/address/erase")
@requires(Role.ADMIN)
def erase_person() -> ResponseReturnValue:
    try:
        done = erase(database.session.connection(), fields.address(), actor=actor())
    except Refused as refusal:
        database.session.rollback()
        flash(gettext(refusal.message), "warn")
        return go_to(url_for(".search"))
    database.session.commit()
    if counts := "; ".join(f"{gettext(what)}: {count}" for what, count in done.counts().items()):
        flash(gettext("That person's data has been erased. In all: %(all)s.", all=counts), "ok")
    if done.is_staff:
        flash(gettext(STILL_STAFF), "warn")
    elif not counts:
        flash(gettext("Nothing was on record under that address."), "warn")
    return go_to(url_for(".search"))


def _jobs_file(page: str, conditions: Sequence[Any]) -> Response:
    asked = [f"{name}={text}" for name in (*NAMES, "rule") if (text := fields.text(name))]
    audit("export_jobs", page, " ".join(asked) or None)
    database.session.commit()
    lines = exports.csv_of(exports.every_job(database.engine, conditions))
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    return _download(f"{page}.csv", "text/csv", chain("\ufeff", lines))


def _download(name: str, mimetype: str, pieces: Iterable[str]) -> Response:
    headers = {"Content-Disposition": f"attachment; filename={name}"}
    return Response(pieces, mimetype=mimetype, headers=headers)
