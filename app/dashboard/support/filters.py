"""The search's query string, checked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import NamedTuple, TypeVar

from app.addresses.normal_form import MAX_TYPED
from app.monitoring.definitions import FIGURES
from app.vocabulary import Reason, Status

NAMES = ("q", "match", "status", "kind", "reason", "figure", "from", "to")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_YEARS = range(2000, 2200)
_CURSOR = re.compile(r"([0-9]{1,17})\.([\w-]{1,64})", re.ASCII)
_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")
_UNREADABLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\ud800-\udfff]")

_Word = TypeVar("_Word", bound=StrEnum)


class BadSearch(ValueError):
    """Its message is a sentence for the person who searched."""


class Cursor(NamedTuple):
    """A page starts after this job, so mail that arrives meanwhile shifts nothing."""

    created_at: datetime
    job_id: str

    def __str__(self) -> str:
        return f"{(self.created_at - _EPOCH) // _MICROSECOND}.{self.job_id}"


@dataclass(frozen=True)
class Filters:
    text: str = ""
    as_part: bool = False
    status: Status | None = None
    kind: str | None = None
    reason: Reason | None = None
    figure: str | None = None
    since: datetime | None = None
    # Exclusive.
    until: datetime | None = None
    cursor: Cursor | None = None


def parse_filters(query: Mapping[str, str]) -> Filters:
    given = {name: query.get(name, "").strip() for name in NAMES}
    filters = Filters(
        text=parse_text(given["q"]),
        as_part=given["match"] == "part",
        status=_word("status", given["status"], Status),
        kind=_name("kind", given["kind"]),
        reason=_word("reason", given["reason"], Reason),
        figure=_name("figure", given["figure"]),
        since=_moment("from", given["from"]),
        until=_moment("to", given["to"]),
        cursor=parse_cursor(query.get("cursor", "")),
    )
    if filters.figure and filters.figure not in FIGURES:
        known = ", ".join(FIGURES)
        raise BadSearch(f"There is no figure {filters.figure!r}. Choose one of: {known}.")
    if filters.since and filters.until and filters.since >= filters.until:
        raise BadSearch("The “from” date must come before the “to” date.")
    return filters


def parse_text(text: str) -> str:
    if len(text) > MAX_TYPED:
        raise BadSearch(f"The search is longer than {MAX_TYPED:,} characters. Paste less.")
    if odd := _UNREADABLE.search(text):
        raise BadSearch(
            f"The search has an unreadable character (U+{ord(odd[0]):04X}). Type it again."
        )
    return text


def parse_cursor(text: str) -> Cursor | None:
    if not text:
        return None
    if found := _CURSOR.fullmatch(text):
        return Cursor(_EPOCH + int(found[1]) * _MICROSECOND, found[2])
    raise BadSearch("This link to a later page is broken. Start again from the first page.")


def _word(name: str, text: str, words: type[_Word]) -> _Word | None:
    try:
        return words(text.lower()) if text else None
    except ValueError:
        raise BadSearch(
            f"There is no {name} {text[:40]!r}. Choose one of: {', '.join(words)}."
        ) from None


def _name(name: str, text: str) -> str | None:
    if text and not _NAME.fullmatch(text.lower()):
        raise BadSearch(f"There is no {name} {text[:40]!r}.")
    return text.lower() or None


def _moment(name: str, text: str) -> datetime | None:
    if not text:
        return None
    try:
        # The plus of an offset arrives as a space when nobody encoded it.
        moment = datetime.fromisoformat(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", text))
    except ValueError:
        raise BadSearch(
            f"The “{name}” date must look like 2027-01-31 or 2027-01-31T09:00:00Z."
        ) from None
    if moment.year not in _YEARS:
        raise BadSearch(f"The “{name}” date must be in the years {_YEARS[0]} to {_YEARS[-1]}.")
    if name == "to" and len(text) <= len("2027-01-31"):
        # A date includes its whole day.
        moment += timedelta(days=1)
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
