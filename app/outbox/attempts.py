"""What passes between the outbox and a worker: a claimed job going out, an attempt coming back."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from app.base.vocabulary import NamedBy
from app.outbox.models import Job
from app.providers.interface import Outcome


class Lease(NamedTuple):
    """The right to make one attempt. `attempt` is the fencing token."""

    job_id: str
    attempt: int


class ClaimedJob(NamedTuple):
    """The columns of a job that a worker needs."""

    id: str
    attempts: int
    kind: str
    named_by: NamedBy | None
    priority: int
    template_version: int
    locale: str
    recipient: str
    address_hash: str
    variables: dict[str, Any]
    secrets: str | None
    message_id: str
    unsubscribable: bool
    created_at: datetime
    first_attempt_at: datetime
    group_id: str | None
    message_size: int | None
    request_key: str | None
    doubt_since: datetime | None

    @property
    def lease(self) -> Lease:
        return Lease(self.id, self.attempts)


CLAIMED_COLUMNS = tuple(getattr(Job, name) for name in ClaimedJob._fields)


@dataclass(frozen=True)
class Attempt:
    """One that has ended. Its outcome is already fit to store."""

    lease: Lease
    outcome: Outcome
    actor: str
    provider: str | None = None
    duration_ms: int | None = None
    is_probe: bool = False
