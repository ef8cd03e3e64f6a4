"""The failure policy: what becomes of a job after an attempt that did not send it."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import Enum, auto

from app.base.vocabulary import Ending, Reason, Status
from app.outbox.models import Job

JITTER = 0.1
LONGEST_FREE_WAIT = 60


class Retry(Enum):
    NEXT_INTERVAL = auto()
    # Spends a retry, so a mail that kills its worker cannot loop; its lease was wait enough.
    AT_ONCE = auto()
    # Not the job's fault: spends nothing.
    FREE = auto()


POLICY: dict[Ending, Retry | Reason] = {
    Ending.RECIPIENT: Reason.BAD_ADDRESS,
    Ending.MESSAGE: Reason.REJECTED,
    Ending.BROKEN: Reason.RENDER_ERROR,
    Ending.TEMPORARY: Retry.NEXT_INTERVAL,
    Ending.PROVIDER: Retry.NEXT_INTERVAL,
    Ending.THROTTLED: Retry.FREE,
    Ending.INTERRUPTED: Retry.FREE,
    Ending.WORKER_DIED: Retry.AT_ONCE,
    # Unless the kind resends, and then only once.
    Ending.UNKNOWN: Reason.UNKNOWN_OUTCOME,
}


@dataclass(frozen=True)
class Step:
    status: Status
    reason: Reason | None = None
    next_attempt_at: datetime | None = None
    spends_retry: bool = False


def next_step(
    job: Job, ending: Ending, now: datetime, intervals: Sequence[float], *, is_probe: bool = False
) -> Step:
    if job.cancel_reason is not None:
        return Step(Status.CANCELLED, job.cancel_reason)
    rule = POLICY[ending]
    if is_probe and rule is Retry.NEXT_INTERVAL:
        # The breaker chose this mail to try a provider that was known to be failing.
        rule = Retry.FREE
    if ending is Ending.UNKNOWN and job.resend_unknown and not job.maybe_sent:
        return _retry(job, Retry.AT_ONCE, now, intervals) or Step(
            Status.FAILED, Reason.UNKNOWN_OUTCOME
        )
    if isinstance(rule, Reason):
        return Step(Status.FAILED, rule)
    out_of_time = Reason.EXPIRED if rule is Retry.FREE else Reason.EXHAUSTED
    return _retry(job, rule, now, intervals) or Step(Status.FAILED, out_of_time)


def _retry(job: Job, rule: Retry, now: datetime, intervals: Sequence[float]) -> Step | None:
    if rule is Retry.FREE:
        # The wait grows, so that one mail which is always turned back cannot hold the queue.
        wait = min(2.0 ** min(job.attempts - 1, 10), LONGEST_FREE_WAIT)
    elif job.retries_used >= len(intervals):
        return None
    elif rule is Retry.AT_ONCE:
        wait = 0
    else:
        wait = intervals[job.retries_used] * random.uniform(1, 1 + JITTER)
    due = now + timedelta(seconds=wait)
    if due >= job.deadline_at:
        return None
    return Step(Status.PENDING, next_attempt_at=due, spends_retry=rule is not Retry.FREE)


def deadline(start: datetime, deadline_seconds: int, expires_at: datetime | None) -> datetime:
    own = start + timedelta(seconds=deadline_seconds)
    return own if expires_at is None else min(own, expires_at)
