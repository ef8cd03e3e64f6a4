"""Erasure and pruning of what the providers have reported."""

from datetime import datetime

from sqlalchemy import Connection, delete, or_, select, update

from app import db
from app.feedback.models import Confirmation, ProviderEvent, UsedSignature
from app.feedback.subscriptions import CONFIRMATION_LIFE
from app.providers.authentication import SIGNATURE_LIFE


def erase_feedback(conn: Connection, address: str) -> int:
    """Blank the events that are about an address, or quote it, and count them."""
    quotes_it = ProviderEvent.reply.icontains(address, autoescape=True)
    return conn.execute(
        update(ProviderEvent)
        .where(ProviderEvent.address.is_not(None), or_(ProviderEvent.address == address, quotes_it))
        .values(address=None, reply=None, awaited_id=None)
    ).rowcount


def prune_feedback(conn: Connection, before: datetime, limit: int) -> int:
    """Delete up to `limit` rows: events received before `before`, and whatever has run out."""
    now = db.now(conn)
    pruned = 0
    for model, key, cutoff in (
        (ProviderEvent, ProviderEvent.key, before),
        # Twice its life, as a signature may be dated ahead.
        (UsedSignature, UsedSignature.signature_hash, now - 2 * SIGNATURE_LIFE),
        (Confirmation, Confirmation.id, now - CONFIRMATION_LIFE),
    ):
        old = select(key).where(model.received_at < cutoff).limit(limit - pruned)
        pruned += conn.execute(delete(model).where(key.in_(old))).rowcount
    return pruned
