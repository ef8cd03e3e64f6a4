"""Hands due jobs to a worker: by priority, to a provider that works, within its rate limit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import Connection, Executable, exists, literal_column, select

from app import db
from app.dispatch import breaker
from app.dispatch.due import LARGE_MESSAGE, DueJob, DueJobs, large_size
from app.dispatch.models import ProviderState
from app.dispatch.pacing import Slots
from app.dispatch.runtime import Runtime
from app.dispatch.wakeups import Wakeup
from app.outbox import batches, transitions
from app.outbox.attempts import ClaimedJob
from app.outbox.models import Job
from app.outbox.suppressions import stop_reason
from app.settings import ProviderSettings
from app.vocabulary import CONNECTING


@dataclass(frozen=True)
class Assignment:
    provider: ProviderSettings
    # None for a probe while no mail is due: the worker only connects and logs in.
    job: ClaimedJob | None
    is_probe: bool = False
    # The provider has faults on record, which a success must clear.
    is_suspect: bool = False


@dataclass(frozen=True)
class Grant:
    assignments: list[Assignment] = field(default_factory=list)
    # For the threads that got no job: seconds until they should ask again. None: nothing is due.
    ask_again_in: float | None = None


class Claims:
    def __init__(self, runtime: Runtime, actor: str) -> None:
        self._settings = runtime.settings
        self._allow_list = runtime.outbox.allow_list
        self._actor = actor
        self._lease = runtime.settings.lease_seconds
        self._renderer = runtime.outbox.renderer
        self._build_queries()

    def _build_queries(self) -> None:
        self._kinds = self._renderer.kinds
        kinds = self._kinds.values()
        # Version 0 is ready-made mail, which needs no template.
        self._due = DueJobs([(kind.name, v) for kind in kinds for v in (0, *kind.versions)])
        self._usual_claim = self._build_usual_claim()

    def grant(self, conn: Connection, wanted: int, bytes_in_hand: int = 0) -> Grant:
        if self._renderer.kinds is not self._kinds:
            self._build_queries()
        if self._usual_claim is not None and conn.dialect.name == "postgresql":
            primary = self._settings.providers[0]
            given = {"limit": wanted, "role": primary.role, "actor": self._actor}
            jobs = conn.execute(self._usual_claim, given | {"lease_seconds": self._lease}).all()
            if jobs:
                return Grant([Assignment(primary, ClaimedJob(*job)) for job in jobs])
        return self._grant_step_by_step(conn, wanted, bytes_in_hand)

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

    def _grant_step_by_step(self, conn: Connection, wanted: int, bytes_in_hand: int) -> Grant:
        now = batches.begin_on_indexes(conn)
        states = breaker.states(conn)
        for provider in self._settings.providers:
            state = states.get(provider.role)
            if state is None or not breaker.is_blocked(state):
                is_suspect = state is not None and state.faults_in_a_row > 0
                return self._grant_paced(
                    conn, provider, wanted, now, bytes_in_hand, is_suspect=is_suspect
                )
            if probe := self._probe(conn, provider, state, now):
                return Grant([probe], ask_again_in=0)
        return Grant()

    def waiting(self, conn: Connection, limit: int) -> list[Wakeup]:
        """What `grant` could hand out now. Takes nothing and locks nothing."""
        now = batches.begin_on_indexes(conn)
        states = breaker.states(conn)
        due = self._due.look(conn, limit)
        wakeups = [Wakeup(job.kind, job.dedupe_key) for job in due]
        for provider in self._settings.providers:
            state = states.get(provider.role)
            if state is None or not breaker.is_blocked(state):
                return wakeups
            if breaker.is_probe_due(state, now) and (due or state.last_stage in CONNECTING):
                return wakeups[:1] or [Wakeup("probe", provider.role)]
        return []

    def _grant_paced(
        self,
        conn: Connection,
        provider: ProviderSettings,
        wanted: int,
        now: datetime,
        bytes_in_hand: int,
        *,
        is_suspect: bool,
    ) -> Grant:
        allowed, slots = wanted, None
        if provider.rate_limit:
            next_slot_at = breaker.lock_state(conn, provider.role).next_slot_at
            now = db.now(conn)
            slots = Slots.of(provider.rate_limit, next_slot_at, now)
            allowed = min(wanted, slots.open_at(now))

        # One job more than the limit allows shows whether any is left to wait for.
        due = self._due.lock(conn, min(allowed + 1, wanted), bytes_in_hand)
        jobs = self._claim(conn, provider, due[:allowed], now)
        if slots and jobs:
            breaker.set_state(conn, provider.role, next_slot_at=slots.after(len(jobs)))

        ask_again_in = None
        if len(due) > len(jobs) or any(large_size(job.message_size) for job in due):
            wait = (slots.after(len(jobs)) - now).total_seconds() if slots else 0
            ask_again_in = max(wait, 0)
        return Grant([Assignment(provider, job, False, is_suspect) for job in jobs], ask_again_in)

    def _probe(
        self, conn: Connection, provider: ProviderSettings, state: ProviderState, now: datetime
    ) -> Assignment | None:
        if not breaker.is_probe_due(state, now):
            return None
        due = self._due.lock_for_probe(conn, state.failed_probes)
        if not due and state.last_stage not in CONNECTING:
            return None
        if not breaker.take_probe(conn, provider.role, now):
            return None
        jobs = self._claim(conn, provider, due, now)
        if due and not jobs:
            breaker.set_state(conn, provider.role, next_probe_at=now)
            return None
        return Assignment(provider, jobs[0] if jobs else None, is_probe=True)

    def _claim(
        self, conn: Connection, provider: ProviderSettings, due: Sequence[DueJob], now: datetime
    ) -> list[ClaimedJob]:
        sendable = []
        for job in due:
            if reason := stop_reason(conn, self._allow_list, job, is_listed=job.is_listed):
                transitions.cancel(conn, job.id, reason, actor=self._actor)
            else:
                sendable.append(job.id)
        return transitions.claim(
            conn,
            sendable,
            now,
            actor=self._actor,
            provider=provider.role,
            lease_seconds=self._lease,
        )
