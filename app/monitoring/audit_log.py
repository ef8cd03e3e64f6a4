"""The audit log. An entry is written in the same transaction as the action it tells of."""

from sqlalchemy import Connection, insert, or_, select

from app import db
from app.monitoring.models import AuditEntry


def record(
    conn: Connection, actor: str, action: str, target: str, detail: str | None = None
) -> None:
    entry = {"actor": actor, "action": action, "target": target, "detail": detail}
    conn.execute(insert(AuditEntry), entry | {"at": db.now(conn)})


def entries(conn: Connection, text: str, before: int | None, limit: int) -> list[AuditEntry]:
    """Newest first; `text` may be in any column."""
    query = select(AuditEntry).order_by(AuditEntry.id.desc()).limit(limit)
    if before is not None:
        query = query.where(AuditEntry.id < before)
    if text:
        columns = (AuditEntry.actor, AuditEntry.action, AuditEntry.target, AuditEntry.detail)
        found = [column.icontains(text, autoescape=True) for column in columns]
        # The page shows an action with spaces.
        query = query.where(or_(*found, AuditEntry.action == text.lower().replace(" ", "_")))
    return db.fetch(conn, query)
