"""The audit log. An entry is written in the same transaction as the action it tells of."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Row, insert, or_, select
from sqlalchemy.orm import Mapped, mapped_column

from app.addresses.normal_form import BadAddress, ascii_labels, normalise
from app.base import db
from app.base.tables import Base, Serial
from app.outbox.models import Job


class AuditEntry(Base):
    """A recipient is named only in `target` and `detail`, where an erasure looks."""

    __tablename__ = "audit_entries"

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    at: Mapped[datetime] = mapped_column(index=True)
    actor: Mapped[str]
    action: Mapped[str]
    target: Mapped[str]
    detail: Mapped[str | None]


def record(
    conn: Connection, actor: str, action: str, target: str, detail: str | None = None
) -> None:
    entry = {"actor": actor, "action": action, "target": target, "detail": detail}
    conn.execute(insert(AuditEntry), entry | {"at": db.now(conn)})


def entries(
    conn: Connection, text: str, actions: Sequence[str], before: int | None, limit: int
) -> Sequence[Row[*tuple[Any, ...]]]:
    """Newest first, each with the `recipient` of its job. `text` may be in any column.

    `actions` are those that the reader knows by that text.
    """
    query = select(AuditEntry, Job.recipient).outerjoin(Job, Job.id == AuditEntry.target)
    if before is not None:
        query = query.where(AuditEntry.id < before)
    if text:
        columns = (AuditEntry.actor, AuditEntry.action, AuditEntry.target, AuditEntry.detail)
        found = [
            column.icontains(spelling, autoescape=True)
            for column in (*columns, Job.recipient)
            for spelling in {text, _as_stored(text)}
        ]
        query = query.where(or_(*found, AuditEntry.action.in_(actions)))
    return conn.execute(query.order_by(AuditEntry.id.desc()).limit(limit)).all()


def _as_stored(text: str) -> str:
    """An address, or part of one, as it is kept: `bücher.example` is in ASCII."""
    try:
        return normalise(text)
    except BadAddress:
        return ascii_labels(text)
