"""What all workers share. It lives in SQL, so a Redis flush forgets none of it."""

from datetime import datetime

from sqlalchemy import JSON
from sqlalchemy.orm import Mapped, mapped_column

from app.base.tables import Base, words
from app.base.vocabulary import Ending, Stage


class ProviderState(Base):
    """The breaker and the rate limit of one provider, or of one of `domains`. No row is healthy."""

    __tablename__ = "provider_states"

    role: Mapped[str] = mapped_column(primary_key=True)
    # Set from the fault that blocked it until a probe succeeds.
    blocked_since: Mapped[datetime | None]
    next_probe_at: Mapped[datetime | None]
    failed_probes: Mapped[int] = mapped_column(default=0)
    # The latest different jobs to meet a fault since the last success.
    faults_in_a_row: Mapped[int] = mapped_column(default=0)
    faulted_job_ids: Mapped[list[str | None]] = mapped_column(JSON, default=list)
    last_job_id: Mapped[str | None]
    last_ending: Mapped[Ending | None] = mapped_column(words(Ending))
    last_stage: Mapped[Stage | None] = mapped_column(words(Stage))
    last_rule: Mapped[str | None]
    last_error: Mapped[str | None]
    # The earliest time for the next mail under the rate limit.
    next_slot_at: Mapped[datetime | None]


class Heartbeat(Base):
    __tablename__ = "heartbeats"

    name: Mapped[str] = mapped_column(primary_key=True)
    started_at: Mapped[datetime]
    # A worker sets the first, and an SMTP door the second.
    seen_at: Mapped[datetime | None]
    smtpd_seen_at: Mapped[datetime | None]
    threads: Mapped[int]
    in_hand: Mapped[int]
    reaches_redis: Mapped[bool]


class Pause(Base):
    __tablename__ = "pauses"

    # A kind's name, or EVERYTHING.
    kind: Mapped[str] = mapped_column(primary_key=True)
    actor: Mapped[str]
    created_at: Mapped[datetime]


class RaisedAlert(Base):
    """What the webhook has been told, so that many processes tell it once."""

    __tablename__ = "raised_alerts"

    name: Mapped[str] = mapped_column(primary_key=True)
    title: Mapped[str]
    since: Mapped[datetime]
    announced: Mapped[bool]
    # One process is posting until then; after a failed post, another may try.
    posting_until: Mapped[datetime | None]
