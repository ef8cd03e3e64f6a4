"""Finds an address where free text quotes it, in any spelling, and takes it out."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from sqlalchemy import ColumnElement, Connection, Text, and_, cast, func, or_, select, update

from app.addresses.normal_form import display
from app.base import db
from app.dispatch.models import ProviderState
from app.feedback.models import ProviderEvent
from app.monitoring.models import AuditEntry
from app.outbox.models import Event, Job, Message, SkippedRequest, Suppression

ERASED = "[erased]"

# Each table, the columns that pick out a row, and those that hold text from outside.
_FREE_TEXT: list[tuple[Any, str, str]] = [
    (
        Job.__table__,
        "id",
        "variables subject tags user_id trigger dedupe_key"
        " last_error provider_reply provider_message_id",
    ),
    (Message.__table__, "id", "shown_from headers attachments"),
    (Event.__table__, "id", "reply detail"),
    (SkippedRequest.__table__, "address minute kind reason job_id", "trigger cause"),
    (Suppression.__table__, "address_hash scope", "detail"),
    (ProviderState.__table__, "role", "last_error"),
    (ProviderEvent.__table__, "key", "reply"),
    (AuditEntry.__table__, "id", "target detail"),
]


@dataclass(frozen=True)
class Mention:
    table: Any
    row: ColumnElement[bool]
    columns: Sequence[Any]


def _pattern(address: str) -> re.Pattern[str]:
    readable = display(address)
    forms = {address, readable, unicodedata.normalize("NFD", readable)}
    forms |= {quote(form, safe=safe) for form in forms for safe in ("", "+")}
    spellings = "|".join(map(re.escape, sorted(forms)))
    # mariana@example.com and ana@example.com.mx are other people; "550-" starts a reply's line.
    start = r"(?:(?<![a-z0-9])(?<![a-z0-9][._+-])|(?<=\b\d{3}-))"
    return re.compile(rf"{start}(?:{spellings})(?![\w-]|\.\w)", re.IGNORECASE)


def _without(pattern: re.Pattern[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {_without(pattern, key): _without(pattern, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(pattern, item) for item in value]
    return pattern.sub(ERASED, value) if isinstance(value, str) else value


def find_mentions(conn: Connection, address: str) -> list[Mention]:
    """Reads whole tables, so call it before taking any lock."""
    pattern, local_part = _pattern(address), address.partition("@")[0]
    starts = {f"{local_part}@", *(quote(f"{local_part}@", safe=safe).lower() for safe in ("", "+"))}
    found = []
    for table, key_names, text_names in _FREE_TEXT:
        keys = [table.c[name] for name in key_names.split()]
        texts = [table.c[name] for name in text_names.split()]
        likely = or_(
            *(func.lower(cast(c, Text)).contains(s, autoescape=True) for c in texts for s in starts)
        )
        for row in conn.execute(select(*keys, *texts).where(likely).order_by(*keys)):
            values = [*row[len(keys) :]]
            if _without(pattern, values) != values:
                this = and_(*(key == value for key, value in zip(keys, row, strict=False)))
                found.append(Mention(table, this, texts))
    return found


def remove_mentions(conn: Connection, address: str, mentions: Sequence[Mention]) -> int:
    """The number of rows that still quoted the address."""
    pattern, changed = _pattern(address), 0
    for mention in mentions:
        for row in conn.execute(
            db.locking(conn, select(*mention.columns).where(mention.row))
        ).all():
            if (clean := _without(pattern, row._asdict())) != row._asdict():
                conn.execute(update(mention.table).where(mention.row).values(clean))
                changed += 1
    return changed
