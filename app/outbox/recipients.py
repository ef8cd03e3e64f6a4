"""Each address that mail was asked for, and the requests for it that made no job."""

from collections.abc import Collection

from sqlalchemy import Connection, delete, exists, select

from app import db
from app.outbox.models import Job, Recipient, SkippedRequest
from app.vocabulary import SkipReason

_add_recipient = db.built_once(lambda conn: db.upsert(conn, Recipient).on_conflict_do_nothing())


def remember_recipients(conn: Connection, addresses: Collection[str]) -> None:
    """In the order of their address, so that two callers never wait for each other."""
    rows = [{"address": one, "domain": one.rpartition("@")[2]} for one in sorted({*addresses})]
    if rows:
        conn.execute(_add_recipient(conn), rows)


def forget_unused_recipients(conn: Connection, addresses: Collection[str]) -> None:
    if not addresses:
        return
    these = Recipient.address.in_(addresses)
    # Lock first: of two transactions that each delete one of the last jobs, one must see both.
    conn.execute(db.locking(conn, select(Recipient).where(these).order_by(Recipient.address)))
    has_job = exists().where(Job.recipient == Recipient.address)
    has_skipped = exists().where(SkippedRequest.address == Recipient.address)
    conn.execute(delete(Recipient).where(these, ~has_job, ~has_skipped))


def record_skipped(
    conn: Connection,
    address: str,
    kind: str,
    reason: SkipReason,
    *,
    trigger: str | None,
    job_id: str = "",
) -> None:
    now = db.now(conn)
    remember_recipients(conn, [address])
    conn.execute(
        db.upsert(conn, SkippedRequest)
        .values(
            address=address,
            minute=now.replace(second=0, microsecond=0),
            kind=kind,
            reason=reason,
            job_id=job_id,
            trigger=trigger,
            count=1,
            last_at=now,
        )
        .on_conflict_do_update(
            index_elements=["address", "minute", "kind", "reason", "job_id"],
            set_={"count": SkippedRequest.count + 1, "last_at": now},
        )
    )
