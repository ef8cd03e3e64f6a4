"""What holds a mail back. It is asked at the claim, and again just before the mail leaves.

A paused kind or a blocked provider makes the job wait. A suppressed address cancels it. A job
that was cancelled is no longer pending or leased, so `outbox.leases` refuses it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Row, Text, and_, exists, func, select

from app.base import db
from app.dispatch.models import Pause, ProviderState
from app.dispatch.pauses import EVERYTHING
from app.outbox import batches, leases, transitions
from app.outbox.attempts import Lease
from app.outbox.models import Job
from app.outbox.suppressions import IS_LISTED, AllowList, stop_reason

# What `cancel_stopped` reads of a job.
COLUMNS = (Job.id, Job.recipient, Job.address_hash, Job.unsubscribable, IS_LISTED)


def is_blocked_at(role: ColumnElement[str]) -> ColumnElement[bool]:
    """The provider, or the recipient's domain there, is blocked, and its probe is not due."""
    # The provider's row is `primary`, and a domain's is `primary@example.com`. So the rest of a
    # row's name is the end of every address that it blocks.
    address_end = func.substr(ProviderState.role, func.length(role) + 1)
    return exists().where(
        ProviderState.blocked_since.is_not(None),
        ProviderState.next_probe_at > db.NOW,
        ProviderState.role.startswith(role),
        Job.recipient.endswith(address_end),
    )


def need_not_wait(role: ColumnElement[str]) -> ColumnElement[bool]:
    return and_(
        ~exists().where(Pause.kind == EVERYTHING),
        Job.kind.not_in(select(Pause.kind)),
        ~is_blocked_at(role),
    )


def cancel_stopped(
    conn: Connection, jobs: Sequence[Row[*tuple[Any, ...]]], allow_list: AllowList, *, actor: str
) -> list[str]:
    """Cancels the jobs whose address must get no such mail, and returns the others' ids."""
    sendable = []
    for job in jobs:
        if reason := stop_reason(conn, allow_list, job, is_listed=job.is_listed):
            transitions.cancel(conn, job.id, reason, actor=actor)
        else:
            sendable.append(job.id)
    return sendable


class Mark(NamedTuple):
    """A worker's wish to hand a mail over."""

    lease: Lease
    request_key: str | None
    # The provider whose block would stop it. None when it is meant to go to a blocked one.
    role: str | None


_ID, _ROLE = batches.fields(Text(), Text())
_STILL_FREE = select(*COLUMNS).where(
    Job.id == _ID, Job.lease_expires_at.is_not(None), need_not_wait(_ROLE)
)


def mark_unless_held_back(
    conn: Connection, marks: Sequence[Mark], allow_list: AllowList, *, actor: str
) -> set[Lease]:
    """The mail may have been paused, blocked or suppressed since it was claimed."""
    rows = batches.parameters({mark.lease.job_id: mark.role for mark in marks}.items())
    free = cancel_stopped(conn, conn.execute(_STILL_FREE, rows).all(), allow_list, actor=actor)
    keys = {mark.lease: mark.request_key for mark in marks if mark.lease.job_id in free}
    return leases.mark_handing_over(conn, keys)
