"""Finds an address wherever our tables quote it, in any spelling, and takes it out.

Every text column is searched, so that a new one needs no thought.
"""

import re
from collections.abc import Collection, Iterator
from functools import reduce
from operator import add
from typing import Any, NamedTuple

from sqlalchemy import JSON, Connection, Text, cast, func, or_, select, update

from app.base import db
from app.base.tables import Base
from app.outbox.erased import finder, hide, spellings

# These say whom a row is about, so they are never partly rewritten.
_OWNERS = ("address", "recipient")
# A longer address in one of these is a real one, and somebody else's.
_WHOLE_ADDRESSES = (*_OWNERS, "sender", "actor", "target")


class Mentions(NamedTuple):
    pattern: re.Pattern[str]
    # Each a table, and the primary key of a row that may quote the address.
    rows: list[tuple[Any, dict[str, Any]]]


def find_mentions(conn: Connection, address: str) -> Mentions:
    """Reads whole tables, so call it before taking any lock."""
    theirs = finder([address])
    longer = re.compile(rf"[\w.+'-]*{re.escape(address)}[\w.-]*")
    rows, others = [], set()
    for table, row in _likely_rows(conn, address):
        if _without(theirs, row) != row:
            rows.append((table, {key.name: row[key.name] for key in table.primary_key}))
            named = (str(row.get(name)).removeprefix("staff:") for name in _WHOLE_ADDRESSES)
            others |= {*filter(longer.fullmatch, named)} - {address}
    return Mentions(finder([address], others), rows)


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
    starts = {spelling.lower() for spelling in spellings(f"{local_part}@")}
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


def _without(pattern: re.Pattern[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {_without(pattern, key): _without(pattern, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without(pattern, item) for item in value]
    return hide(pattern, value) if isinstance(value, str) else value
