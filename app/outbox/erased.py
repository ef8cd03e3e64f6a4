"""Who has been erased, by hash, and how text that quotes such an address is rid of it."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from urllib.parse import quote

from sqlalchemy import Connection, select, union_all
from sqlalchemy.orm import Mapped, mapped_column

from app.addresses.normal_form import MAX_LOCAL_PART, BadAddress, address_hash, display, normalise
from app.base import db
from app.base.tables import Base
from app.base.vocabulary import HIDDEN
from app.outbox.models import Job, Recipient, Suppression

ERASED = "[erased]"
# With a letter on either side it is another address: mariana@, or @example.com for @example.co.
# So it is before a country's ending, unlike a file's. `%3A` is no letter, but a colon in a URL.
_START = r"(?:(?<![a-z])|(?<=%[0-9a-f]{2}))"
_END = r"(?![a-z]|\.(?!gz|xz|js|md|db)[a-z]{2}\b)"
_WORD_WITH_AT = re.compile(r"(?<![\w.+'%-])[\w.+'%-]++@[\w.-]{0,254}\w")
# Under SQLite's limit for the values in one statement.
_MOST_ASKED = 30_000


class ErasedAddress(Base):
    __tablename__ = "erased_addresses"

    address_hash: Mapped[str] = mapped_column(primary_key=True)
    at: Mapped[datetime]


def remember_erasure(conn: Connection, address: str) -> None:
    now = db.now(conn)
    row = db.upsert(conn, ErasedAddress).values(address_hash=address_hash(address), at=now)
    conn.execute(row.on_conflict_do_update(index_elements=["address_hash"], set_={"at": now}))


def erased_among(conn: Connection, addresses: Iterable[str]) -> set[str]:
    """Someone for whom mail has been asked for since has come back, and is not among them."""
    by_hash = {address_hash(address): address for address in addresses}
    traces = union_all(
        select(ErasedAddress.address_hash),
        select(Job.address_hash).filter_by(recipient=""),
        select(Suppression.address_hash).filter_by(address=None),
    ).subquery()
    found = select(traces).where(traces.c.address_hash.in_(by_hash)).distinct()
    erased = {by_hash[hashed] for hashed in conn.scalars(found)} if by_hash else set()
    return erased - _recipients_among(conn, erased)


def _recipients_among(conn: Connection, addresses: Collection[str]) -> set[str]:
    known = select(Recipient.address).where(Recipient.address.in_(addresses))
    return {*conn.scalars(known)} if addresses else set()


def without_erased(conn: Connection, text: str) -> str:
    """Only hashes are kept, so each stretch of the text that could be an address is looked up."""
    stretches = [*islice(_stretches(text), _MOST_ASKED)]
    if len(stretches) == _MOST_ASKED:
        return _WORD_WITH_AT.sub(HIDDEN, text)
    addresses = set()
    for stretch in stretches:
        with suppress(BadAddress):
            addresses.add(normalise(stretch))
    erased = erased_among(conn, addresses)
    if not erased:
        return text
    longer = [address for address in addresses if any(one in address for one in erased)]
    return hide(finder(erased, _recipients_among(conn, longer)), text)


def _stretches(text: str) -> Iterator[str]:
    for word in {*_WORD_WITH_AT.findall(text)}:
        before, _, after = word.partition("@")
        names = re.findall(rf"(?i){_START}(?=(\w.*))", before[-MAX_LOCAL_PART:])
        for end in re.finditer(rf"(?i)[^\W\d_]{_END}", after):
            yield from (f"{name}@{after[: end.end()]}" for name in names)


def finder(addresses: Iterable[str], others: Collection[str] = ()) -> re.Pattern[str]:
    """Finds them in any spelling, also inside an id or a file name, but not inside the `others`."""
    # Tried first, so that j.ana@example.com is passed over whole when ana@example.com is erased.
    kept = f"(?P<other>{_any_spelling(others)})|" if others else ""
    return re.compile(kept + _any_spelling(addresses), re.IGNORECASE)


def hide(found_by: re.Pattern[str], text: str) -> str:
    return found_by.sub(lambda found: found[0] if found.lastgroup else ERASED, text)


def spellings(address: str) -> set[str]:
    """As it is, as a URL holds it, and as an envelope's sender does (bounce+ana=example.com@)."""
    return {address, quote(address, safe=""), quote(address, safe="+"), address.replace("@", "=")}


def _any_spelling(addresses: Iterable[str]) -> str:
    found = set()
    for address in addresses:
        for form in (address, display(address), unicodedata.normalize("NFD", display(address))):
            found |= spellings(form)
    longest_first = sorted(found, key=len, reverse=True)
    return f"{_START}(?:{'|'.join(map(re.escape, longest_first))}){_END}"
