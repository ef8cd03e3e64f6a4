"""Hands due jobs to a worker: by priority, to a provider that works, within its rate limit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

from sqlalchemy import Connection, Executable, exists, literal_column, select

from app.base import db
from app.base.settings import ProviderSettings
from app.base.vocabulary import CONNECTING
from app.dispatch import breaker, domains
from app.dispatch.domains import domain_of
from app.dispatch.due import LARGE_MESSAGE, DueJob, DueJobs, Holds, is_to, large_size, not_to
from app.dispatch.models import Pause, ProviderState
from app.dispatch.pacing import Slots
from app.dispatch.pauses import EVERYTHING, paused_kinds
from app.dispatch.stalls import Stalls
from app.dispatch.wakeups import Wakeup
from app.outbox import batches, transitions
from app.outbox.attempts import ClaimedJob
from app.outbox.models import Job
from app.outbox.suppressions import IS_LISTED, stop_reason
from app.providers.replies.table import BEFORE_RCPT
from app.runtime.installation import Runtime

# What would have stopped the usual claim, had it come before it.
MARK = transitions.mark_statement(
    IS_LISTED.element
    | exists().where((Pause.kind == Job.kind) | (Pause.kind == EVERYTHING))
    | exists().where(ProviderState.role == Job.provider, ProviderState.blocked_since.is_not(None))
)


@dataclass(frozen=True)
class Assignment:
    provider: ProviderSettings
    # None for a probe while no mail is due: the worker only connects and logs in.
    job: ClaimedJob | None
    is_probe: bool = False
    # The provider has faults on record, which a success must clear.
    is_suspect: bool = False

    @property
    def priority(self) -> int:
        return self.job.priority if self.job else 0


@dataclass(frozen=True)
class Grant:
    assignments: list[Assignment] = field(default_factory=list)
    # For the threads that got no job: seconds until they should ask again. None: nothing is due.
    ask_again_in: float | None = None


@dataclass(frozen=True)
class _Way:
    """A provider, and what stands between it and the due mail."""

    provider: ProviderSettings
    state: ProviderState | None
    blocked_domains: dict[str, ProviderState]
    holds: Holds

    @property
    def blocked(self) -> ProviderState | None:
        return self.state if breaker.is_blocked(self.state) else None


class Claims:
    def __init__(self, runtime: Runtime, actor: str) -> None:
        self._settings = runtime.settings
        self._allow_list = runtime.outbox.allow_list
        self.actor = actor
        self._lease = runtime.settings.lease_seconds
        self._renderer = runtime.outbox.renderer
        self.stalls = Stalls(runtime.settings.worker_concurrency)
        # As last seen: a domain is blocked, or a large backlog is held back.
        self._is_unusual = False
        self._kinds: object = None
        self._follow_kinds()

    def _follow_kinds(self) -> None:
        """The queries name the kinds that this worker has, which a folder's change can add to."""
        if self._renderer.kinds is self._kinds:
            return
        self._kinds = known = self._renderer.kinds
        kinds = known.values()
        # Version 0 is ready-made mail, which needs no template.
        self._due = DueJobs([(kind.name, v) for kind in kinds for v in (0, *kind.versions)])
        self._usual_claim = self._build_usual_claim()

    def grant(self, conn: Connection, wanted: int, bytes_in_hand: int = 0, ahead: int = 0) -> Grant:
        """Up to `ahead` more than `wanted`, but only while nothing is out of the usual."""
        self._follow_kinds()
        room, crowded = self.stalls.room(wanted + ahead)
        grant = Grant([] if crowded else self._claim_as_usual(conn, room, room > wanted))
        if wanted and not grant.assignments:
            grant = self._grant_step_by_step(conn, min(room, wanted), bytes_in_hand, crowded)
        if len(grant.assignments) == room < wanted:
            return replace(grant, ask_again_in=0)
        return grant

    def _claim_as_usual(self, conn: Connection, limit: int, may_wait: bool) -> list[Assignment]:
        if self._usual_claim is None or self._is_unusual or conn.dialect.name != "postgresql":
            return []
        primary = self._settings.providers[0]
        given = {"limit": limit, "role": primary.role, "actor": self.actor, "may_wait": may_wait}
        jobs = conn.execute(self._usual_claim, given | {"lease_seconds": self._lease})
        return [Assignment(primary, ClaimedJob(*job)) for job in jobs]

    def _build_usual_claim(self) -> Executable | None:
        """The claim as one statement, for a healthy provider with no rate limit or allow list.

        The statement itself checks the breaker and the suppressions, so neither can change
        between a check and the claim. If either has a say, or a message is large, it claims
        nothing, and the caller decides step by step.
        """
        primary = self._settings.providers[0]
        if primary.rate_limit or self._allow_list.entries:
            return None
        due = self._due.to_lock.cte("due").prefix_with("MATERIALIZED")
        is_unusual = due.c.is_listed | (due.c.message_size >= literal_column(str(LARGE_MESSAGE)))
        any_unusual = select(due.c.id).where(is_unusual).correlate(None).exists()
        in_trouble = exists().where(ProviderState.role == primary.role, breaker.IS_IN_TROUBLE)
        return transitions.claim_statement((Job.id == due.c.id) & ~any_unusual & ~in_trouble)

    def _grant_step_by_step(
        self, conn: Connection, wanted: int, bytes_in_hand: int, crowded: frozenset[str]
    ) -> Grant:
        now = batches.begin_on_indexes(conn)
        for way in self._ways(conn, now, crowded):
            if way.blocked:
                if probe := self._probe_provider(conn, way, way.blocked, now):
                    return Grant([probe], ask_again_in=0)
            elif (grant := self._grant_paced(conn, way, wanted, now, bytes_in_hand)) != Grant():
                return grant
        return Grant()

    def waiting(self, conn: Connection, limit: int) -> list[Wakeup]:
        """What `grant` could hand out now. Takes nothing and locks nothing."""
        self._follow_kinds()
        now = batches.begin_on_indexes(conn)
        for way in self._ways(conn, now, self.stalls.room(limit)[1]):
            if way.blocked and not breaker.is_probe_due(way.blocked, now):
                continue
            holds = Holds(way.holds.paused_kinds) if way.blocked else way.holds
            if due := self._due.look(conn, 1 if way.blocked else limit, holds):
                return [Wakeup(job.kind, job.dedupe_key) for job in due]
            if way.blocked and way.blocked.last_stage in CONNECTING:
                return [Wakeup("probe", way.provider.role)]
        return []

    def _ways(self, conn: Connection, now: datetime, crowded: frozenset[str]) -> Iterator[_Way]:
        """The providers in order, up to the first that takes all mail."""
        states, paused = breaker.states(conn), frozenset(paused_kinds(conn))
        for provider in self._settings.providers:
            state = states.get(provider.role)
            blocked_domains = domains.blocked_at(states, provider.role)
            held = {d for d, one in blocked_domains.items() if not breaker.is_probe_due(one, now)}
            holds = Holds(paused, crowded | held)
            if provider is self._settings.providers[0]:
                self._is_unusual = bool(blocked_domains) or self._due.has_floors(holds)
            way = _Way(provider, state, blocked_domains, holds)
            yield way
            if not (way.blocked or held):
                return

    def _grant_paced(
        self, conn: Connection, way: _Way, wanted: int, now: datetime, bytes_in_hand: int
    ) -> Grant:
        provider, allowed, slots = way.provider, wanted, None
        if provider.rate_limit:
            next_slot_at = breaker.lock_state(conn, provider.role).next_slot_at
            now = db.now(conn)
            slots = Slots.of(provider.rate_limit, next_slot_at, now)
            allowed = min(wanted, slots.open_at(now))

        # One job more than the limit allows shows whether any is left to wait for.
        due = self._due.lock(conn, min(allowed + 1, wanted), bytes_in_hand, way.holds)
        for domain in (domain_of(job.recipient) for job in due[:allowed]):
            if state := way.blocked_domains.get(domain):
                # Its mail is due, and so is its probe.
                chosen = self._due.lock_for_probe(conn, state.failed_probes, is_to(domain))
                probe = self._probe(conn, provider, state, chosen, now) if chosen else None
                return Grant([probe] if probe else [], ask_again_in=0)
        jobs = self._claim(conn, provider, due[:allowed], now)
        if slots and jobs:
            breaker.set_state(conn, provider.role, next_slot_at=slots.after(len(jobs)))

        ask_again_in = None
        if len(due) > len(jobs) or any(large_size(job.message_size) for job in due):
            wait = (slots.after(len(jobs)) - now).total_seconds() if slots else 0
            ask_again_in = max(wait, 0)
        is_suspect = way.state is not None and way.state.faults_in_a_row > 0
        return Grant([Assignment(provider, job, False, is_suspect) for job in jobs], ask_again_in)

    def _probe_provider(
        self, conn: Connection, way: _Way, state: ProviderState, now: datetime
    ) -> Assignment | None:
        if not breaker.is_probe_due(state, now):
            return None
        due = []
        if state.last_stage not in BEFORE_RCPT:
            just_failed = breaker.domains_of(conn, state.faulted_job_ids) | way.holds.domains
            due = self._due.lock_for_probe(conn, state.failed_probes, *not_to(just_failed))
        due = due or self._due.lock_for_probe(conn, state.failed_probes)
        if not due and state.last_stage not in CONNECTING:
            return None
        return self._probe(conn, way.provider, state, due, now)

    def _probe(
        self,
        conn: Connection,
        provider: ProviderSettings,
        state: ProviderState,
        due: Sequence[DueJob],
        now: datetime,
    ) -> Assignment | None:
        if not breaker.take_probe(conn, state.role, now):
            return None
        jobs = self._claim(conn, provider, due, now)
        if due and not jobs:
            breaker.set_state(conn, state.role, next_probe_at=now)
            return None
        return Assignment(provider, jobs[0] if jobs else None, is_probe=True)

    def _claim(
        self, conn: Connection, provider: ProviderSettings, due: Sequence[DueJob], now: datetime
    ) -> list[ClaimedJob]:
        sendable = []
        for job in due:
            if reason := stop_reason(conn, self._allow_list, job, is_listed=job.is_listed):
                transitions.cancel(conn, job.id, reason, actor=self.actor)
            else:
                sendable.append(job.id)
        return transitions.claim(
            conn,
            sendable,
            now,
            actor=self.actor,
            provider=provider.role,
            lease_seconds=self._lease,
        )
