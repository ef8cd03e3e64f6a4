"""Finds an address wherever our tables quote it, in any spelling, and takes it out.

Every text column is searched, so that a new one needs no thought.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any
from urllib.parse import quote

from sqlalchemy import JSON, Connection, Text, cast, func, or_, select, update

from app.addresses.normal_form import display
from app.base import db
from app.base.tables import Base
from app.outbox.erased import ERASED

# These say whom a row is about, so they are never partly rewritten.
_OWNERS = ("address", "recipient")
# A longer address in one of these is a real one, and somebody else's.
_WHOLE_ADDRESSES = (*_OWNERS, "sender", "actor", "target")
# With a letter on either side it is another address: mariana@, or @example.com for @example.co.
# So it is before a country's ending. `%3A` is no letter, but a colon in a URL.
_START, _END = r"(?:(?<![a-z])|(?<=%[0-9a-f]{2}))", r"(?![a-z]|\.[a-z]{2}\b)"


@dataclass(frozen=True)
class Mentions:
    pattern: re.Pattern[str]
    # Each a table, and the primary key of a row that may quote the address.
    rows: list[tuple[Any, dict[str, Any]]]


def find_mentions(conn: Connection, address: str) -> Mentions:
    """Reads whole tables, so call it before taking any lock."""
    theirs = re.compile(_any_spelling([address]), re.IGNORECASE)
    longer = re.compile(rf"[\w.+'-]*{re.escape(address)}[\w.-]*")
    rows, others = [], set()
    for table, row in _likely_rows(conn, address):
        if _without(theirs, row) != row:
            rows.append((table, {key.name: row[key.name] for key in table.primary_key}))
            named = (str(row.get(name)).removeprefix("staff:") for name in _WHOLE_ADDRESSES)
            others |= {*filter(longer.fullmatch, named)} - {address}
    # Tried first, so that j.ana@example.com is passed over whole when ana@example.com is erased.
    kept = f"(?P<other>{_any_spelling(others)})|" if others else ""
    return Mentions(re.compile(kept + theirs.pattern, re.IGNORECASE), rows)


def remove_mentions(conn: Connection, mentions: Mentions, *, spared: Collection[str] = ()) -> int:
    """The number of rows that still quoted the address, in other columns than the `spared`."""
    count = 0
    for table, key in mentions.rows:
        texts = [
            c for c in _texts(table) if not c.primary_key and c.name not in (*_OWNERS, *spared)
        ]
        query = db.locking(conn, select(*table.primary_key, *texts).filter_by(**key))
        for row in conn.execute(query).mappings().all():
            clean = {c.name: _without(mentions.pattern, row[c.name]) for c in texts}
            changes = {name: value for name, value in clean.items() if value != row[name]}
            # The mail may still have to leave, so these two must stay well formed.
            if "message_id" in changes:
                changes["message_id"] = f"<{row['id']}@erased.invalid>"
            if "sender" in changes:
                changes["sender"] = None
            if changes:
                conn.execute(update(table).filter_by(**key).values(changes))
                count += 1
    return count


def _likely_rows(conn: Connection, address: str) -> Iterator[tuple[Any, dict[str, Any]]]:
    local_part = address.partition("@")[0]
    starts = {spelling.lower() for spelling in _spellings(f"{local_part}@")}
    tables: list[Any] = [mapper.local_table for mapper in Base.registry.mappers]
    # Jobs first, which is the order in which the workers lock rows.
    for table in sorted(filter(_texts, tables), key=lambda one: (one.name != "jobs", one.name)):
        texts = _texts(table)
        whole_row = func.lower(reduce(add, (func.coalesce(cast(c, Text), "") for c in texts)))
        likely = or_(*(whole_row.contains(start, autoescape=True) for start in starts))
        query = select(*{*table.primary_key, *texts}).where(likely).order_by(*table.primary_key)
        yield from ((table, row._asdict()) for row in conn.execute(query))


def _texts(table: Any) -> list[Any]:
    return [column for column in table.c if isinstance(column.type, Text | JSON)]


def _spellings(address: str) -> set[str]:
    """As it is, as a URL holds it, and as an envelope's sender does (bounce+ana=example.com@)."""
    return {address, quote(address, safe=""), quote(address, safe="+"), address.replace("@", "=")}


def _any_spelling(addresses: Iterable[str]) -> str:
    spellings = set()
    for address in addresses:
        for form in (address, display(address), unicodedata.normalize("NFD", display(address))):
            spellings |= _spellings(form)
    longest_first = sorted(spellings, key=len, reverse=True)
    return f"{_START}(?:{'|'.join(map(re.escape, longest_first))}){_END}"


def _without(pattern: re.Pattern[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {_without(pattern, key): _without(pattern, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(pattern, item) for item in value]
    if isinstance(value, str):
        return pattern.sub(lambda found: found[0] if found.lastgroup else ERASED, value)
    return value
