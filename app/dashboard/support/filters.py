"""The search's query string, checked."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto

from flask import abort, request

from app.base.languages import N_
from app.base.paging import Cursor
from app.base.vocabulary import Reason, Status
from app.dashboard.support.matching import Way
from app.monitoring.definitions import FIGURES
from app.outbox.job_json import from_iso
from app.web import fields
from app.web.languages import gettext

_BY_COLUMN = ("status", "kind", "source", "version", "reason")
NAMES = ("q", "match", *_BY_COLUMN, "figure", "from", "to", "sort")
LONGEST_TICKET = 60_000

_YEARS = range(2000, 2200)
_UNREADABLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")


class Sort(StrEnum):
    MOST = auto()
    LEAST = auto()


@dataclass(frozen=True)
class Filters:
    text: str = ""
    # Read the text in this way alone.
    way: Way | None = None
    status: Status | None = None
    kind: str = ""
    source: str = ""
    version: int | None = None
    reason: Reason | None = None
    figure: str = ""
    since: datetime | None = None
    # Exclusive.
    until: datetime | None = None
    # By the figure. Else the newest come first.
    sort: Sort | None = None
    cursor: Cursor | None = None


def read_filters() -> Filters:
    if len(text := request.args.get("q", "").strip()) > LONGEST_TICKET:
        abort(400, gettext("The search is longer than %(most)d characters.", most=LONGEST_TICKET))
    if odd := _UNREADABLE.search(text):
        why = N_("The search has an unreadable character (%(code)s). Type it again.")
        code = f"U+{ord(odd[0]):04X}"
        abort(400, gettext(why, code=code))
    filters = Filters(
        text=text,
        way=fields.choice("match", Way),
        status=fields.choice("status", Status),
        kind=fields.text("kind").lower(),
        source=fields.text("source"),
        version=fields.number("version"),
        reason=fields.choice("reason", Reason),
        figure=fields.text("figure").lower(),
        since=_moment("from"),
        until=_moment("to"),
        sort=fields.choice("sort", Sort),
        cursor=fields.cursor(),
    )
    if filters.version and filters.version > 9999:
        abort(400, gettext("“version” must be at most 9999."))
    if filters.figure and filters.figure not in FIGURES:
        fields.refuse_choice("figure", FIGURES)
    if filters.since and filters.until and filters.since >= filters.until:
        abort(400, gettext("The “from” date must come before the “to” date."))
    return filters


def _moment(name: str) -> datetime | None:
    if not (text := fields.text(name)):
        return None
    try:
        moment = from_iso(text)
    except ValueError:
        why = N_("The “%(name)s” date must look like 2027-01-31 or 2027-01-31T09:00:00Z.")
        abort(400, gettext(why, name=name))
    if moment.year not in _YEARS:
        why = N_("The “%(name)s” date must be in the years %(first)s to %(last)s.")
        abort(400, gettext(why, name=name, first=str(_YEARS[0]), last=str(_YEARS[-1])))
    # A date includes its whole day.
    is_last_day = name == "to" and len(text) <= len("2027-01-31")
    return moment + timedelta(days=1) if is_last_day else moment
