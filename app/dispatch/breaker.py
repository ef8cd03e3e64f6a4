"""The breaker: when a provider, or one recipient domain at it, is blocked, probed and trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import structlog
from sqlalchemy import ColumnElement, Connection, delete, select, update

from app.base import db
from app.base.settings import ProviderSettings
from app.dispatch import domains
from app.dispatch.domains import domain_of
from app.dispatch.models import ProviderState
from app.outbox import schedule
from app.outbox.models import Job
from app.providers.interface import Outcome

FAULTS_THAT_BLOCK = 5
# A drop is usually one mail's bad luck. This many in a row would drain the queue into review.
SILENCES_THAT_BLOCK = 20
# Not two, as one company often has two domains.
DOMAINS_THAT_BLOCK = 3
LONGEST_PROBE_INTERVAL = 60
_ACTOR = "breaker"
_STATES = select(ProviderState)

log = structlog.get_logger()


@dataclass(frozen=True)
class Contact:
    """How one attempt, or one probe without a mail, went for the provider."""

    role: str
    is_probe: bool
    outcome: Outcome
    job_id: str | None = None


def states(conn: Connection) -> dict[str, ProviderState]:
    return {state.role: state for state in db.fetch(conn, _STATES)}


def is_blocked(state: ProviderState | None) -> bool:
    return state is not None and state.blocked_since is not None


def due_for_probe(conn: Connection, known: Mapping[str, ProviderState]) -> set[str]:
    """Which of these blocked providers and domains may be tried again now."""
    due_at = {s.role: s.next_probe_at for s in known.values() if is_blocked(s) and s.next_probe_at}
    if not due_at:
        return set()
    now = db.now(conn)
    return {role for role, at in due_at.items() if at <= now}


def lock_state(conn: Connection, role: str) -> ProviderState:
    query = db.locking(conn, _STATES.where(ProviderState.role == role))
    if state := db.fetch_first(conn, query):
        return state
    conn.execute(db.upsert(conn, ProviderState).on_conflict_do_nothing(), {"role": role})
    return db.fetch(conn, query)[0]


def set_state(conn: Connection, role: str, **values: Any) -> None:
    conn.execute(update(ProviderState).where(ProviderState.role == role).values(values))


def take_probe(conn: Connection, role: str) -> bool:
    """One worker wins. If it dies, the probe falls due again after the longest interval."""
    taken = conn.execute(
        update(ProviderState)
        .where(ProviderState.role == role, ProviderState.next_probe_at <= db.NOW)
        .values(next_probe_at=db.SecondsFromNow(LONGEST_PROBE_INTERVAL))
        .returning(ProviderState.role)
    )
    return taken.first() is not None


def domains_of(conn: Connection, job_ids: Sequence[str | None]) -> set[str]:
    """An erased job has none."""
    return {*map(domain_of, conn.scalars(select(Job.recipient).where(Job.id.in_(job_ids))))} - {""}


def record(conn: Connection, contact: Contact, providers: Sequence[ProviderSettings]) -> None:
    """`providers` are those that the same mail can leave by."""
    their_mail = Job.provider.in_([provider.role for provider in providers])
    state = lock_state(conn, contact.role)
    domain = next(iter(domains_of(conn, [contact.job_id])), None)
    of_domain = states(conn).get(domains.key(contact.role, domain)) if domain else None
    if of_domain and contact.is_probe:
        _record_domain_probe(conn, of_domain, contact, their_mail)

    if is_blocked(state) and not contact.is_probe:
        # It began before the block, so it says nothing about the present.
        pass
    elif of_domain and contact.outcome.may_be_one_domains and not is_blocked(state):
        # That domain is blocked for it already.
        pass
    elif contact.outcome.is_provider_fault:
        _record_fault(conn, state, contact, domain)
    elif contact.outcome.answered:
        _trust(conn, state, their_mail)
    elif is_blocked(state):
        _block(conn, state)

    if contact.outcome.is_provider_fault:
        known = states(conn)
        working = [p.role for p in providers if not is_blocked(known.get(p.role))]
        if working and contact.role not in working:
            # Not what the working one refused, which would spend a retry at each probe.
            schedule.release_delayed(conn, Job.provider == contact.role, actor=_ACTOR)


def _record_domain_probe(
    conn: Connection, state: ProviderState, contact: Contact, their_mail: ColumnElement[bool]
) -> None:
    if contact.outcome.is_provider_fault or not contact.outcome.answered:
        _block(conn, state)
        return
    conn.execute(delete(ProviderState).where(ProviderState.role == state.role))
    to_domain = Job.recipient.endswith(f"@{domain_of(state.role)}")
    released = schedule.release_delayed(conn, their_mail, to_domain, actor=_ACTOR)
    log.info("provider_works_again", provider=state.role, jobs_made_due=released)


def _record_fault(
    conn: Connection, state: ProviderState, contact: Contact, domain: str | None
) -> None:
    # A few odd mails, retried, are not an outage.
    job_ids = [*dict.fromkeys([*state.faulted_job_ids, contact.job_id])][-SILENCES_THAT_BLOCK:]
    # Erased while the attempt ran, and a reply can quote the address.
    is_erased = contact.job_id and not domain
    set_state(
        conn,
        state.role,
        faults_in_a_row=len(job_ids),
        faulted_job_ids=job_ids,
        last_job_id=contact.job_id,
        last_ending=contact.outcome.ending,
        last_stage=contact.outcome.stage,
        last_rule=contact.outcome.rule,
        last_error=None if is_erased else contact.outcome.reply,
    )
    limit = FAULTS_THAT_BLOCK if contact.outcome.answered else SILENCES_THAT_BLOCK
    if not (is_blocked(state) or contact.outcome.blocks_provider or len(job_ids) >= limit):
        return
    is_one_domains = contact.outcome.may_be_one_domains and not is_blocked(state)
    if domain and is_one_domains and len(domains_of(conn, job_ids)) < DOMAINS_THAT_BLOCK:
        state = lock_state(conn, domains.key(state.role, domain))
        set_state(conn, state.role, last_ending=contact.outcome.ending)
    _block(conn, state, contact.outcome.blocks_for or 0)


def _block(conn: Connection, state: ProviderState, least_wait: float = 0) -> None:
    now = db.now(conn)
    failed_probes = state.failed_probes + 1 if is_blocked(state) else 0
    wait = max(min(2 ** min(failed_probes, 10), LONGEST_PROBE_INTERVAL), least_wait)
    set_state(
        conn,
        state.role,
        blocked_since=state.blocked_since or now,
        failed_probes=failed_probes,
        next_probe_at=now + timedelta(seconds=wait),
    )
    log.warning("provider_blocked", provider=state.role, next_probe_in=wait)


def _trust(conn: Connection, state: ProviderState, their_mail: ColumnElement[bool]) -> None:
    set_state(
        conn,
        state.role,
        blocked_since=None,
        next_probe_at=None,
        failed_probes=0,
        faults_in_a_row=0,
        faulted_job_ids=[],
        last_job_id=None,
    )
    if is_blocked(state):
        released = schedule.release_delayed(conn, their_mail, actor=_ACTOR)
        log.info("provider_works_again", provider=state.role, jobs_made_due=released)
