"""The outbox's tables. Only `transitions` changes a job's status."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    CheckConstraint,
    ForeignKey,
    Index,
    SmallInteger,
    TextClause,
    text,
)
from sqlalchemy.orm import Mapped, mapped_column

from app.base.tables import Base, Serial, words
from app.base.vocabulary import (
    Delivery,
    Ending,
    EventType,
    ListedAs,
    NamedBy,
    Reason,
    Scope,
    SkipReason,
    Status,
    SuppressionReason,
)
from app.content.ready_made import Attached

# A partial index serves a query only if both hold the same literal, not a bound parameter.
IS_PENDING = text("status = 'pending'")
IS_PROCESSING = text("status = 'processing'")
IS_FAILED = text("status = 'failed'")
IS_FAILED_WITH_SECRETS = text("status = 'failed' AND secrets IS NOT NULL")
IS_STORED = text("group_id IS NOT NULL")
IS_KEPT = text("chunks IS NOT NULL")
# BCP 47's tag for "undetermined".
UNKNOWN_LOCALE = "und"


def partial_index(name: str, *columns: Any, where: TextClause) -> Index:
    return Index(name, *columns, postgresql_where=where, sqlite_where=where)


class Job(Base):
    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    # None on some jobs that a release without it stored.
    named_by: Mapped[NamedBy | None] = mapped_column(words(NamedBy))
    # 0 for ready-made mail.
    template_version: Mapped[int]
    # UNKNOWN_LOCALE for ready-made mail that does not say its language.
    locale: Mapped[str]
    recipient: Mapped[str]
    # As the mail's To or Cc gives it.
    recipient_name: Mapped[str | None]
    address_hash: Mapped[str]
    variables: Mapped[dict[str, Any]] = mapped_column(JSON)
    # Encrypted, and wiped once it is of no more use; `has_secrets` stays.
    secrets: Mapped[str | None]
    has_secrets: Mapped[bool]
    message_id: Mapped[str]
    # Fit to show. None on jobs that a release without it stored.
    subject: Mapped[str | None]
    # Keyed, and of the whole subject: two that look alike with their codes hidden differ in it.
    subject_digest: Mapped[str | None]
    tags: Mapped[dict[str, str] | None] = mapped_column(JSON(none_as_null=True))
    # These three are set when the job sends a stored Message, whose id is `group_id`.
    group_id: Mapped[str | None]
    listed_as: Mapped[ListedAs | None] = mapped_column(words(ListedAs))
    message_size: Mapped[int | None]

    user_id: Mapped[str | None]
    trigger: Mapped[str | None]
    request_id: Mapped[str | None]
    # The name of the API key that handed it over.
    source: Mapped[str | None]
    copy_of: Mapped[str | None]
    dedupe_key: Mapped[str]
    key_is_derived: Mapped[bool]
    fingerprint: Mapped[str]

    # The kind's rules as they stood at enqueue, so that any worker can apply them.
    priority: Mapped[int] = mapped_column(SmallInteger)
    cooldown_seconds: Mapped[int | None]
    deadline_seconds: Mapped[int]
    resend_unknown: Mapped[bool]
    unsubscribable: Mapped[bool]

    status: Mapped[Status] = mapped_column(words(Status))
    reason: Mapped[Reason | None] = mapped_column(words(Reason))
    # Only grows, so it is also the lease's fencing token.
    attempts: Mapped[int] = mapped_column(default=0)
    retries_used: Mapped[int] = mapped_column(default=0)
    maybe_sent: Mapped[bool] = mapped_column(default=False)
    last_error: Mapped[str | None]
    last_ending: Mapped[Ending | None] = mapped_column(words(Ending))
    # The reply rule behind `last_ending`, whose sentence `replies.explain` gives.
    last_rule: Mapped[str | None]
    # A cancellation that came while the mail was being handed over.
    cancel_reason: Mapped[Reason | None] = mapped_column(words(Reason))

    created_at: Mapped[datetime]
    # When the first attempt fell due: queue time runs from here.
    due_at: Mapped[datetime]
    next_attempt_at: Mapped[datetime | None]
    deadline_at: Mapped[datetime]
    expires_at: Mapped[datetime | None]
    hurried_at: Mapped[datetime | None]
    first_attempt_at: Mapped[datetime | None]
    lease_expires_at: Mapped[datetime | None]
    # The mark of the attempt under way, and the time of the latest such mark.
    handing_over: Mapped[bool] = mapped_column(default=False)
    handed_over_at: Mapped[datetime | None]
    # See `doubt`. Both are wiped when the job ends.
    request_key: Mapped[str | None]
    doubt_since: Mapped[datetime | None]
    sent_at: Mapped[datetime | None]
    # When it became sent, failed or cancelled.
    ended_at: Mapped[datetime | None]

    provider: Mapped[str | None]
    provider_reply: Mapped[str | None]
    provider_message_id: Mapped[str | None]
    delivery: Mapped[Delivery | None] = mapped_column(words(Delivery))

    __table_args__ = (
        CheckConstraint(
            "status IN ('pending', 'processing', 'sent', 'failed', 'cancelled')", name="status"
        ),
        CheckConstraint("(status IN ('failed', 'cancelled')) = (reason IS NOT NULL)", "reason"),
        CheckConstraint("(status = 'pending') = (next_attempt_at IS NOT NULL)", "due"),
        CheckConstraint("(status = 'processing') = (lease_expires_at IS NOT NULL)", "lease"),
        CheckConstraint("status NOT IN ('sent', 'cancelled') OR secrets IS NULL", "wiped"),
        # With the kind in it, a large backlog is counted without reading its rows.
        partial_index("ix_jobs_due", "priority", "next_attempt_at", "kind", where=IS_PENDING),
        partial_index("ix_jobs_deadline", "deadline_at", where=IS_PENDING),
        partial_index("ix_jobs_lease", "lease_expires_at", where=IS_PROCESSING),
        partial_index("ix_jobs_failed", "ended_at", where=IS_FAILED),
        partial_index("ix_jobs_failed_secrets", "ended_at", where=IS_FAILED_WITH_SECRETS),
        partial_index("ix_jobs_user", "user_id", where=text("user_id IS NOT NULL")),
        partial_index(
            "ix_jobs_provider_id",
            "provider_message_id",
            where=text("provider_message_id IS NOT NULL"),
        ),
        partial_index(
            "ix_jobs_source", "source", "created_at", "id", where=text("source IS NOT NULL")
        ),
        partial_index("ix_jobs_request_id", "request_id", where=text("request_id IS NOT NULL")),
        partial_index("ix_jobs_group", "group_id", where=IS_STORED),
        # Any other job's Message-ID holds its id.
        partial_index("ix_jobs_message_id", "message_id", where=IS_STORED),
        # Searches and counts pass over a large backlog without reading its rows.
        Index("ix_jobs_created", "created_at", "id", "kind", "recipient"),
        Index("ix_jobs_recipient", "recipient", "created_at"),
        Index("ix_jobs_dedupe_key", "dedupe_key"),
    )

    @property
    def language(self) -> str | None:
        return None if self.locale == UNKNOWN_LOCALE else self.locale


class Message(Base):
    """A stored message. Its content is in chunks, which go long before this record does."""

    __tablename__ = "messages"

    # The id of its first job.
    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[datetime]
    # The envelope's sender and the From header. None: those of the kind or the provider.
    sender: Mapped[str | None]
    shown_from: Mapped[str | None]
    # The caller's own X- headers, without links.
    headers: Mapped[dict[str, str]] = mapped_column(JSON)
    attachments: Mapped[list[Attached]] = mapped_column(JSON)
    # None once the content has gone.
    chunks: Mapped[int | None]
    is_private: Mapped[bool]
    # One of its recipients was erased. It is kept only while another has yet to get it.
    is_erased: Mapped[bool] = mapped_column(default=False)

    __table_args__ = (partial_index("ix_messages_kept", "is_erased", "created_at", where=IS_KEPT),)


class MessageChunk(Base):
    __tablename__ = "message_chunks"

    message_id: Mapped[str] = mapped_column(
        ForeignKey("messages.id", ondelete="CASCADE"), primary_key=True
    )
    number: Mapped[int] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class Event(Base):
    __tablename__ = "events"

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    at: Mapped[datetime]
    type: Mapped[EventType] = mapped_column(words(EventType))
    # Who or what: `app`, `sweeper`, `cli`, `worker:NAME`, `staff:ADDRESS`, `api:KEY_NAME`...
    actor: Mapped[str]
    attempt: Mapped[int | None]
    provider: Mapped[str | None]
    reply: Mapped[str | None]
    duration_ms: Mapped[int | None]
    # Small facts: reason, ending, rule, stage, next_attempt_at. Only `warnings` may quote a person.
    detail: Mapped[dict[str, Any] | None] = mapped_column(JSON(none_as_null=True))


class UsedTemplate(Base):
    """A text that mail was asked for with. Not unique, so that no request waits for another."""

    __tablename__ = "used_templates"

    id: Mapped[int] = mapped_column(primary_key=True)
    kind: Mapped[str]
    version: Mapped[int]
    locale: Mapped[str]
    digest: Mapped[str]


class DedupeKey(Base):
    """The latest job to take a key. Whether it still holds it follows from that job's state."""

    __tablename__ = "dedupe_keys"

    key_hash: Mapped[str] = mapped_column(primary_key=True)
    # Deferred, because the key is taken before its job is written.
    job_id: Mapped[str] = mapped_column(
        ForeignKey("jobs.id", ondelete="CASCADE", deferrable=True, initially="DEFERRED"),
        index=True,
    )


class SkippedRequest(Base):
    """Requests that made no job. Repeats within one minute share a row."""

    __tablename__ = "skipped_requests"

    address: Mapped[str] = mapped_column(primary_key=True)
    minute: Mapped[datetime] = mapped_column(primary_key=True, index=True)
    kind: Mapped[str] = mapped_column(primary_key=True)
    reason: Mapped[SkipReason] = mapped_column(words(SkipReason), primary_key=True)
    # The job that held the key, or "".
    job_id: Mapped[str] = mapped_column(primary_key=True, index=True)
    trigger: Mapped[str | None]
    # Why the latest of them was refused, as its caller was told.
    cause: Mapped[str | None]
    code: Mapped[str | None]
    field: Mapped[str | None]
    count: Mapped[int]
    last_at: Mapped[datetime]


class Recipient(Base):
    """Each address that mail was asked for, once: partial and near searches read this."""

    __tablename__ = "recipients"

    address: Mapped[str] = mapped_column(primary_key=True)
    domain: Mapped[str] = mapped_column(index=True)


class Suppression(Base):
    __tablename__ = "suppressions"

    address_hash: Mapped[str] = mapped_column(primary_key=True)
    scope: Mapped[Scope] = mapped_column(words(Scope), primary_key=True)
    # None once the person is erased: the hash alone keeps the mail stopped.
    address: Mapped[str | None]
    reason: Mapped[SuppressionReason] = mapped_column(words(SuppressionReason))
    detail: Mapped[str | None]
    source_job_id: Mapped[str | None]
    actor: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(index=True)
