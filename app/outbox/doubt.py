"""A job in doubt: it was handed over, no reply came, and its provider can still tell.

Its next attempts repeat the request under the same key, or look the mail up. They go to that
provider alone. When they settle nothing, the outcome is unknown, as it is at once over SMTP.

A 5xx may hide a mail that was taken too, but that job is retried as usual, by any provider. It
keeps the request's key, and gets `maybe_sent` when that key is replaced or the job ends unsent.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from app.base.vocabulary import Ending, Status
from app.outbox.models import Job
from app.outbox.policy import Step
from app.providers.interface import Outcome, Remedy
from app.providers.replies.causes import Cause

# Resend holds a key for 24 hours.
KEY_LIFE = timedelta(hours=23)
# A provider's records can be this late.
LONGEST_SEARCH = timedelta(minutes=30)
# For a kind that resends: someone is waiting for that mail.
SHORT_SEARCH = timedelta(minutes=1)
LONGEST_WAIT = 600

_HOPELESS = (Cause.CANNOT_ASK, Cause.REQUEST_CHANGED)
_ENDS_THE_JOB = (Ending.RECIPIENT, Ending.MESSAGE, Ending.BROKEN)


class RequestKey(NamedTuple):
    """Names one request, and who got it. The handing-over mark stores it."""

    job_id: str
    # The attempt that first made the request.
    attempt: int
    remedy: Remedy
    account: str

    @classmethod
    def parse(cls, text: str) -> Self:
        job_id, attempt, remedy, account = text.split("/")
        return cls(job_id, int(attempt), Remedy(remedy), account)

    def __str__(self) -> str:
        return "/".join(map(str, self))


def ending_of(job: Job, outcome: Outcome) -> Ending:
    """Whatever turns back a job in doubt, the first request may still have gone."""
    stays_unknown = job.doubt_since and outcome.ending not in _ENDS_THE_JOB
    return Ending.UNKNOWN if stays_unknown else outcome.ending


def next_step(
    job: Job, outcome: Outcome, now: datetime, intervals: Sequence[float], *, spends_retry: bool
) -> Step | None:
    """When to ask the provider again. None when there is no doubt, or no hope of settling it."""
    if job.request_key is None or ending_of(job, outcome) is not Ending.UNKNOWN:
        return None
    has_no_retry = spends_retry and job.retries_used >= len(intervals)
    if job.cancel_reason or outcome.rule in _HOPELESS or has_no_retry:
        return None
    key, wait = RequestKey.parse(job.request_key), 0.0
    if job.doubt_since:
        if now - job.doubt_since > _patience(job, key.remedy, intervals):
            return None
        tries = min(job.attempts - key.attempt, 20)
        wait = max(min(2.0 ** (tries - 1), LONGEST_WAIT), outcome.blocks_for or 0)
    due = now + timedelta(seconds=wait)
    if due >= job.deadline_at:
        return None
    return Step(Status.PENDING, next_attempt_at=due, spends_retry=spends_retry)


def columns_after(job: Job, outcome: Outcome, *, stays_in_doubt: bool) -> dict[str, Any]:
    if stays_in_doubt:
        return {"doubt_since": job.doubt_since or job.handed_over_at}
    if outcome.ending is Ending.UNKNOWN or job.doubt_since:
        return {"maybe_sent": True, "request_key": None, "doubt_since": None}
    if outcome.rule == Cause.PROVIDER_ERROR:
        # With no key, nothing will rule a second copy out.
        return {} if job.request_key else {"maybe_sent": True}
    # This attempt's own request was not taken, so its retry may differ and needs a new key.
    is_new = job.request_key and RequestKey.parse(job.request_key).attempt == job.attempts
    return {"request_key": None, "maybe_sent": job.maybe_sent} if is_new else {}


def remedy_of(job: Job) -> Remedy | None:
    return RequestKey.parse(job.request_key).remedy if job.request_key else None


def _patience(job: Job, remedy: Remedy, intervals: Sequence[float]) -> timedelta:
    if remedy is Remedy.REPEAT:
        return KEY_LIFE
    search = SHORT_SEARCH if job.resend_unknown and not job.maybe_sent else LONGEST_SEARCH
    return min(search, timedelta(seconds=sum(intervals)))
