"""What is remembered of the providers' requests. Never their bodies."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, text
from sqlalchemy.orm import Mapped, mapped_column

from app.base.tables import Base, Serial, words
from app.base.vocabulary import EventType
from app.outbox.models import partial_index

IS_EARLY = text("awaited_id IS NOT NULL")


class ProviderEvent(Base):
    """Each event once. It outlives an erasure, so that a repeat is still known for one."""

    __tablename__ = "provider_events"

    key: Mapped[str] = mapped_column(primary_key=True)
    received_at: Mapped[datetime] = mapped_column(index=True)
    actor: Mapped[str]
    provider: Mapped[str]
    type: Mapped[EventType] = mapped_column(words(EventType))
    detail: Mapped[dict[str, Any]] = mapped_column(JSON)
    job_id: Mapped[str | None]
    # Kept here only while the event has no job, whose timeline would hold them.
    address: Mapped[str | None]
    reply: Mapped[str | None]
    # The provider's id for the mail, when a worker may be about to store the same one.
    awaited_id: Mapped[str | None]

    __table_args__ = (
        partial_index("ix_provider_events_early", "received_at", where=IS_EARLY),
        partial_index("ix_provider_events_address", "address", where=text("address IS NOT NULL")),
    )


class UsedSignature(Base):
    __tablename__ = "webhook_signatures"

    signature_hash: Mapped[str] = mapped_column(primary_key=True)
    content_hash: Mapped[str]
    received_at: Mapped[datetime] = mapped_column(index=True)


class Confirmation(Base):
    """An SNS topic that waits for an admin to open its link."""

    __tablename__ = "sns_confirmations"

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    topic: Mapped[str] = mapped_column(unique=True)
    url: Mapped[str]
    received_at: Mapped[datetime]


class BounceSource(Base):
    """A way by which returned mail reaches us: the API, or a mailbox and our place in it."""

    __tablename__ = "bounce_sources"

    name: Mapped[str] = mapped_column(primary_key=True)
    # A mail's UID means nothing once the mailbox has another UIDVALIDITY.
    uid_validity: Mapped[int | None] = mapped_column(BigInteger)
    last_uid: Mapped[int | None] = mapped_column(BigInteger)
    # No worker reads it before then.
    due_at: Mapped[datetime | None]
    failing_since: Mapped[datetime | None]
