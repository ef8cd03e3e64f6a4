"""Hands due jobs to a worker: by priority, to a provider that works, within its rate limit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta

from sqlalchemy import Connection

from app.base import db
from app.base.settings import ProviderSettings
from app.base.vocabulary import CONNECTING
from app.content.kinds import Priority
from app.dispatch import breaker, domains, due
from app.dispatch.domains import domain_of
from app.dispatch.due import DueJob, DueJobs, Route, as_many_as_fit, is_to, large_size, not_to
from app.dispatch.in_hand import Assignment, InHand
from app.dispatch.models import ProviderState
from app.dispatch.pacing import Slots
from app.dispatch.stalls import Stalls
from app.dispatch.wakeups import Wakeup
from app.outbox import batches, leases, transitions
from app.outbox.attempts import ClaimedJob
from app.providers.registry import rate_of
from app.providers.replies.table import BEFORE_RCPT
from app.runtime.installation import Runtime


@dataclass(frozen=True)
class Grant:
    assignments: list[Assignment] = field(default_factory=list)
    # For the threads that got no job: seconds until they should ask again. None: nothing is due.
    ask_again_in: float | None = None


@dataclass(frozen=True)
class _Provider:
    """A provider as the breaker sees it now, and the mail that it may take."""

    settings: ProviderSettings
    route: Route
    # None while it has never failed or been paced.
    state: ProviderState | None
    is_probe_due: bool
    blocked_domains: dict[str, ProviderState]


class Claims:
    def __init__(self, runtime: Runtime, actor: str) -> None:
        self.actor = actor
        self.in_hand = InHand()
        self.stalls = Stalls(runtime.settings.worker_concurrency, self.in_hand)
        self._settings = runtime.settings
        self._allow_list = runtime.outbox.allow_list
        self._due = DueJobs(runtime.outbox.renderer)
        # Each list of providers, in order of preference, with the priorities that leave by it.
        self._lanes: dict[tuple[ProviderSettings, ...], list[int]] = {}
        for priority in Priority:
            providers = self._settings.providers_for(is_bulk=priority is Priority.BULK)
            self._lanes.setdefault(providers, []).append(priority.value)

    def grant(self, conn: Connection, wanted: int) -> Grant:
        """Claims a job for each of `wanted` free connections, as far as there is mail for them."""
        room, crowded = self.stalls.room(wanted)
        assignments: list[Assignment] = []
        waits: list[float | None] = []
        for provider in self._providers(conn, crowded):
            if provider.state and breaker.is_blocked(provider.state):
                grant = self._probe_provider(conn, provider, provider.state)
            else:
                grant = self._grant_from(conn, provider, room - len(assignments))
            assignments += grant.assignments
            waits.append(grant.ask_again_in)
            if len(assignments) == room:
                return Grant(assignments, ask_again_in=0)
        return Grant(assignments, min((wait for wait in waits if wait is not None), default=None))

    def waiting(self, conn: Connection, limit: int) -> list[Wakeup]:
        """For the sweeper: what `grant` could hand out soon. Takes nothing and locks nothing."""
        now = batches.begin_on_indexes(conn)
        providers = [*self._providers(conn, self.stalls.room(limit)[1])]
        working = [one for one in providers if not breaker.is_blocked(one.state)]
        self._due.renew_bookmarks(conn, [one.route for one in working])
        jobs: list[DueJob] = []
        for provider in working:
            count = limit
            if rate_of(provider.settings):
                # More threads than the next second has slots for would only wait.
                next_slot_at = provider.state.next_slot_at if provider.state else None
                slots = Slots.of(provider.settings, next_slot_at, now)
                count = max(slots.open_at(now + timedelta(seconds=1)), 1)
            jobs += self._due.find(conn, provider.route, min(count, limit), locks=False)
        # A thread that is woken for a large message beyond these would only ask and get nothing.
        fitting = as_many_as_fit(jobs, 0)
        fitting += [job for job in jobs[len(fitting) :] if not large_size(job.message_size)]
        probes = [
            Wakeup("probe", one.route.role)
            for one in providers
            if one.is_probe_due
            and (_needs_no_mail(one.state) or self._due.find(conn, one.route, 1, locks=False))
        ]
        return (probes + [Wakeup(job.kind, job.dedupe_key) for job in fitting])[:limit]

    def _providers(self, conn: Connection, crowded: frozenset[str]) -> Iterator[_Provider]:
        """Those that have mail to take: a fallback only while something before it is blocked."""
        states = breaker.states(conn)
        probes_due = breaker.due_for_probe(conn, states)
        for lane, priorities in self._lanes.items():
            instead_of = None
            for settings in lane:
                role = settings.role
                blocked = domains.blocked_at(states, role)
                closed = {domain for domain, one in blocked.items() if one.role not in probes_due}
                route = Route(role, tuple(priorities), crowded | closed, instead_of)
                yield _Provider(settings, route, states.get(role), role in probes_due, blocked)
                if not breaker.is_blocked(states.get(role)):
                    if not closed:
                        break
                    instead_of = role

    def _grant_from(self, conn: Connection, provider: _Provider, wanted: int) -> Grant:
        role, under_way = provider.route.role, self.in_hand.under_way()
        if role == "bulk":
            # However slowly it answers, some connections stay free for the other mail.
            used = sum(one.provider.role == role for _, one in under_way)
            if (wanted := min(wanted, self.stalls.share - used)) <= 0:
                return Grant()
        allowed, slots = wanted, None
        if rate_of(provider.settings):
            next_slot_at, now = breaker.lock_state(conn, role).next_slot_at, db.now(conn)
            slots = Slots.of(provider.settings, next_slot_at, now)
            allowed = min(wanted, slots.open_at(now))

        held_bytes = sum(large_size(job.message_size) for job, _ in under_way)
        is_full = held_bytes >= due.MOST_BYTES_IN_HAND
        # One job more than the rate allows shows whether any is left to wait for.
        limit = min(allowed + 1, wanted)
        found = self._due.find(conn, provider.route, limit, locks=True, only_small=is_full)
        chosen = (found if is_full else as_many_as_fit(found, held_bytes))[:allowed]
        for domain in (domain_of(job.recipient) for job in chosen):
            if state := provider.blocked_domains.get(domain):
                # A blocked domain's mail is found only once its probe is due.
                turn = state.failed_probes
                theirs = self._due.lock_for_probe(conn, provider.route, turn, is_to(domain))
                return self._probe(conn, provider, state, theirs)

        jobs = self._claim(conn, role, chosen)
        wait = 0.0
        if slots:
            if jobs:
                # The clock again: after a slow claim, the next mails would come too close to these.
                slots = Slots.of(provider.settings, slots.first, now := db.now(conn))
                breaker.set_state(conn, role, next_slot_at=slots.after(len(jobs)))
            wait = max((slots.after(len(jobs)) - now).total_seconds(), 0)
        is_suspect = provider.state is not None and provider.state.faults_in_a_row > 0
        assignments = [Assignment(provider.settings, job, is_suspect=is_suspect) for job in jobs]
        return Grant(assignments, wait if len(found) > len(jobs) else None)

    def _probe_provider(self, conn: Connection, provider: _Provider, state: ProviderState) -> Grant:
        if not provider.is_probe_due:
            return Grant()
        chosen, turn = [], state.failed_probes
        if state.last_stage not in BEFORE_RCPT:
            # The faults may be those domains' own, so another domain says more.
            others = not_to(breaker.domains_of(conn, state.faulted_job_ids))
            chosen = self._due.lock_for_probe(conn, provider.route, turn, *others)
        chosen = chosen or self._due.lock_for_probe(conn, provider.route, turn)
        if chosen or _needs_no_mail(state):
            return self._probe(conn, provider, state, chosen)
        return Grant()

    def _probe(
        self, conn: Connection, provider: _Provider, state: ProviderState, chosen: list[DueJob]
    ) -> Grant:
        """With the chosen job, or with a bare connection when none is chosen."""
        if not breaker.take_probe(conn, state.role):
            return Grant(ask_again_in=0)
        jobs = self._claim(conn, provider.route.role, chosen)
        if chosen and not jobs:
            # That job was suppressed, so the next one may probe.
            breaker.set_state(conn, state.role, next_probe_at=db.NOW)
            return Grant(ask_again_in=0)
        probe = Assignment(provider.settings, jobs[0] if jobs else None, is_probe=True)
        return Grant([probe], ask_again_in=0)

    def _claim(self, conn: Connection, role: str, chosen: Sequence[DueJob]) -> list[ClaimedJob]:
        ids = []
        for job in chosen:
            if reason := self._allow_list.stop_reason(job.recipient) or job.stopped_as:
                transitions.cancel(conn, job.id, reason, actor=self.actor)
            else:
                ids.append(job.id)
        seconds = self._settings.lease_seconds
        return leases.claim(conn, ids, actor=self.actor, provider=role, lease_seconds=seconds)


def _needs_no_mail(state: ProviderState | None) -> bool:
    """A provider that could not be reached, or refused our login, can be probed without a mail."""
    return state is not None and state.last_stage in CONNECTING
