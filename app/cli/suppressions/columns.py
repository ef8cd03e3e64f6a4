"""What the columns and words of a suppression list mean, in our export and in providers'."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from functools import lru_cache
from itertools import filterfalse

from app.base.vocabulary import EventType, Scope, SuppressionReason
from app.feedback.bounces import judge
from app.providers.reports import Hardness, Report

BAD_ADDRESS, HARD_BOUNCE = SuppressionReason.BAD_ADDRESS, SuppressionReason.HARD_BOUNCE
COMPLAINT, UNSUBSCRIBED = SuppressionReason.COMPLAINT, SuppressionReason.UNSUBSCRIBED
MANUAL, IMPORTED = SuppressionReason.MANUAL, SuppressionReason.IMPORTED


class NoReason(Enum):
    # The row says that the person refused nothing, or blames something else than the address.
    NONE = auto()
    UNCLEAR = auto()
    # The list has no column that could say.
    BARE = auto()


Meaning = SuppressionReason | NoReason
# A row of the file, by its headings.
Cells = Mapping[str, str]

# Headings without case, spaces or punctuation. Where a file has several, the first here wins.
_HEADINGS = {
    "address": "emailaddress email recipientemail recipient correoelectronico correoelectrónico "
    "correo mail address emailaddresses emails recipients addresses",
    "address_hash": "addresshash",
    "scope": "scope",
    "reason": "suppressionreason reason motivo",
    "type": "bouncetype suppressiontype eventtype event type category",
    "code": "code status subscriptionstatus state estado",
    "origin": "origin source",
    "transactional": "transactional",
    "non_transactional": "nontransactional",
    "detail": "detail error description note",
    "created_at": "createdat created lastupdatetime lastupdated date",
}
_LAST_WINS = [(one, ours) for ours, many in _HEADINGS.items() for one in many.split()[::-1]]
_LABELS = ("reason", "type", "code", "origin")
_MEANINGS: dict[Meaning, str] = {
    NoReason.NONE: r"^(?:not|no|non|never) ?(?:an? )?(?:unsub|opt|bounce|complain|spam|suppress)"
    r"|soft|transient|temporary|deferred|^(?:re ?)?subscribed$|^opt(?:ed)? ?in$"
    r"|^(?:active|sent|deliver|open|click)(?:ed|y)?$",
    COMPLAINT: "complain|spam|abuse",
    UNSUBSCRIBED: "unsub|un sub|opt(?:ed)? ?out|^baja$",
    HARD_BOUNCE: "bounce|^(?:hard|permanent|cleaned)$",
    BAD_ADDRESS: "bad ?(?:address|domain)|invalid",
    MANUAL: "manual|^(?:custom|compliance)$",
    IMPORTED: "^imported$",
}
# A column that is itself a reason holds a yes or a no, or the time at which it happened.
_FLAG = re.compile(
    r"(?:is|has|email)?(?:(?:unsub(?:scribed?)?|opt(?:ed)?out|(?:hard)?bounced?|complain(?:ed|t))"
    r"(?:at|on|time|date|fromallemail)?|cleantime|(?P<opposite>subscribed|opt(?:ed)?in))"
)
_YES = re.compile(r"(?i)true|t|yes|y|s[ií]|x|verdadero|.*[1-9].*")
_NO = re.compile(r"(?i)false|f|no?|0|falso|null|none|n/?a|-|")
# SendGrid and Mailgun export a file for each list. Only its headings, sorted here, tell which.
_LISTS = {
    "address createdat tag": UNSUBSCRIBED,
    "address createdat tags": UNSUBSCRIBED,
    "address createdat": COMPLAINT,
    "address count createdat": COMPLAINT,
    "address code createdat error": HARD_BOUNCE,
    "created email": UNSUBSCRIBED,
    "createdat email groupid groupname": UNSUBSCRIBED,
    "created email ip": COMPLAINT,
    "created email reason status": HARD_BOUNCE,
}
_SMTP_CODE = re.compile(r"(?i)(smtp; ?)?([456]\d\d|[45]\.\d+\.\d+)\b")
_TELLS_OF_UNSUBSCRIBING = re.compile(r"(?i)(\w+ )?(has )?(unsubscribed|opted[ -]out)\b")
# In seconds or milliseconds.
_UNIX_TIME = re.compile(r"[0-9]{10}(?:[0-9]{3}|\.[0-9]+)?")
_MOST_WORDS = 4


def _squashed(text: str) -> str:
    return re.sub(r"[\W_]", "", text.casefold())


def as_header(cells: Sequence[str]) -> list[str] | None:
    """The headings up to the last, if one of them is the address's."""
    if "@" in "".join(cells):
        return None
    names = " ".join(map(_squashed, cells)).rstrip().split(" ")
    return None if {*names}.isdisjoint(_HEADINGS["address"].split()) else names


def known_columns(cells: Cells) -> dict[str, str]:
    """The cells that we understand, each by our own name for its column."""
    return {ours: cells[heading] for heading, ours in _LAST_WINS if heading in cells}


@lru_cache(maxsize=1024)
def label(text: str) -> Meaning | None:
    """From a label such as `HardBounce`. A sentence is none: it may say "spam" in passing."""
    if _SMTP_CODE.match(text):
        return None
    words = re.findall(r"[^\W_]+", text.casefold())
    if len(words) > _MOST_WORDS or "@" in text:
        is_told = _TELLS_OF_UNSUBSCRIBING.match(text) and words[0] not in ("not", "never")
        return UNSUBSCRIBED if is_told else None
    return next((why for why, sign in _MEANINGS.items() if re.search(sign, " ".join(words))), None)


def _flagged(cells: Cells) -> Meaning | None:
    """What the columns that are reasons say. A dead address outranks a refusal."""
    said: set[Meaning] = set()
    for flag in filter(None, map(_FLAG.fullmatch, cells)):
        cell, is_opposite = cells[flag[0]], bool(flag["opposite"])
        reason = UNSUBSCRIBED if is_opposite else label(flag[0].replace("cleantime", "bounce"))
        if _YES.fullmatch(cell) or (_NO.fullmatch(cell) and (cell or not is_opposite)):
            said.add((bool(_YES.fullmatch(cell)) != is_opposite and reason) or NoReason.NONE)
        else:
            said.add(label(cell) or NoReason.UNCLEAR)
    return next((one for one in (*SuppressionReason, NoReason.UNCLEAR, *said) if one in said), None)


def meaning_of(cells: Cells, row: Mapping[str, str], given: SuppressionReason | None) -> Meaning:
    """From the row's labels, its flags, the list's own reason, and last from a quoted reply."""
    meaning = next(filter(None, map(label, filter(None, map(row.get, _LABELS)))), None)
    if row.get("scope"):
        # Our own export, whose rows were judged when they were made.
        return meaning if isinstance(meaning, SuppressionReason) else IMPORTED
    if meaning is MANUAL and _squashed(row.get("origin", "")) == "recipient":
        return UNSUBSCRIBED  # Postmark's name for an unsubscribe.
    if meaning in (None, MANUAL, IMPORTED, NoReason.NONE):
        # In a list of contacts, "manual" and "active" say how a contact came, or that it exists.
        of_list = _LISTS.get(" ".join(sorted(filter(None, cells))))
        meaning = _flagged(cells) or meaning or (of_list and (given or of_list))
    if meaning not in (None, HARD_BOUNCE):
        return meaning
    texts = [row[name] for name in ("code", "reason", "detail") if row.get(name)]
    # Without the address, most rows quote one of a few replies, each judged once.
    reply = " ".join(filterfalse(label, texts)).replace(row["address"] or "@", "a@b.c")
    is_bounce = meaning is HARD_BOUNCE or any(map(_SMTP_CODE.match, texts))
    if _shows_dead(reply, is_bounce):
        return HARD_BOUNCE
    if is_bounce:
        return NoReason.NONE
    if stream := refused_stream(row):
        return UNSUBSCRIBED if stream is Scope.MARKETING else IMPORTED
    could_say = not row.keys().isdisjoint((*_LABELS, "transactional", "non_transactional"))
    return NoReason.UNCLEAR if could_say else NoReason.BARE


@lru_cache(maxsize=4096)
def _shows_dead(reply: str, is_bounce: bool) -> bool:
    hardness = Hardness.HARD if is_bounce else Hardness.UNEXPLAINED
    report = Report(EventType.BOUNCED, "", (), None, diagnostic=reply, hardness=hardness)
    return judge(report).is_hard


def refused_stream(row: Mapping[str, str]) -> Scope | None:
    """SparkPost lists a person for transactional mail or for the rest, by a type or two flags."""
    type = row.get("type", "").lower().replace("-", "_").replace(" ", "_")
    for stream, scope in (("transactional", Scope.ALL), ("non_transactional", Scope.MARKETING)):
        if type == stream or _YES.fullmatch(row.get(stream, "")):
            return scope
    return None


def time_of(text: str) -> datetime | None:
    """None for a form that would need a guess, such as 01/02/2026."""
    if _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(float(f"{text[:10]}.{text[10:].lstrip('.')}"), UTC)
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            moment = parse(text.removesuffix(" UTC").replace("/", "-"))
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return None
