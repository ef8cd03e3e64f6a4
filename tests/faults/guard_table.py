"""Each guard: the name that holds it, what stands in its place, and the test that must then fail.

A removal is given what the name defines, as a decorator is. The product imports this module while
a guard is out, so it imports the product only inside functions.
"""

import math
import ssl
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import NamedTuple
from unittest import mock

from sqlalchemy import and_, select, true


class Guard(NamedTuple):
    name: str
    # A module, and a function, method or constant in it.
    place: str
    removal: Callable
    # A module here, and words from the test's name.
    test: str


def becomes(value):
    return lambda _defined: value


def returns(value):
    return becomes(lambda *_arguments, **_named: value)


SKIPPED = returns(None)


def around(wrapper):
    """`wrapper` takes the real function, and then its arguments."""
    return lambda real: lambda *arguments, **named: wrapper(real, *arguments, **named)


def without_check_of(column):
    return lambda condition: and_(*(c for c in condition.clauses if f"jobs.{column}" not in str(c)))


def blind_to(**facts):
    """The function sees its job with these facts in place of the true ones."""

    def disguised(value):
        is_job = type(value).__name__ == "Job"
        return SimpleNamespace(**vars(value) | facts) if is_job else value

    return around(lambda real, *arguments, **named: real(*map(disguised, arguments), **named))


@around
def as_the_current_attempt(settle, conn, attempts, *others):
    from app.outbox.models import Job

    def current(lease):
        return lease._replace(attempt=conn.scalar(select(Job.attempts).filter_by(id=lease.job_id)))

    return settle(conn, [replace(a, lease=current(a.lease)) for a in attempts], *others)


@around
def as_temporary(no_reply, cause):
    outcome = no_reply(cause)
    return replace(outcome, ending=type(outcome.ending).TEMPORARY)


@around
def waiting_for_redis(work, thread):
    while not thread.context.stopping.is_set():
        work(thread)
        time.sleep(0.1)


@around
def with_no_deadline(getreply, client):
    with mock.patch.object(client, "timeout", math.inf):
        return getreply(client)


@around
def with_no_reset(refusal, client, *others):
    with mock.patch.object(client, "rset", return_value=(250, b"")):
        return refusal(client, *others)


@around
def least_urgent_first(most_urgent, *arguments, **named):
    from app.outbox.models import Job

    return most_urgent(*arguments, **named).order_by(None).order_by(Job.priority.desc())


@around
def taken_for_direct(look, driver, record):
    look(driver, record)
    driver.prepare_threshold, record.info["is_pooled"] = 5, False


LEASES = "app.outbox.leases"
OUTCOMES = "app.outbox.outcomes"
CLIENT = "app.providers.smtp.client:Client"
TOKEN_SEARCH = "test_token_search::no_token"

# fmt: off
GUARDS = [
    # One mail, once.
    Guard("the handing-over mark", f"{LEASES}:MARK",
          lambda mark: mark.values(handing_over=False), "test_kill::each_smtp_step"),
    Guard("the dot waits for the mark", "workers.shared_commits:SharedCommits.mark_handing_over",
          around(lambda mark, *given: mark(*given) or True), "test_leases::frozen_before_the_dot"),
    Guard("the fence on the mark", f"{LEASES}:IS_HELD",
          without_check_of("attempts"), "test_leases::frozen_before_the_dot"),
    Guard("the fence on an outcome", f"{OUTCOMES}:settle",
          as_the_current_attempt, "test_leases::frozen_before_the_dot"),
    Guard("the claim's guard", f"{LEASES}:_IS_WAITING",
          without_check_of("next_attempt_at"), "test_state_machine::no_order_of_events"),
    Guard("the dedupe key", "app.outbox.dedupe:holds_key",
          returns(False), "test_signups::fifty_identical"),
    Guard("no reply is an unknown outcome", "app.providers.interface:no_reply",
          as_temporary, "test_bad_servers::a_dropped_line"),
    Guard("resending only once", "app.outbox.policy:next_step",
          blind_to(maybe_sent=False), "test_bad_servers::a_dropped_line"),
    Guard("late proof", f"{OUTCOMES}:_settle_late",
          blind_to(status="cancelled"), "test_leases::reads_late"),

    # Leases.
    Guard("lease renewal", f"{LEASES}:renew",
          SKIPPED, "test_leases::slow_send"),
    Guard("lease recovery", f"{OUTCOMES}:recover_expired_leases",
          returns(0), "test_kill::each_smtp_step"),
    Guard("no recovery just after an outage", "workers.sweeper:Sweeper._may_judge_leases",
          returns(True), "test_database_outages::longer_than_the_lease"),
    Guard("a dead worker spends a retry", "app.outbox.policy:POLICY",
          lambda rules: rules | {"worker_died": rules["interrupted"]},
          "test_kill::kills_each_worker"),
    Guard("a short wait for other locks", "app.outbox.batches:_SHARED_COMMIT",
          lambda settings: settings | {"lock_timeout": "0"}, "test_locks::open_import"),
    Guard("a dead connection is cut", "app.base.dead_lines:_cut",
          SKIPPED, "test_dead_lines::all_recover"),
    Guard("a frozen transaction is ended", "workers.process:_limit_idle_transactions",
          SKIPPED, "test_leases::inside_a_transaction"),

    # Outages, deploys and shutdown.
    Guard("an outcome kept through an outage", "workers.shared_commits:_OUTCOME_PATIENCE",
          becomes(0), "test_database_outages::while_postgresql_is_down"),
    Guard("the sweeper's wake-up", "workers.sweeper:Sweeper._wake_workers",
          SKIPPED, "test_redis_outages::were_flushed"),
    Guard("sending without Redis", "workers.rq_thread:SendingThread._work",
          waiting_for_redis, "test_signups::without_redis"),
    Guard("the web's short wait for Redis", "app.dispatch.wakeups:_TIMEOUT",
          becomes(2), "test_signups::without_redis"),
    Guard("no session state behind a pooler", "app.base.engines:_look_for_pooler",
          taken_for_direct, "test_pooler::leave_nothing"),
    Guard("an upgrade gives way", "app.migrations:_lock",
          SKIPPED, "test_upgrade::during_and_after"),
    Guard("finishing the mails in hand", "workers.process:_FINISH_SECONDS",
          becomes(0), "test_shutdown::repeated_sigterm"),
    Guard("cutting hung lines at shutdown", "app.providers.smtp.transport:SmtpTransport.abort",
          SKIPPED, "test_shutdown::exits_in_25_s"),
    Guard("a failed log write is ignored", "app.base.logs:_Stderr.write",
          becomes(lambda _self, text: sys.stderr.write(text)), "test_log_outage::log_reader"),

    # The SMTP connection.
    Guard("the certificate check", "app.base.http:verifying_context",
          becomes(ssl._create_unverified_context), "test_bad_servers::bad_certificate"),
    Guard("the socket's timeout", f"{CLIENT}._get_socket",
          around(lambda connect, *given: connect(*given[:-1], None)),
          "test_bad_servers::silent_or_trickling"),
    Guard("the whole reply's timeout", f"{CLIENT}.getreply",
          with_no_deadline, "test_bad_servers::silent_or_trickling"),
    Guard("reopening an idle line", "app.providers.smtp.transport:_may_be_stale",
          returns(False), "test_bad_servers::a_kept_line"),
    Guard("the reset after a refusal", f"{CLIENT}._refusal",
          with_no_reset, "test_bad_servers::a_kept_line"),

    # Providers and alerts.
    Guard("the breaker", "app.dispatch.breaker:is_blocked",
          returns(False), "test_providers::fail_over"),
    Guard("the shared rate limit", "app.dispatch.pacing:Slots.open_at",
          returns(1000), "test_providers::one_rate_limit"),
    Guard("priority", "app.dispatch.due:_most_urgent",
          least_urgent_first, "test_providers::one_rate_limit"),
    Guard("one process posts an alert", "app.monitoring.announcements:_nobody_is_posting",
          returns(true()), "test_alerts::a_dead_worker_once"),

    # Secrets.
    Guard("scrubbing replies", "app.providers.interface:Outcome.without",
          becomes(lambda outcome, _secrets: outcome), TOKEN_SEARCH),
    Guard("redacting the access log", "app.base.logs:_redact_record",
          returns(True), TOKEN_SEARCH),
]
# fmt: on
