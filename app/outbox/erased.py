"""Who has been erased, by hash, so that text which arrives or is opened later can omit them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime

from sqlalchemy import Connection, select, union
from sqlalchemy.orm import Mapped, mapped_column

from app.addresses.normal_form import BadAddress, address_hash, normalise
from app.base import db
from app.base.tables import Base
from app.outbox.models import Job, Recipient, Suppression

ERASED = "[erased]"
# "550-" starts a line of a reply, not an address.
_ADDRESS = re.compile(r"\b(?!\d{3}-)\w[\w.+'%-]{0,63}@[\w.-]*\w")
_MOST_ASKED = 10_000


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
    if not by_hash:
        return set()
    traces = union(
        select(ErasedAddress.address_hash).where(ErasedAddress.address_hash.in_(by_hash)),
        select(Job.address_hash).filter_by(recipient="").where(Job.address_hash.in_(by_hash)),
        select(Suppression.address_hash)
        .filter_by(address=None)
        .where(Suppression.address_hash.in_(by_hash)),
    )
    erased = {by_hash[hashed] for hashed in conn.scalars(traces)}
    return erased - {*conn.scalars(select(Recipient.address).where(Recipient.address.in_(erased)))}


def without_erased(conn: Connection, text: str) -> str:
    normal = {}
    for quoted in _ADDRESS.findall(text)[:_MOST_ASKED]:
        with suppress(BadAddress):
            normal[quoted] = normalise(quoted)
    erased = erased_among(conn, normal.values())
    return _ADDRESS.sub(lambda found: ERASED if normal.get(found[0]) in erased else found[0], text)
