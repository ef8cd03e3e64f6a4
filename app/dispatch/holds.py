"""What holds a mail back. It is asked at the claim, and again just before the mail leaves.

A paused kind or a blocked provider makes the job wait. A suppressed address cancels it, as
`STOPPED_AS` says. A cancelled job is no longer pending or leased, so `outbox.leases` refuses it.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Integer, Text, and_, exists, func, select

from app.base import db
from app.dispatch.models import Pause, ProviderState
from app.dispatch.pauses import EVERYTHING
from app.outbox import batches, leases, transitions
from app.outbox.attempts import Lease
from app.outbox.models import Job
from app.outbox.suppressions import STOPPED_AS, stopped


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


class Mark(NamedTuple):
    """A worker's wish to hand a mail over."""

    lease: Lease
    request_key: str | None
    # The provider whose block would stop it. None when it is meant to go to a blocked one.
    role: str | None


*_, _ROLE = batches.fields(Text(), Integer(), Text(), Text())
_MARK = leases.MARK.where(need_not_wait(_ROLE), STOPPED_AS.is_(None))


def mark_unless_held_back(
    conn: Connection, marks: Sequence[Mark], *, actor: str
) -> dict[Lease, bool]:
    """Whether each may write its final dot, or its request, once this is committed.

    There is no answer for a job that another transaction has locked.
    """
    answers = dict.fromkeys(_mark(conn, marks), True)
    missed = [mark for mark in marks if mark.lease not in answers]
    locked_ids = transitions.try_to_lock(conn, {mark.lease.job_id for mark in missed})
    if missed := [mark for mark in missed if mark.lease.job_id not in locked_ids]:
        # Asked again under our own lock: another's may have ended just now.
        marked = _mark(conn, missed)
        answers |= {mark.lease: mark.lease in marked for mark in missed}
        refused = [mark.lease.job_id for mark in missed if mark.lease not in marked]
        for id, reason in stopped(conn, refused).items():
            is_under_way = (Job.id == id) & Job.lease_expires_at.is_not(None)
            transitions.cancel_open(conn, is_under_way, reason, actor=actor)
    return answers


def _mark(conn: Connection, marks: Sequence[Mark]) -> set[Lease]:
    rows = batches.parameters((*mark.lease, mark.request_key, mark.role) for mark in marks)
    return {Lease(*row) for row in conn.execute(_MARK, rows).all()}
