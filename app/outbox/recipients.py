"""Each address that mail was asked for, and the requests for it that made no job."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, Executable, Text, delete, exists, select, true

from app.base import db
from app.base.vocabulary import SkipReason
from app.outbox import batches
from app.outbox.models import Job, Recipient, SkippedRequest


@db.built_once
def _add_recipients(conn: Connection) -> Executable:
    address, domain = batches.fields(Text(), Text())
    # In one order, so that two callers cannot deadlock. SQLite's upsert needs a WHERE.
    rows = select(address, domain).where(true()).order_by(address)
    return (
        db.upsert(conn, Recipient).from_select(["address", "domain"], rows).on_conflict_do_nothing()
    )


def remember_recipients(conn: Connection, addresses: Collection[str]) -> None:
    """Call it at the end of a transaction: another with the same new address waits till then."""
    rows = ((address, address.rpartition("@")[2]) for address in addresses)
    conn.execute(_add_recipients(conn), batches.parameters(rows))


def forget_unused_recipients(conn: Connection, addresses: Collection[str]) -> None:
    if not addresses:
        return
    these = Recipient.address.in_(addresses)
    # Lock first: of two transactions that each delete one of the last jobs, one must see both.
    conn.execute(db.locking(conn, select(Recipient).where(these).order_by(Recipient.address)))
    has_job = exists().where(Job.recipient == Recipient.address)
    has_skipped = exists().where(SkippedRequest.address == Recipient.address)
    conn.execute(delete(Recipient).where(these, ~has_job, ~has_skipped))


class Skipped(NamedTuple):
    """A request that made no job."""

    address: str
    kind: str
    reason: SkipReason
    # The job that held its key.
    job_id: str = ""
    trigger: str | None = None
    cause: str | None = None
    code: str | None = None
    field: str | None = None


@db.built_once
def _count_skipped(conn: Connection) -> Executable:
    new = db.upsert(conn, SkippedRequest)
    latest = {name: new.excluded[name] for name in ("last_at", "cause", "code", "field")}
    return new.on_conflict_do_update(
        index_elements=SkippedRequest.__mapper__.primary_key,
        set_=latest | {"count": SkippedRequest.count + 1},
    )


def record_all_skipped(conn: Connection, requests: Collection[Skipped]) -> None:
    remember_recipients(conn, [request.address for request in requests])
    count_skipped(conn, requests, db.now(conn))


def count_skipped(conn: Connection, requests: Collection[Skipped], now: datetime) -> None:
    once = {"minute": now.replace(second=0, microsecond=0), "last_at": now, "count": 1}
    # In the order of their key, so that two callers never wait for each other.
    rows = [request._asdict() | once for request in sorted(requests, key=lambda one: one[:4])]
    conn.execute(_count_skipped(conn), rows)


def record_skipped(
    conn: Connection,
    address: str,
    kind: str,
    reason: SkipReason,
    *,
    trigger: str | None,
    job_id: str = "",
) -> None:
    record_all_skipped(conn, [Skipped(address, kind, reason, job_id, trigger)])
