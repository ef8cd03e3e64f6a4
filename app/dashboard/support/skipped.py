"""Requests that made no mail, and why, in support's words."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, func, select

from app import db
from app.outbox.models import SkippedRequest
from app.vocabulary import SkipReason

MOST_ROWS = 30

WHY = {
    SkipReason.DUPLICATE: "The same mail had already been requested, so no second was made.",
    SkipReason.KEY_CONFLICT: (
        "It used another mail's dedupe key with different content, and was refused. "
        "Tell an engineer."
    ),
    SkipReason.INVALID: (
        "The application's request had a missing or unusable field, and was refused. "
        "Tell an engineer."
    ),
    SkipReason.RATE_LIMITED: "There had been too many requests. The person can try again later.",
    SkipReason.NO_ACCOUNT: "This address had no account. They may have signed up with another.",
    SkipReason.ALREADY_VERIFIED: "The address was already confirmed, so they can just log in.",
}


@dataclass(frozen=True)
class Skipped:
    # The latest rows, each of which may stand for several requests.
    rows: list[SkippedRequest]
    total: int

    @property
    def unlisted(self) -> int:
        return self.total - sum(row.count for row in self.rows)


def skipped_requests(conn: Connection, which: Any) -> Skipped:
    query = select(SkippedRequest).where(which)
    newest_first = query.order_by(SkippedRequest.minute.desc(), SkippedRequest.last_at.desc())
    total = conn.scalar(select(func.sum(SkippedRequest.count)).where(which))
    return Skipped(db.fetch(conn, newest_first.limit(MOST_ROWS)), total or 0)
