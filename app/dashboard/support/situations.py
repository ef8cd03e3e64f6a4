"""One account of a mail's situation: its row, and everything else that bears on it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum, auto
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from app.accounts.support import Account, LinkState, account_for, links_of
from app.addresses import typos
from app.base import db
from app.base.settings import Settings
from app.base.vocabulary import Delivery, EventType, Reason, Status
from app.dashboard.copies import copy_refusal
from app.dispatch import breaker, domains, heartbeats, pauses
from app.outbox.dedupe import latest_job_id
from app.outbox.models import Event, Job
from app.outbox.refusals import Refused, requeue_refusal, suppression_refusal
from app.outbox.states import State, state_of
from app.outbox.suppressions import suppressed_scopes, suppression_reason

MOST_LATER_JOBS = 50


class Phase(StrEnum):
    """What a job's state means right now, where the state alone would say too little."""

    SCHEDULED = auto()
    RETRYING = auto()
    PAUSED = auto()
    NO_WORKER = auto()
    PROVIDER_BLOCKED = auto()
    DOMAIN_BLOCKED = auto()
    WILL_BE_STOPPED = auto()
    OVERDUE = auto()
    IN_DOUBT = auto()
    CANCELLING = auto()
    STALLED = auto()
    DEFERRED = auto()
    SOFT_BOUNCED = auto()


Situation = State | Phase


class LinkFate(StrEnum):
    WORKS = auto()
    USED = auto()
    EXPIRED = auto()
    ENDED = auto()


class Link(NamedTuple):
    fate: LinkFate
    # When it stopped working, or will.
    at: datetime


class QueueState(NamedTuple):
    now: datetime
    paused: Collection[str]
    has_worker: bool
    # For each provider that is not blocked itself, the domains that are blocked at it.
    blocked_domains: Sequence[Collection[str]]


@dataclass(frozen=True)
class Case:
    job: Job
    situation: Situation
    # The reply rule that explains the last attempt, or the bounce.
    rule: str | None
    # What a suppression would do to such a mail today.
    stop: Reason | None
    is_paused: bool
    # Only a link that our own accounts made is known here, and can be made again.
    has_own_link: bool
    link: Link | None
    # Only `full_case` looks these up.
    refusal: Refused | None = None
    newer: "Case | None" = None
    account: Account | None = None
    # What the address probably stands for, if it looks mistyped and nothing shows that it is right.
    meant: str | None = None

    @property
    def has_missed(self) -> bool:
        """It has ended, and as far as we know the person got nothing from it."""
        if self.link and self.link.fate in (LinkFate.USED, LinkFate.EXPIRED):
            return self.link.fate is LinkFate.EXPIRED
        state = state_of(self.job)
        return isinstance(state, Reason) or state in (Delivery.BOUNCED, Delivery.WITHHELD)


def cases_of(conn: Connection, settings: Settings, jobs: Sequence[Job]) -> list[Case]:
    """In a few queries, however many jobs there are."""
    states = breaker.states(conn)
    queue = QueueState(
        db.now(conn),
        pauses.paused_kinds(conn),
        bool(heartbeats.live_workers(conn)),
        [
            domains.blocked_at(states, provider.role)
            for provider in settings.providers
            if not breaker.is_blocked(states.get(provider.role))
        ],
    )
    suppressed = suppressed_scopes(conn, {job.address_hash for job in jobs})
    links = links_of(conn, [job.id for job in jobs if job.has_secrets])
    reports: dict[tuple[str, EventType], list[dict[str, Any]]] = defaultdict(list)
    query = select(Event).where(Event.job_id.in_([job.id for job in jobs])).order_by(Event.id)
    for event in conn.execute(query.where(Event.type.in_([EventType.BOUNCED, EventType.DEFERRED]))):
        reports[event.job_id, event.type].append(event.detail or {})

    def case(job: Job) -> Case:
        stop = suppression_reason(suppressed, job.address_hash, job.unsubscribable)
        is_paused = job.kind in queue.paused or pauses.EVERYTHING in queue.paused
        situation: Situation = state_of(job)
        rule = None if job.delivery else job.last_rule
        if job.doubt_since and not job.ended_at:
            situation = Phase.IN_DOUBT
        elif situation is Status.PENDING:
            situation = _obstacle(job, queue, stop, is_paused) or situation
        elif job.lease_expires_at and job.lease_expires_at < queue.now:
            situation = Phase.STALLED
        elif job.cancel_reason:
            situation = Phase.CANCELLING
        elif situation is Status.SENT and reports[job.id, EventType.DEFERRED]:
            situation = Phase.DEFERRED
        elif situation is Delivery.BOUNCED:
            bounces = reports[job.id, EventType.BOUNCED]
            hard = [bounce for bounce in bounces if bounce.get("hard")]
            situation = situation if hard else Phase.SOFT_BOUNCED
            rule = (hard or bounces or [{}])[-1].get("rule")
        link = _link(job, links[job.id], queue.now) if job.id in links else None
        return Case(job, situation, rule, stop, is_paused, job.id in links, link)

    return [*map(case, jobs)]


def full_case(conn: Connection, settings: Settings, job: Job) -> Case:
    """With what decides whether the mail can, or should, be sent again."""
    (case,) = cases_of(conn, settings, [job])
    refusal_of = requeue_refusal if job.status is Status.FAILED else copy_refusal
    newer = newer_mail(conn, job) if case.has_missed else None
    account = account_for(conn, job.recipient) if settings.accounts_enabled else None
    is_right = (account and account.verified_at) or job.delivery is Delivery.COMPLAINED
    return replace(
        case,
        refusal=suppression_refusal(conn, job) or refusal_of(conn, job),
        newer=full_case(conn, settings, newer) if newer else None,
        account=account,
        meant=None if is_right else typos.suggest(job.recipient),
    )


def newer_mail(conn: Connection, job: Job) -> Job | None:
    """What stands in for it: the same mail that is sent or on its way, or else its key's holder."""
    later = select(Job).where(Job.created_at > job.created_at).order_by(Job.created_at.desc())
    alike = later.filter_by(recipient=job.recipient, kind=job.kind, reason=None)
    # Equal subjects alone do not make two receipts one. They do make two resets one.
    goes_by_content = job.template_version or job.cooldown_seconds is not None
    for other in db.fetch(conn, alike.limit(MOST_LATER_JOBS)) if job.recipient else ():
        is_copy = other.copy_of is not None and other.copy_of in (job.id, job.copy_of)
        if is_copy or (goes_by_content and is_same_mail(job, other)):
            return other
    return db.fetch_first(conn, later.filter_by(id=latest_job_id(conn, job.dedupe_key)))


def is_same_mail(job: Job, other: Job) -> bool:
    """To its reader: the greeting may differ, and a value that only one of them was given."""
    if not (job.template_version and other.template_version):
        return (job.kind, job.subject) == (other.kind, other.subject)
    shared = job.variables.keys() & other.variables.keys() - {"name"}
    return job.kind == other.kind and all(job.variables[v] == other.variables[v] for v in shared)


def _obstacle(job: Job, queue: QueueState, stop: Reason | None, is_paused: bool) -> Phase | None:
    """The first thing that stands between a pending job and its next attempt."""
    is_due = (job.next_attempt_at or queue.now) <= queue.now
    domain = domains.domain_of(job.recipient)
    obstacles = {
        Phase.WILL_BE_STOPPED: stop,
        Phase.OVERDUE: job.deadline_at <= queue.now,
        Phase.SCHEDULED: not is_due and job.attempts == 0,
        Phase.PAUSED: is_paused,
        Phase.NO_WORKER: is_due and not queue.has_worker,
        Phase.PROVIDER_BLOCKED: not queue.blocked_domains,
        Phase.DOMAIN_BLOCKED: all(domain in blocked for blocked in queue.blocked_domains),
        Phase.RETRYING: not is_due,
    }
    return next((phase for phase, applies in obstacles.items() if applies), None)


def _link(job: Job, state: LinkState, now: datetime) -> Link | None:
    """None while nobody can have received it."""
    if state.used_at:
        return Link(LinkFate.USED, state.used_at)
    if state.expires_at is None or not (job.status is Status.SENT or job.maybe_sent):
        return None
    if state.ended_at and state.ended_at < state.expires_at:
        return Link(LinkFate.ENDED, state.ended_at)
    return Link(LinkFate.WORKS if now < state.expires_at else LinkFate.EXPIRED, state.expires_at)
