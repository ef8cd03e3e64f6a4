"""The feed's order, the endpoints, and what each endpoint has been told."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, BigInteger, ForeignKey, text
from sqlalchemy.orm import Mapped, mapped_column

from app.base.tables import Base, Serial
from app.hooks.attempts import Attempt, succeeded
from app.outbox.models import partial_index

IS_OWED = text("is_owed")


class Span(Base):
    """Events with consecutive ids, which have consecutive positions in the feed."""

    __tablename__ = "feed_spans"

    # That of `first_id`.
    position: Mapped[int] = mapped_column(BigInteger, primary_key=True, autoincrement=False)
    first_id: Mapped[int] = mapped_column(BigInteger)
    # None for SQLite's last span, which reaches the newest event.
    last_id: Mapped[int | None] = mapped_column(BigInteger)
    created_at: Mapped[datetime]


class FeedHead(Base):
    """One row, for PostgreSQL. Whoever locks it may hand out positions."""

    __tablename__ = "feed_head"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    seen_id: Mapped[int] = mapped_column(BigInteger)
    # Ids below that which may yet be committed: [first, last, the transactions that may hold them].
    gaps: Mapped[list[Any]] = mapped_column(JSON)


class Endpoint(Base):
    __tablename__ = "webhook_endpoints"

    id: Mapped[str] = mapped_column(primary_key=True)
    # Scheme, host and port. The rest of the URL may hold a secret, so it is in `sealed`.
    origin: Mapped[str]
    sealed: Mapped[str]
    # Empty for every type.
    types: Mapped[list[str]] = mapped_column(JSON)
    created_at: Mapped[datetime]
    rotated_at: Mapped[datetime | None]
    # The feed has been turned into webhooks up to here.
    position: Mapped[int] = mapped_column(BigInteger)
    # The one worker process that serves it.
    holder: Mapped[str | None]
    held_until: Mapped[datetime | None]
    answered_at: Mapped[datetime | None]
    # These three tell of the requests since the last that succeeded.
    failures: Mapped[int] = mapped_column(default=0)
    failing_since: Mapped[datetime | None]
    last_failure: Mapped[Attempt | None] = mapped_column(JSON(none_as_null=True))

    @property
    def name(self) -> str:
        return f"{self.id} ({self.origin})"


class Webhook(Base):
    """One event for one endpoint. It holds no payload, so an erasure has nothing to do here."""

    __tablename__ = "webhooks"

    endpoint_id: Mapped[str] = mapped_column(
        ForeignKey("webhook_endpoints.id", ondelete="CASCADE"), primary_key=True
    )
    event_id: Mapped[int] = mapped_column(
        Serial, ForeignKey("events.id", ondelete="CASCADE"), primary_key=True, index=True
    )
    # Owed with no due time: its retries are used up.
    is_owed: Mapped[bool]
    due_at: Mapped[datetime | None]
    retries_used: Mapped[int]
    failing_since: Mapped[datetime | None]
    # The latest, oldest first.
    attempts: Mapped[list[Attempt]] = mapped_column(JSON)

    __table_args__ = (partial_index("ix_webhooks_owed", "endpoint_id", "due_at", where=IS_OWED),)

    @property
    def was_accepted(self) -> bool:
        """Also while a replay of it is owed."""
        return any(map(succeeded, self.attempts))
