"""Deletes history older than RETENTION_DAYS, in small batches, from any number of workers."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Engine, delete, select, tuple_

from app.accounts.support import prune_accounts
from app.base import db
from app.base.settings import Settings
from app.base.vocabulary import Status
from app.feedback.models import Confirmation, ProviderEvent, UsedSignature
from app.feedback.subscriptions import CONFIRMATION_LIFE
from app.hooks import feed
from app.monitoring.definitions import Time
from app.outbox import messages
from app.outbox.audit_log import AuditEntry
from app.outbox.erased import ErasedAddress
from app.outbox.models import DedupeKey, Job, SkippedRequest
from app.outbox.recipients import forget_unused_recipients
from app.providers.authentication import SIGNATURE_LIFE

BATCH = 200

# Deletes up to so many rows from before a time, and counts them.
Pruner = Callable[[Connection, datetime, int], int]


def prune(engine: Engine, settings: Settings) -> bool:
    """One batch from each table. True while more may be left."""
    history = timedelta(days=settings.retention_days)
    lives: dict[Pruner, timedelta] = {
        _jobs: history,
        messages.wipe_old: timedelta(days=settings.message_retention_days),
        feed.prune_spans: history,
        _skipped_requests: history,
        prune_accounts: history,
        _by_age(AuditEntry.at): history,
        _by_age(ErasedAddress.at): history,
        _by_age(ProviderEvent.received_at): history,
        # Twice its life, as a signature may be dated ahead.
        _by_age(UsedSignature.received_at): 2 * SIGNATURE_LIFE,
        _by_age(Confirmation.received_at): CONFIRMATION_LIFE,
    }
    counts = []
    for pruner, life in lives.items():
        with engine.begin() as conn:
            counts.append(pruner(conn, db.now(conn) - life, BATCH))
    return max(counts) >= BATCH


def _jobs(conn: Connection, before: datetime, limit: int) -> int:
    """Events and dedupe keys go with their job. A failed job still waits for a person."""
    old = select(Job.id).where(
        Job.created_at < before,
        Job.ended_at < before,
        Job.status.in_([Status.SENT, Status.CANCELLED]),
    )
    old = old.order_by(Job.created_at).limit(limit)
    found = conn.scalars(db.locking(conn, old, skip_locked=True)).all()
    # A request locks key, then job. Waiting here for a key in use could deadlock with it.
    keyed = select(DedupeKey.key_hash, DedupeKey.job_id).where(DedupeKey.job_id.in_(found))
    locked = {*conn.execute(db.locking(conn, keyed, skip_locked=True))}
    in_use = {key.job_id for key in {*conn.execute(keyed)} - locked}
    gone = delete(Job).where(Job.id.in_({*found} - in_use)).returning(Job.recipient, Job.group_id)
    with feed.keeping_positions(conn):
        deleted = conn.execute(gone).all()
    messages.forget_unused(conn, {job.group_id for job in deleted if job.group_id})
    forget_unused_recipients(conn, {job.recipient for job in deleted})
    return len(found) if len(in_use) < len(found) else 0


def _skipped_requests(conn: Connection, before: datetime, limit: int) -> int:
    gone = _delete_old(SkippedRequest.minute, conn, before, limit)
    forget_unused_recipients(conn, [key.address for key in gone])
    return len(gone)


def _by_age(time: Time) -> Pruner:
    return lambda *batch: len(_delete_old(time, *batch))


def _delete_old(time: Time, conn: Connection, before: datetime, limit: int) -> Sequence[Any]:
    """The primary key of each row that went."""
    key = time.class_.__mapper__.primary_key
    old = db.locking(conn, select(*key).where(time < before).limit(limit), skip_locked=True)
    return conn.execute(delete(time.class_).where(tuple_(*key).in_(old)).returning(*key)).all()
