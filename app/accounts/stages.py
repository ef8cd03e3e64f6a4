"""How far a mail has come, as anyone may be told: never its kind, nor why it was stopped."""

from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum, auto

from sqlalchemy import Connection, select

from app.base.vocabulary import Delivery, Ending, Reason, Status
from app.outbox.models import Event, Job
from app.outbox.states import is_probably_delivered, state_of

NOTICE_LASTS = timedelta(days=7)
POLLED_FOR = timedelta(minutes=30)
# Untried for this long, a mail is late: the provider is blocked, or no worker runs.
LATE_AFTER = timedelta(seconds=30)
# A stopped mail must read like a refused one. Every other reason says nothing of the address.
_ABOUT_THE_ADDRESS = (
    Reason.BAD_ADDRESS,
    Reason.REJECTED,
    Reason.SUPPRESSED,
    Reason.UNSUBSCRIBED,
    Reason.NOT_ALLOWED,
)


class Stage(StrEnum):
    QUEUED = auto()
    SENT = auto()
    DELIVERED = auto()
    DELAYED = auto()
    UNDELIVERABLE = auto()
    NOT_SENT = auto()
    # Only our own signup reaches these two.
    CONFIRMED = auto()
    WITHDRAWN = auto()


_POLL_SECONDS = {
    Stage.QUEUED: 1,
    Stage.DELAYED: 3,
    Stage.SENT: 5,
    Stage.DELIVERED: 5,
    # Support may requeue it.
    Stage.UNDELIVERABLE: 10,
    Stage.NOT_SENT: 10,
}


@dataclass(frozen=True)
class Progress:
    stage: Stage
    # None when it is no longer polled.
    poll_seconds: int | None = None
    # Seconds until a resend would make a new mail.
    cooldown: int = 0
    is_mailbox_full: bool = False

    @property
    def is_over(self) -> bool:
        return self.stage in (Stage.CONFIRMED, Stage.WITHDRAWN)

    @property
    def mark(self) -> str:
        """Differs whenever the page must be redrawn."""
        return f"{self.stage}-{self.poll_seconds or 0}-{self.is_mailbox_full:d}"


def progress_of_job(conn: Connection, job: Job, waited: timedelta) -> Progress:
    """`waited` is negative for a mail that is scheduled."""
    stage = stage_of(conn, job, waited)
    return Progress(stage, _POLL_SECONDS[stage] if abs(waited) < POLLED_FOR else None)


def stage_of(conn: Connection, job: Job, waited: timedelta = timedelta(0)) -> Stage:
    state = state_of(job)
    if state in (Delivery.DELIVERED, Delivery.COMPLAINED):
        return Stage.DELIVERED
    details = select(Event.detail).where(Event.job_id == job.id)
    attempts = filter(None, conn.scalars(details)) if job.maybe_sent else ()
    # Kinds differ in what follows an unknown outcome, so the page must not.
    # `no_longer_needed`: an earlier mail reached them, and was used from another signup.
    if is_probably_delivered(job, attempts) or state in (Status.SENT, Reason.NO_LONGER_NEEDED):
        return Stage.SENT
    if state in (Status.PENDING, Status.PROCESSING):
        return Stage.DELAYED if job.last_ending or waited >= LATE_AFTER else Stage.QUEUED
    # A mail that was dismissed has lost its first reason, but not its last ending.
    if job.delivery or job.reason in _ABOUT_THE_ADDRESS or job.last_ending is Ending.RECIPIENT:
        return Stage.UNDELIVERABLE
    return Stage.NOT_SENT
