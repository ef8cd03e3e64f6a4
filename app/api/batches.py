"""Batches of emails: their limits, and queueing one a slice at a time."""

import time
from collections.abc import Iterator, Sequence
from typing import NoReturn

from app.api import reading
from app.api.errors import DATABASE_NOT_READY, ApiError, as_api_error
from app.base.vocabulary import ListedAs
from app.dispatch import refused
from app.dispatch.enqueue import commit_all
from app.intake.email_request import MOST_MIME_RECIPIENTS, EmailError, InvalidEmail
from app.outbox.job_json import JobView
from app.runtime.database import database

MOST_IN_BATCH = 1000
MOST_RECIPIENTS_IN_BATCH = 5000
# Also where MAX_MESSAGE_BYTES is lower.
LARGEST_BATCH = 10_000_000
# Of processor time: Heroku's router gives up on a request after 30 seconds.
MOST_SECONDS = 15
# Jobs in one transaction, which on SQLite keeps every other writer waiting.
SLICE = 50
# A waiting SQLite writer has no place in a line: it only looks again, about this often.
_SQLITE_TURN = 0.025

Result = JobView | ApiError


def largest_batch() -> int:
    return max(reading.largest_mail_body(), LARGEST_BATCH)


def time_limit() -> float:
    return time.thread_time() + MOST_SECONDS


def check_batch_size(items: Sequence[object]) -> None:
    if len(items) > MOST_IN_BATCH:
        cause = f"A batch holds up to {MOST_IN_BATCH:,} emails, and this has {len(items):,}."
    elif (count := sum(map(_recipients, items))) > MOST_RECIPIENTS_IN_BATCH:
        cause = f"A batch has up to {MOST_RECIPIENTS_IN_BATCH:,} recipients, not {count:,}."
    else:
        return
    refuse_all(items, InvalidEmail("too_large", cause, "emails"))


def refuse_all(items: Sequence[object], error: EmailError) -> NoReturn:
    """Records the refusal under the addresses of as many items as a batch may hold."""
    for item in next(_slices(items[:MOST_IN_BATCH], MOST_RECIPIENTS_IN_BATCH), []):
        refused.record_after_transaction(item, error)
    raise error


def _recipients(item: object) -> int:
    given = [item.get(how) for how in ListedAs] if isinstance(item, dict) else []
    count = sum(len(one) if isinstance(one, list) else bool(one) for one in given)
    return min(count, MOST_MIME_RECIPIENTS) or 1


def _slices(items: Sequence[object], recipients: int) -> Iterator[Sequence[object]]:
    start = count = 0
    for end, item in enumerate(items, 1):
        count += _recipients(item)
        if count >= recipients or end == len(items):
            yield items[start:end]
            start, count = end, 0


def queue_batch(items: Sequence[object], *, actor: str) -> list[Result]:
    """Commits. A result for each item, in order."""
    results: list[Result] = []
    until = time_limit()
    for some in _slices(items, SLICE):
        if results and database.engine.dialect.name == "sqlite":
            time.sleep(_SQLITE_TURN)
        try:
            queued = commit_all(some, actor=actor, until=until)
        except DATABASE_NOT_READY as error:
            if not results:
                raise
            database.session.rollback()
            # The earlier slices are committed, and the caller must learn their jobs.
            return results + [as_api_error(error)] * (len(items) - len(results))
        results += [one if isinstance(one, JobView) else as_api_error(one) for one in queued]
    return results
