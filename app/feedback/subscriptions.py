"""SNS subscriptions that wait for an admin. Acuse itself never opens a link that it was sent."""

from datetime import timedelta

from sqlalchemy import Connection, delete, select

from app.base import db
from app.feedback.models import Confirmation
from app.providers.reports import SubscriptionRequest

# SNS's token is dead by then.
CONFIRMATION_LIFE = timedelta(days=2)


def remember_confirmation(conn: Connection, request: SubscriptionRequest) -> None:
    latest = {"url": request.url, "received_at": db.now(conn)}
    conn.execute(
        db.upsert(conn, Confirmation)
        .values(topic=request.topic, **latest)
        .on_conflict_do_update(index_elements=["topic"], set_=latest)
    )


def pending_confirmations(conn: Connection) -> list[Confirmation]:
    alive = Confirmation.received_at > db.now(conn) - CONFIRMATION_LIFE
    return db.fetch(conn, select(Confirmation).where(alive).order_by(Confirmation.id))


def dismiss_confirmation(conn: Connection, id: int) -> bool:
    if not 0 < id < 2**63:
        return False
    return conn.execute(delete(Confirmation).where(Confirmation.id == id)).rowcount > 0
