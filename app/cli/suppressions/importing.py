"""Reads a suppression list from CSV as a stream, and stores it in batches."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice, zip_longest
from typing import IO, NamedTuple

from sqlalchemy import Connection

from app.addresses.normal_form import BadAddress, hash_of_normal, normalise
from app.base import db
from app.base.spreadsheets import Row, UnreadableTable, read_rows, unguard
from app.base.vocabulary import Scope, SuppressionReason
from app.cli.suppressions import columns
from app.cli.suppressions.columns import NoReason
from app.outbox.models import Suppression
from app.outbox.suppressions import scope_for
from app.providers.replies.scrubbing import scrub

BATCH = 10_000
MOST_LINES_KEPT = 100
Header = list[str] | None

_HASH = re.compile(r"[0-9a-fA-F]{64}")
# Without a header, `ana.example.com` on the first line is a mistake and not a title.
_MEANT_AS_ADDRESS = re.compile(r".*@.*|\S+\.[A-Za-z]{2,}", re.DOTALL)
_NOT_CSV = {b"PK\x03\x04": "a workbook", b"\xd0\xcf\x11\xe0": "a workbook", b"{": "JSON"}
_YES_OR_NO = {"true", "false", "yes", "no"}
GIVE_A_REASON = (
    "For such rows, --reason unsubscribed stops marketing, and --reason bad_address stops all "
    "mail, password resets too."
)


class Entry(NamedTuple):
    address_hash: str
    address: str | None
    scope: Scope
    reason: SuppressionReason
    detail: str | None
    created_at: datetime | None


class _BadRow(Exception):
    pass


@dataclass
class Reading:
    """One pass over a file. What it notes on the way does not grow with the file."""

    # For rows that give no reason, or an unclear one.
    given_reason: SuppressionReason | None = None
    counts: Counter[tuple[SuppressionReason, Scope]] = field(default_factory=Counter)
    bad_rows: int = 0
    left_out: int = 0
    bare: int = 0
    unread_dates: int = 0
    # The first few, each with its line number.
    problems: list[tuple[int, str]] = field(default_factory=list)
    titles: list[tuple[int, str]] = field(default_factory=list)

    def entries(self, file: IO[bytes]) -> Iterator[Entry]:
        start = file.read(4)
        file.seek(0)
        if what := next((what for sign, what in _NOT_CSV.items() if start.startswith(sign)), None):
            self._note(1, f"This is {what}. Save it as CSV first.")
            return
        try:
            for line, header, cells in self._below_titles(read_rows(file, _address_in)):
                try:
                    if entry := self._entry(header, cells):
                        self.counts[entry.reason, entry.scope] += 1
                        yield entry
                except _BadRow as problem:
                    self._note(line, str(problem))
        except UnreadableTable as error:
            self._note(error.line, str(error))

    def _note(self, line: int, problem: str) -> None:
        self.bad_rows += 1
        if len(self.problems) < MOST_LINES_KEPT:
            self.problems.append((line, problem))

    def _below_titles(self, rows: Iterable[Row]) -> Iterator[tuple[int, Header, list[str]]]:
        header, has_begun = None, False
        above: list[Row] = []
        for line, cells in rows:
            # A header may come again, where several exports were joined into one file.
            if found := columns.as_header(cells):
                self.titles += [(number, " ".join(title).strip()) for number, title in above]
                header, has_begun, above = found, True, []
            elif has_begun or len(above) >= MOST_LINES_KEPT or any(map(_address_in, cells)):
                has_begun = True
                yield line, header, cells
            else:
                above.append((line, cells))
        for line, cells in above:
            if any(map(_MEANT_AS_ADDRESS.fullmatch, cells)):
                yield line, None, cells
            else:
                self.titles.append((line, " ".join(cells).strip()))

    def _entry(self, header: Header, cells: Sequence[str]) -> Entry | None:
        headed = _without_header(cells) if header is None else _under(header, cells)
        row = columns.known_columns(headed)
        hashed, address = _who(row)
        if header and {*map(_address_in, cells[len(header) :])} - {None, address}:
            raise _BadRow("There is an address beyond the last column. Give each its own line.")
        meaning = columns.meaning_of(headed, row, self.given_reason)
        if meaning is NoReason.NONE:
            self.left_out += 1
            return None
        reason = meaning if isinstance(meaning, SuppressionReason) else self.given_reason
        if reason is None:
            # A yes or a no answers a question that we cannot read.
            if meaning is NoReason.UNCLEAR or _YES_OR_NO & {*map(str.lower, cells)}:
                raise _BadRow(f"It is not clear what this person refused. {GIVE_A_REASON}")
            self.bare += 1
            return None
        scope = scope_for(reason)
        if written := row.get("scope"):
            if written.lower() not in [*Scope]:
                raise _BadRow(f"The scope {written[:80]!r} is neither all nor marketing.")
            scope = Scope(written.lower())
        elif reason is SuppressionReason.MANUAL:
            scope = columns.refused_stream(row) or scope
        said, when = row.get("reason", ""), row.get("created_at")
        words = row.get("detail") or (said if " " in said or not columns.label(said) else "")
        detail = scrub(unguard(words)) if words else None
        created_at = columns.time_of(when) if when else None
        self.unread_dates += bool(when and not created_at)
        return Entry(hashed, address, scope, reason, detail or None, created_at)


def _address(cell: str) -> str:
    try:
        return normalise(unguard(cell))
    except BadAddress as error:
        raise _BadRow(f"{cell[:80]!r}: {error}" if cell else "The address is missing.") from None


def _address_in(cell: str) -> str | None:
    with suppress(_BadRow):
        return _address(cell)
    return None


def _under(header: list[str], cells: Sequence[str]) -> dict[str, str]:
    """Of two columns with one heading, the first counts."""
    return dict(reversed([*zip_longest(header, cells[: len(header)], fillvalue="")]))


def _without_header(cells: Sequence[str]) -> dict[str, str]:
    found = {address: cell for cell in reversed(cells) if (address := _address_in(cell))}
    if len(found) > 1:
        raise _BadRow("There are several addresses. Give each a line, or head one column `email`.")
    # With none, the likeliest cell, which is then refused with its cause.
    address, *_ = *found.values(), *filter(_MEANT_AS_ADDRESS.fullmatch, cells), *filter(None, cells)
    said = next((cell for cell in cells if "@" not in cell and columns.label(cell)), None)
    return {"address": address, "reason": said} if said else {"address": address}


def _who(row: dict[str, str]) -> tuple[str, str | None]:
    """The hash, and the address unless the person was erased."""
    typed, hashed = row.get("address", ""), row.get("address_hash", "")
    if typed or not hashed:
        address = _address(typed)
        return hash_of_normal(address), address
    if not _HASH.fullmatch(hashed):
        raise _BadRow("Without an address, address_hash must be 64 hexadecimal digits.")
    return hashed.lower(), None


def store(conn: Connection, entries: Iterator[Entry], *, actor: str) -> int:
    """How many were new. One that exists keeps its first reason."""
    insert = db.upsert(conn, Suppression).on_conflict_do_nothing().returning(Suppression.scope)
    now, new = db.now(conn), 0
    while batch := [*islice(entries, BATCH)]:
        rows = [
            entry._asdict() | {"actor": actor, "created_at": min(entry.created_at or now, now)}
            for entry in batch
        ]
        new += len(conn.execute(insert, rows).all())
    return new
