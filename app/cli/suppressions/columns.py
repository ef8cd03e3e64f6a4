"""What the columns and words of a suppression list mean, in our export and in providers'."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from app.vocabulary import Scope, SuppressionReason

BAD_ADDRESS, HARD_BOUNCE = SuppressionReason.BAD_ADDRESS, SuppressionReason.HARD_BOUNCE
COMPLAINT, UNSUBSCRIBED = SuppressionReason.COMPLAINT, SuppressionReason.UNSUBSCRIBED

# Headings without case, spaces or punctuation. Where a file has several, the first here wins.
_HEADINGS = {
    "address": "emailaddress email recipientemail recipient correoelectronico correoelectrónico "
    "correo mail address emailaddresses emails recipients addresses",
    "address_hash": "addresshash",
    "scope": "scope",
    "reason": "suppressionreason reason suppressiontype eventtype event type category motivo",
    "detail": "detail error description note",
    "code": "code status state",
    "origin": "origin",
    "created_at": "createdat created lastupdatetime lastupdated date",
}
_REASONS = {
    COMPLAINT: "complain|spam|abuse",
    UNSUBSCRIBED: "unsub|opt(ed)?out",
    HARD_BOUNCE: "(?<!soft)bounce",
    BAD_ADDRESS: "badaddress|invalid",
    SuppressionReason.MANUAL: "manual",
    SuppressionReason.IMPORTED: "^imported$",
}
# SendGrid and Mailgun export a file for each list, which only its other columns tell apart.
_LISTS = {
    "address tag createdat": UNSUBSCRIBED,
    "address tags createdat": UNSUBSCRIBED,
    "email groupid groupname createdat": UNSUBSCRIBED,
    "email ip created": COMPLAINT,
}
_SMTP_CODE = re.compile(r"(?i)(smtp; ?)?([456]\d\d|[45]\.\d+\.\d+)\b")
_TELLS_OF_UNSUBSCRIBING = re.compile(r"(?i)(\w+ )?(has )?(unsubscribed|opted[ -]out)\b")
_MOST_WORDS = 4


def _squashed(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


@dataclass(frozen=True)
class Header:
    places: Mapping[str, int]
    width: int
    # The reason that the columns themselves give away.
    reason: SuppressionReason | None

    def name(self, cells: Sequence[str]) -> dict[str, str]:
        return {name: cells[place] for name, place in self.places.items() if place < len(cells)}


def as_header(cells: Sequence[str]) -> Header | None:
    if any("@" in cell for cell in cells):
        return None
    names = [*map(_squashed, cells)]
    places = {}
    for meaning, headings in _HEADINGS.items():
        if found := [heading for heading in headings.split() if heading in names]:
            places[meaning] = names.index(found[0])
    if "address" not in places:
        return None
    lists = (why for columns, why in _LISTS.items() if {*columns.split()} == {*names} - {""})
    return Header(places, max(i for i, name in enumerate(names, 1) if name), next(lists, None))


def reason_named(text: str) -> SuppressionReason | None:
    """From a label such as `HardBounce`, never from a sentence, which may say "spam" in passing."""
    if len(text.split()) > _MOST_WORDS or "@" in text or _SMTP_CODE.match(text):
        return None
    return next((why for why, words in _REASONS.items() if re.search(words, _squashed(text))), None)


def reason_of(row: Mapping[str, str]) -> SuppressionReason | None:
    reason = reason_named(row.get("reason", "")) or reason_named(row.get("code", ""))
    if reason is SuppressionReason.MANUAL and _squashed(row.get("origin", "")) == "recipient":
        return UNSUBSCRIBED  # Postmark's name for an unsubscribe.
    if not reason and _TELLS_OF_UNSUBSCRIBING.match(row.get("reason", "")):
        return UNSUBSCRIBED
    replies = (row.get(name, "") for name in ("code", "reason", "detail"))
    return reason or (HARD_BOUNCE if any(map(_SMTP_CODE.match, replies)) else None)


def scope_for(reason: SuppressionReason) -> Scope:
    """Someone who wants no marketing still needs their password reset."""
    return Scope.MARKETING if reason in (COMPLAINT, UNSUBSCRIBED) else Scope.ALL


def time_of(text: str) -> datetime | None:
    """None for a form that would need a guess, such as 01/02/2026."""
    if re.fullmatch(r"\d{10}(\.\d+)?", text):
        return datetime.fromtimestamp(float(text), UTC)
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(text.removesuffix(" UTC"))
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
