"""Workers, sweepers and people act on the same jobs in any order, and the promise still holds."""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from sqlalchemy import delete, select

from app.base.vocabulary import Ending, Reason
from app.outbox import batches, leases, outcomes, transitions
from app.outbox.attempts import Attempt as Ended
from app.outbox.attempts import Lease
from app.outbox.models import Event, Job, Suppression
from app.outbox.refusals import Refused
from app.providers.interface import Outcome

INTERVALS = (60, 120)
LEASE_SECONDS = 30
# Written out again, so that a slip in the product's own table shows.
MAY_BECOME = {
    "pending": {"processing", "cancelled", "failed", "sent"},
    "processing": {"sent", "pending", "failed", "cancelled"},
    "failed": {"pending", "cancelled", "sent"},
    "sent": set(),
    "cancelled": set(),
}
STATUS_AFTER = {
    **dict.fromkeys(["queued", "retry_scheduled", "requeued"], "pending"),
    **{"attempt_started": "processing", "sent": "sent", "failed": "failed"},
    "cancelled": "cancelled",
}
REFUSALS = [Ending.TEMPORARY, Ending.THROTTLED, Ending.PROVIDER, Ending.MESSAGE, Ending.RECIPIENT]
KINDS = st.sampled_from(["reset", "welcome"])
ANY = st.integers(0, 5)


@dataclass
class Attempt:
    """A worker's side of a lease. It acts on what it knows, however stale that is."""

    lease: Lease
    is_marked: bool = False
    ending: Ending | None = None


def pick(among, number):
    """Mostly the newest, which is where things happen."""
    return among[-1 - number % len(among)]


class Outbox(RuleBasedStateMachine):
    def __init__(self, site, seen):
        super().__init__()
        self.site = site
        self.seen = seen
        self.jobs = {}
        self.attempts = []
        self.copies = Counter()
        self.acknowledged = set()
        with site.transaction() as conn:
            conn.execute(delete(Job))
            conn.execute(delete(Suppression))

    def under_way(self):
        return [attempt for attempt in self.attempts if attempt.ending is None]

    def ended(self):
        return [attempt for attempt in self.attempts if attempt.ending]

    @initialize(kind=KINDS, steps=st.sampled_from([0, 1, 2, 3, 4]))
    def begin_somewhere_along_a_bad_day(self, kind, steps):
        """Left to chance alone, a short walk seldom comes this far."""
        self.claim_job(self.site.send(kind, dedupe_key=kind).id)
        bad_day = [
            lambda: self.write_the_dot(0, "accepts"),
            lambda: self.sweep_after_a_silence(LEASE_SECONDS + 1, then_claim=False),
            lambda: (self.act_from_outside(0, "requeue"), self.claim(0)),
            lambda: self.write_the_dot(0, "accepts"),
        ]
        for step in bad_day[:steps]:
            self.the_promise_holds()
            step()

    @rule(kind=KINDS)
    def request(self, kind):
        holders = [
            job.id
            for job in self.jobs.values()
            if job.kind == kind and (kind == "welcome" or job.status in ("pending", "processing"))
        ]
        job = self.site.send(kind, dedupe_key=kind)
        assert holders in ([], [job.id])
        assert job.duplicate == (job.id in self.jobs)

    @rule(number=ANY)
    def claim(self, number):
        self.claim_job(pick([*self.jobs], number))

    def claim_job(self, job_id):
        with self.site.transaction() as conn:
            claimed = leases.claim(
                conn, [job_id], actor="w", provider="p", lease_seconds=LEASE_SECONDS
            )
        self.attempts += [Attempt(Lease(job.id, job.attempts)) for job in claimed]

    @precondition(under_way)
    @rule(number=ANY)
    def mark(self, number):
        self.mark_attempt(pick(self.under_way(), number))

    def mark_attempt(self, attempt):
        if not attempt.is_marked:
            job = self.jobs[attempt.lease.job_id]
            with self.site.transaction() as conn:
                attempt.is_marked = bool(
                    conn.execute(leases.MARK, batches.parameters([attempt.lease])).all()
                )
            holds_lease = (job.status, job.attempts) == ("processing", attempt.lease.attempt)
            assert attempt.is_marked == holds_lease
            if not attempt.is_marked:
                attempt.ending = Ending.INTERRUPTED
                self.seen["a mark refused"] += 1
        return attempt.is_marked

    @precondition(under_way)
    @rule(number=ANY, server=st.sampled_from(["accepts", "keeps it and drops", "drops"]))
    def write_the_dot(self, number, server):
        attempt = pick(self.under_way(), number)
        if self.mark_attempt(attempt):
            self.copies[attempt.lease.job_id] += server != "drops"
            attempt.ending = Ending.ACCEPTED if server == "accepts" else Ending.UNKNOWN

    @precondition(under_way)
    @rule(number=ANY, ending=st.sampled_from(REFUSALS))
    def be_refused(self, number, ending):
        pick(self.under_way(), number).ending = ending

    @precondition(ended)
    @rule(number=ANY)
    def report(self, number):
        """Perhaps late, perhaps again after a lost commit, perhaps never."""
        attempt = pick(self.ended(), number)
        before = self.jobs[attempt.lease.job_id]
        with self.site.transaction() as conn:
            outcomes.settle(conn, [Ended(attempt.lease, Outcome(attempt.ending), "w")], INTERVALS)
        if attempt.ending is Ending.ACCEPTED:
            self.acknowledged.add(before.id)
        elif (before.status, before.attempts) != ("processing", attempt.lease.attempt):
            assert self.site.job(before) == before
            self.seen["a stale report"] += 1

    @rule(seconds=st.sampled_from([LEASE_SECONDS + 1, 4000]), then_claim=st.booleans())
    def sweep_after_a_silence(self, seconds, then_claim):
        self.site.travel(seconds=seconds)
        with self.site.transaction() as conn:
            outcomes.recover_expired_leases(conn, INTERVALS)
            transitions.expire_overdue(conn)
        assert self.site.jobs(status="processing") == []
        if then_claim:
            self.claim(0)

    @rule(number=ANY, action=st.sampled_from(["requeue", "requeue", "cancel", "prove"]))
    def act_from_outside(self, number, action):
        job_id = pick([*self.jobs], number)
        with suppress(Refused), self.site.transaction() as conn:
            if action == "requeue":
                transitions.requeue(conn, job_id, actor="staff")
            elif action == "cancel":
                transitions.cancel(conn, job_id, Reason.BY_STAFF, actor="staff")
            elif self.copies[job_id]:
                transitions.prove_sent(conn, job_id, actor="provider")

    @invariant()
    def the_promise_holds(self):
        with self.site.transaction() as conn:
            jobs = {job.id: job for job in conn.execute(select(Job).order_by(Job.id))}
            events = conn.execute(select(Event.job_id, Event.type).order_by(Event.id)).all()
        assert jobs.keys() >= self.jobs.keys()
        for job in jobs.values():
            self.check_record(job, [type for id, type in events if id == job.id])
            self.check_against_the_server(job)
            self.seen[job.reason or job.status] += 1
        open_keys = [j.dedupe_key for j in jobs.values() if j.status in ("pending", "processing")]
        assert len(open_keys) == len(set(open_keys))
        self.jobs = jobs

    def check_record(self, job, events):
        history = [STATUS_AFTER[type] for type in events if type in STATUS_AFTER]
        assert (history[0], history[-1]) == ("pending", job.status)
        assert all(after in MAY_BECOME[before] for before, after in pairwise(history))
        assert job.attempts == history.count("processing")
        assert job.retries_used <= len(INTERVALS)
        assert job.maybe_sent >= self.jobs.get(job.id, job).maybe_sent
        assert (job.secrets is None) == (not job.has_secrets or not MAY_BECOME[job.status])

    def check_against_the_server(self, job):
        copies = self.copies[job.id]
        if job.status == "sent":
            assert copies >= 1
        elif copies:
            assert job.maybe_sent or job.handing_over
        if copies > 1:
            assert job.maybe_sent
            self.seen["a flagged double"] += 1
        if job.id in self.acknowledged:
            assert job.status == "sent" or (job.status == "cancelled" and job.maybe_sent)


def test_no_order_of_events_loses_a_mail_or_doubles_one_in_silence(site):
    seen = Counter()
    size = settings(max_examples=40, stateful_step_count=15, suppress_health_check=[*HealthCheck])
    if "NO_SHRINKING" in os.environ:  # It takes minutes, and a removed guard needs no explaining.
        size = settings(size, phases=[Phase.generate])

    run_state_machine_as_test(lambda: Outbox(site, seen), settings=size)

    # A walk that never came to the hard cases would show nothing.
    hard_cases = {"a mark refused", "a stale report", "a flagged double", "unknown_outcome", "sent"}
    assert seen.keys() >= hard_cases
