"""The rollups, and the indexes that only the figures need."""

from datetime import datetime
from typing import Any

from sqlalchemy import JSON, text
from sqlalchemy.orm import Mapped, mapped_column

from app.base.tables import Base, Serial
from app.outbox.models import Job, partial_index

WAS_RETRIED = text("attempts > 1")

# Partial, so an enqueue writes to none of these three.
partial_index(
    "ix_jobs_first_attempt", Job.first_attempt_at, where=text("first_attempt_at IS NOT NULL")
)
partial_index("ix_jobs_sent", Job.sent_at, where=text("sent_at IS NOT NULL"))
partial_index(
    "ix_jobs_retried", Job.first_attempt_at, Job.kind, Job.created_at, Job.id, where=WAS_RETRIED
)


class Rollup(Base):
    """Everything that happened from `starts_at` up to `ends_at`. It names no person and no job."""

    __tablename__ = "rollups"

    id: Mapped[int] = mapped_column(Serial, primary_key=True)
    # The step of the window that it serves. The latest span of each grows until it is that long.
    step_seconds: Mapped[int]
    starts_at: Mapped[datetime]
    ends_at: Mapped[datetime]
    # A Tally for each kind and source, under "KIND SOURCE", or "KIND" for mail with no source.
    tallies: Mapped[dict[str, Any]] = mapped_column(JSON)
