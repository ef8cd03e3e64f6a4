"""Reads a suppression list from CSV, and stores all of it or none."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection

from app import db
from app.addresses.normal_form import BadAddress, address_hash, normalise
from app.cli.suppressions import columns as columns
from app.outbox.models import Suppression
from app.providers.replies.scrubbing import scrub
from app.spreadsheets import Row, UnreadableTable, read_rows, unguard
from app.vocabulary import Scope, SuppressionReason

LARGEST_FILE = 50_000_000
_HASH = re.compile(r"[0-9a-fA-F]{64}")
# Without a header, `ana.example.com` on the first line is a mistake and not a title.
_MEANT_AS_ADDRESS = re.compile(r".*@.*|\S+\.[A-Za-z]{2,}", re.DOTALL)
_NOT_CSV = {b"PK\x03\x04": "a workbook", b"\xd0\xcf\x11\xe0": "a workbook", b"{": "JSON"}


@dataclass(frozen=True)
class Entry:
    address_hash: str
    address: str | None
    scope: Scope
    reason: SuppressionReason
    detail: str | None
    created_at: datetime | None


@dataclass
class Reading:
    entries: list[Entry] = field(default_factory=list)
    # Each with its line number.
    problems: list[tuple[int, str]] = field(default_factory=list)
    titles: list[tuple[int, str]] = field(default_factory=list)
    without_reason: int = 0


class _BadRow(Exception):
    pass


def read_list(data: bytes, default_reason: SuppressionReason) -> Reading:
    reading = Reading()
    for start, what in _NOT_CSV.items():
        if data.startswith(start):
            reading.problems.append((1, f"This is {what}. Save it as CSV first."))
            return reading
    try:
        _read_rows(read_rows(data, _address_in), default_reason, reading)
    except UnreadableTable as error:
        reading.problems.append((error.line, str(error)))
    reading.problems.sort()
    return reading


def _read_rows(rows: Iterable[Row], default_reason: SuppressionReason, reading: Reading) -> None:
    header = None
    above: list[Row] = []
    for line, cells in rows:
        # A header may come again, where several exports were joined into one file.
        if found := columns.as_header(cells):
            reading.titles += [(number, " ".join(title).strip()) for number, title in above]
            header, above = found, []
        elif not (header or reading.entries or any(map(_address_in, cells))):
            above.append((line, cells))
        else:
            try:
                row = _under_header(header, cells) if header else _without_header(cells)
                reason = columns.reason_of(row) or (header.reason if header else None)
                reading.entries.append(_entry(row, reason or default_reason))
                reading.without_reason += not (reason or row.get("scope"))
            except _BadRow as problem:
                reading.problems.append((line, str(problem)))
    for line, cells in above:
        if meant := next(filter(_MEANT_AS_ADDRESS.fullmatch, cells), None):
            reading.problems.append((line, _why_no_address(meant)))
        else:
            reading.titles.append((line, " ".join(cells).strip()))


def _address_in(cell: str) -> str | None:
    try:
        return normalise(unguard(cell)) if "@" in cell else None
    except BadAddress:
        return None


def _why_no_address(cell: str) -> str:
    try:
        normalise(unguard(cell))
    except BadAddress as error:
        return f"{cell[:80]!r}: {error}" if cell else "The address is missing."
    return f"{cell[:80]!r} is not an address."


def _under_header(header: columns.Header, cells: Sequence[str]) -> dict[str, str]:
    row = header.name(cells)
    if {*map(_address_in, cells[header.width :])} - {None, _address_in(row.get("address", ""))}:
        raise _BadRow("There is an address beyond the last column. Give each its own line.")
    return row


def _without_header(cells: Sequence[str]) -> dict[str, str]:
    found = {address: cell for cell in reversed(cells) if (address := _address_in(cell))}
    if len(found) > 1:
        raise _BadRow("There are several addresses. Give each a line, or head one column `email`.")
    if not found:
        meant = [*filter(_MEANT_AS_ADDRESS.fullmatch, cells), *filter(None, cells)]
        raise _BadRow(_why_no_address(meant[0]))
    (address,) = found.values()
    return {"address": address, "reason": next(filter(columns.reason_named, cells), "")}


def _entry(row: dict[str, str], reason: SuppressionReason) -> Entry:
    typed, hashed = row.get("address", ""), row.get("address_hash", "")
    address = _address_in(typed)
    if address:
        hashed = address_hash(address)
    elif typed or not hashed:
        raise _BadRow(_why_no_address(typed))
    elif not _HASH.fullmatch(hashed):
        raise _BadRow("Without an address, address_hash must be 64 hexadecimal digits.")
    try:
        scope = Scope(row.get("scope", "").lower() or columns.scope_for(reason))
    except ValueError:
        raise _BadRow(f"The scope {row['scope'][:80]!r} is neither all nor marketing.") from None
    their_words = "" if columns.reason_named(row.get("reason", "")) else row.get("reason", "")
    detail = scrub(unguard(row.get("detail") or their_words)) or None
    created_at = columns.time_of(row.get("created_at", ""))
    return Entry(hashed.lower(), address, scope, reason, detail, created_at)


def store(conn: Connection, entries: Iterable[Entry], *, actor: str) -> int:
    """The number that were new. An entry that exists keeps its first reason."""
    now = db.now(conn)
    rows: dict[tuple[str, Scope], dict[str, object]] = {}
    for entry in entries:
        row = vars(entry) | {"created_at": min(entry.created_at or now, now), "actor": actor}
        rows.setdefault((entry.address_hash, entry.scope), row)
    if not rows:
        return 0
    statement = db.upsert(conn, Suppression).on_conflict_do_nothing().returning(Suppression.scope)
    return len(conn.execute(statement, [rows[key] for key in sorted(rows)]).all())
