"""Which of the situations that support can explain a job is in."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto

from sqlalchemy import Connection, select

from app import db
from app.dispatch import breaker, heartbeats, pauses
from app.dispatch.runtime import runtime
from app.outbox.models import Event, Job
from app.outbox.suppressions import suppressed_scopes, suppression_reason
from app.vocabulary import Delivery, EventType, Reason, Scope, Status


class Phase(StrEnum):
    """What a job's state means right now, where no reason or delivery says it."""

    QUEUED = auto()
    SCHEDULED = auto()
    RETRYING = auto()
    PAUSED = auto()
    NO_WORKER = auto()
    PROVIDER_BLOCKED = auto()
    WILL_BE_STOPPED = auto()
    OVERDUE = auto()
    SENDING = auto()
    CANCELLING = auto()
    STALLED = auto()
    ACCEPTED = auto()
    # Only a job's events tell these two.
    DEFERRED = auto()
    SOFT_BOUNCED = auto()


Situation = Phase | Reason | Delivery


@dataclass(frozen=True)
class Surroundings:
    """What bears on a job without being written on it."""

    now: datetime
    paused: Collection[str]
    has_worker: bool
    providers_blocked: bool
    suppressed: set[tuple[str, Scope]]

    def stop(self, job: Job) -> Reason | None:
        return suppression_reason(self.suppressed, job.address_hash, job.unsubscribable)

    def is_paused(self, job: Job) -> bool:
        return job.kind in self.paused or pauses.EVERYTHING in self.paused


def surroundings_of(conn: Connection, jobs: Collection[Job]) -> Surroundings:
    states = breaker.states(conn)
    providers = runtime().settings.providers
    return Surroundings(
        now=db.now(conn),
        paused=pauses.paused_kinds(conn),
        has_worker=bool(heartbeats.live_workers(conn)),
        providers_blocked=all(breaker.is_blocked(states.get(p.role)) for p in providers),
        suppressed=suppressed_scopes(conn, {job.address_hash for job in jobs}),
    )


def situation_of(job: Job, around: Surroundings) -> Situation:
    # The provider can also report on a mail that was dismissed after an unknown outcome.
    if job.delivery:
        return Delivery(job.delivery)
    if job.status is Status.SENT:
        return Phase.ACCEPTED
    if job.reason:
        return job.reason
    if job.lease_expires_at:
        if job.lease_expires_at < around.now:
            return Phase.STALLED
        return Phase.CANCELLING if job.cancel_reason else Phase.SENDING
    return _waiting(job, around)


def situation_and_rule(
    conn: Connection, job: Job, around: Surroundings
) -> tuple[Situation, str | None]:
    """With what the provider's events add, and the reply rule that explains it."""
    situation = situation_of(job, around)
    reports = select(Event.detail).filter_by(job_id=job.id).order_by(Event.id)
    if situation is Delivery.BOUNCED:
        bounces = [one or {} for one in conn.scalars(reports.filter_by(type=EventType.BOUNCED))]
        if hard := [bounce for bounce in bounces if bounce.get("hard")]:
            return situation, hard[-1].get("rule")
        return Phase.SOFT_BOUNCED, bounces[-1].get("rule") if bounces else None
    if situation is Phase.ACCEPTED:
        is_deferred = conn.execute(reports.filter_by(type=EventType.DEFERRED).limit(1)).first()
        return Phase.DEFERRED if is_deferred else situation, None
    return situation, None if job.delivery else job.last_rule


def is_probably_delivered(job: Job) -> bool:
    """An attempt got no answer, and nothing since says how it went."""
    is_settled = job.status is Status.SENT or job.delivery or job.reason is Reason.BAD_ADDRESS
    return job.maybe_sent and not is_settled


def is_erased(job: Job) -> bool:
    return not job.recipient


def _waiting(job: Job, around: Surroundings) -> Phase:
    """The first thing that stands between the job and its next attempt."""
    is_due = (job.next_attempt_at or around.now) <= around.now
    obstacles = {
        Phase.WILL_BE_STOPPED: around.stop(job),
        Phase.OVERDUE: job.deadline_at <= around.now,
        Phase.SCHEDULED: not is_due and job.attempts == 0,
        Phase.PAUSED: around.is_paused(job),
        Phase.NO_WORKER: is_due and not around.has_worker,
        Phase.PROVIDER_BLOCKED: around.providers_blocked,
        Phase.RETRYING: not is_due,
    }
    return next((phase for phase, applies in obstacles.items() if applies), Phase.QUEUED)
