"""One account of a mail's situation: its row, and everything else that bears on it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum, auto
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from app.accounts.support import Account, LinkState, account_for, links_of
from app.addresses import typos
from app.base import db
from app.base.settings import Settings
from app.base.vocabulary import (
    Delivery,
    EventType,
    Reason,
    Scope,
    Status,
    SuppressionReason,
)
from app.content.kinds import Priority
from app.dashboard.copies import copy_refusal
from app.dashboard.support import near
from app.dispatch import breaker, domains, heartbeats, pauses
from app.feedback.sources import would_hear_of_bounce
from app.outbox.models import Event, Job, Suppression
from app.outbox.newer import ACCOUNT_KINDS, stand_in_for
from app.outbox.refusals import (
    MAYBE_SENT_WARNING,
    Refused,
    check_requeue,
    requeue_refusal,
    suppression_refusal,
)
from app.outbox.states import State, is_probably_delivered, state_of
from app.outbox.suppressions import stopped
from app.providers.replies.causes import Cause

_TELLING_EVENTS = (EventType.BOUNCED, EventType.DEFERRED, EventType.FAILED, EventType.REQUEUED)
_DISMISSALS = (Reason.BY_STAFF, Reason.BY_API, Reason.SUPERSEDED)
_STOPS = (Reason.SUPPRESSED, Reason.UNSUBSCRIBED)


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
    # Why it had failed, if it was cancelled after that.
    failure: Reason | None
    # Why its address was suppressed, if that cancelled it and is still on record.
    suppressed_for: SuppressionReason | None
    would_hear_of_bounce: bool
    is_probably_delivered: bool
    # Only `full_case` looks these up.
    refusal: Refused | None = None
    cautions: Sequence[str] = ()
    newer: "Case | None" = None
    account: Account | None = None
    # What the address probably stands for, if it looks mistyped and nothing shows that it is right.
    meant: str | None = None
    # Likewise: another address on record that is one slip away before the @.
    similar: str | None = None

    @property
    def has_missed(self) -> bool:
        """It has ended, and as far as we know the person got nothing from it."""
        if self.link and self.link.fate in (LinkFate.USED, LinkFate.EXPIRED):
            return self.link.fate is LinkFate.EXPIRED
        state = state_of(self.job)
        return isinstance(state, Reason) or state in (Delivery.BOUNCED, Delivery.WITHHELD)


def cases_of(conn: Connection, settings: Settings, jobs: Sequence[Job]) -> list[Case]:
    """In a few queries, however many jobs there are."""
    now, paused, states = db.now(conn), pauses.paused_kinds(conn), breaker.states(conn)
    has_worker = bool(heartbeats.live_workers(conn))
    theirs = select(Suppression).where(Suppression.address_hash.in_({j.address_hash for j in jobs}))
    suppressed = {(one.address_hash, one.scope): one for one in db.fetch(conn, theirs)}
    stops = stopped(conn, [job.id for job in jobs])
    links = links_of(conn, [job.id for job in jobs if job.has_secrets])
    reports: dict[tuple[str, EventType], list[dict[str, Any]]] = defaultdict(list)
    query = select(Event).where(Event.job_id.in_([job.id for job in jobs])).order_by(Event.id)
    is_doubtful = Event.job_id.in_([job.id for job in jobs if job.maybe_sent])
    for event in conn.execute(query.where(Event.type.in_(_TELLING_EVENTS) | is_doubtful)):
        reports[event.job_id, event.type].append(event.detail or {})
    one_of_each = {job.provider: job for job in jobs}
    heard = {role: would_hear_of_bounce(conn, settings, job) for role, job in one_of_each.items()}

    def obstacle(job: Job, stop: Reason | None, is_paused: bool) -> Phase | None:
        """The first thing that stands between a pending job and its next attempt."""
        is_due = (job.next_attempt_at or now) <= now
        domain = domains.domain_of(job.recipient)
        its_own = settings.providers_for(is_bulk=job.priority == Priority.BULK)
        # The fallback has refused its From.
        its_own = its_own[:1] if job.last_rule == Cause.WAITS_FOR_PRIMARY else its_own
        working = [one.role for one in its_own if not breaker.is_blocked(states.get(one.role))]
        obstacles = {
            Phase.WILL_BE_STOPPED: stop,
            Phase.OVERDUE: job.deadline_at <= now,
            Phase.SCHEDULED: not is_due and job.attempts == 0,
            Phase.PAUSED: is_paused,
            Phase.NO_WORKER: is_due and not has_worker,
            Phase.PROVIDER_BLOCKED: not working,
            Phase.DOMAIN_BLOCKED: all(domain in domains.blocked_at(states, at) for at in working),
            Phase.RETRYING: not is_due,
        }
        return next((phase for phase, applies in obstacles.items() if applies), None)

    def case(job: Job) -> Case:
        stop = stops.get(job.id)
        is_paused = job.kind in paused or pauses.EVERYTHING in paused
        situation: Situation = state_of(job)
        rule = None if job.delivery else job.last_rule
        if job.doubt_since and not job.ended_at:
            situation = Phase.IN_DOUBT
        elif situation is Status.PENDING:
            situation = obstacle(job, stop, is_paused) or situation
        elif job.lease_expires_at and job.lease_expires_at < now:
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
        link = _link(job, links[job.id], now) if job.id in links else None
        # Each requeue undoes one failure.
        failures = reports[job.id, EventType.FAILED][len(reports[job.id, EventType.REQUEUED]) :]
        failure = Reason(failures[-1]["reason"]) if failures and job.reason in _DISMISSALS else None
        scope = Scope.ALL if job.reason is Reason.SUPPRESSED else Scope.MARKETING
        listed = suppressed.get((job.address_hash, scope)) if job.reason in _STOPS else None
        why = listed.reason if listed and listed.created_at <= (job.ended_at or now) else None
        tries = [one for type in EventType for one in reports[job.id, type]]
        known = (stop, is_paused, job.id in links, link, failure, why, heard[job.provider])
        return Case(job, situation, rule, *known, is_probably_delivered(job, tries))

    return [*map(case, jobs)]


def full_case(conn: Connection, settings: Settings, job: Job) -> Case:
    """With what decides whether the mail can, or should, be sent again."""
    (case,) = cases_of(conn, settings, [job])
    refusal_of = requeue_refusal if job.status is Status.FAILED else copy_refusal
    # An app's link or code may stop working once it makes a newer one. Ours do not.
    may_be_dead = job.sent_at and job.kind in ACCOUNT_KINDS and not case.has_own_link
    newer = stand_in_for(conn, job) if case.has_missed or may_be_dead else None
    account = account_for(conn, job.recipient) if settings.accounts_enabled else None
    is_right = (account and account.verified_at) or job.delivery is Delivery.COMPLAINED
    waiting = [MAYBE_SENT_WARNING] if job.maybe_sent and not job.ended_at else []
    return replace(
        case,
        refusal=suppression_refusal(conn, job) or refusal_of(conn, job),
        cautions=check_requeue(conn, job).cautions if job.status is Status.FAILED else waiting,
        newer=full_case(conn, settings, newer) if newer else None,
        account=account,
        meant=None if is_right else typos.suggest(job.recipient),
        similar=None if is_right else near.one_slip_before_the_at(conn, job.recipient),
    )


def _link(job: Job, state: LinkState, now: datetime) -> Link | None:
    """None while nobody can have received it."""
    if state.used_at:
        return Link(LinkFate.USED, state.used_at)
    if state.expires_at is None or not (job.status is Status.SENT or job.maybe_sent):
        return None
    if state.ended_at and state.ended_at < state.expires_at:
        return Link(LinkFate.ENDED, state.ended_at)
    return Link(LinkFate.WORKS if now < state.expires_at else LinkFate.EXPIRED, state.expires_at)
