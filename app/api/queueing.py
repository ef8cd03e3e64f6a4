"""Queues one email, or a batch, and commits."""

import time
from collections.abc import Sequence

from app.api.errors import DATABASE_NOT_READY, ApiError, as_api_error
from app.dispatch.enqueue import submit, submit_all
from app.dispatch.runtime import database
from app.outbox.job_json import JobView

# Emails in one transaction, which on SQLite keeps every other writer waiting.
SLICE = 50
# A waiting SQLite writer has no place in a line: it only looks again, about this often.
_SQLITE_TURN = 0.025

Result = JobView | ApiError


def queue_email(fields: object, *, actor: str) -> JobView:
    job = submit(fields, actor=actor)
    database.session.commit()
    return job


def queue_batch(items: Sequence[object], *, actor: str) -> list[Result]:
    """A result for each item, in order."""
    results: list[Result] = []
    for start in range(0, len(items), SLICE):
        if results and database.engine.dialect.name == "sqlite":
            time.sleep(_SQLITE_TURN)
        try:
            queued = submit_all(items[start : start + SLICE], actor=actor)
            database.session.commit()
        except DATABASE_NOT_READY as error:
            if not results:
                raise
            # The earlier slices are committed, and the caller must learn their jobs.
            return results + [as_api_error(error)] * (len(items) - start)
        results += [one if isinstance(one, JobView) else as_api_error(one) for one in queued]
    return results
