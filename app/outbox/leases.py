"""A worker's hold on a job: it claims the job, renews the lease, and marks the handing over.

These run for every mail, so each statement is built once and takes a whole batch.
"""

from collections.abc import Collection

from sqlalchemy import (
    ColumnElement,
    Connection,
    Float,
    Integer,
    Text,
    and_,
    bindparam,
    case,
    func,
    literal,
    or_,
    select,
    update,
)

from app.base import db
from app.base.vocabulary import EventType, Status
from app.outbox import batches, transitions
from app.outbox.attempts import CLAIMED_COLUMNS, ClaimedJob, Lease
from app.outbox.doubt import KEY_LIFE
from app.outbox.events import ChangeWithEvents
from app.outbox.models import Job

_ID, _ATTEMPT, _REQUEST_KEY = batches.fields(Text(), Integer(), Text())
_UNTIL = db.SecondsFromNow(bindparam("lease_seconds", type_=Float))

# The schema ties a due time to `pending` and a lease to `processing`. Guarding on those, and not
# on the status, keeps the planner on the primary key and off the partial indexes.
_IS_WAITING = batches.names(Job.id) & Job.next_attempt_at.is_not(None)
# The fence: true only while the job is in the attempt that the lease was given for.
IS_HELD = and_(
    batches.names(Job.id),
    Job.id == _ID,
    Job.lease_expires_at.is_not(None),
    Job.attempts == _ATTEMPT,
)


def held_and_free(*also: ColumnElement[bool]) -> ColumnElement[bool]:
    """Locks the jobs whose leases hold, and passes over any that another transaction has locked."""
    free = select(Job.id).where(IS_HELD, *also)
    locked = free.with_for_update(of=Job, key_share=True, skip_locked=True).cte("free")
    return IS_HELD & Job.id.in_(select(locked.c.id))


# A job in doubt stays with the provider that got its request.
_PROVIDER = case((Job.doubt_since.is_(None), bindparam("role", type_=Text)), else_=Job.provider)
_CLAIM = ChangeWithEvents(
    transitions.changing(
        Status.PENDING,
        Status.PROCESSING,
        attempts=Job.attempts + 1,
        lease_expires_at=_UNTIL,
        first_attempt_at=func.coalesce(Job.first_attempt_at, db.NOW),
        provider=_PROVIDER,
    )
    .where(_IS_WAITING)
    .returning(*CLAIMED_COLUMNS),
    EventType.ATTEMPT_STARTED,
    actor=bindparam("by", type_=Text),
    attempt=Job.attempts + 1,
    provider=_PROVIDER,
)
_RENEW = update(Job).where(held_and_free()).values(lease_expires_at=_UNTIL)
# An earlier request may have been taken, and no key that the provider still holds covers this one.
_MAY_DOUBLE = Job.request_key.is_not(None) & or_(
    Job.request_key.is_distinct_from(_REQUEST_KEY),
    Job.first_attempt_at < db.SecondsFromNow(literal(-KEY_LIFE.total_seconds())),
)
# Committed just before the mail leaves. `dispatch.holds` adds what else must be true by then.
MARK = (
    update(Job)
    .where(held_and_free(), or_(Job.expires_at.is_(None), Job.expires_at > db.NOW))
    .values(handing_over=True, handed_over_at=db.NOW, request_key=_REQUEST_KEY)
    .values(maybe_sent=Job.maybe_sent | _MAY_DOUBLE)
    .returning(Job.id, Job.attempts)
)


def claim(
    conn: Connection, job_ids: Collection[str], *, actor: str, provider: str, lease_seconds: float
) -> list[ClaimedJob]:
    """pending -> processing, for jobs that this transaction has locked."""
    if not job_ids:
        return []
    given = batches.parameters(zip(job_ids), lease_seconds=lease_seconds, role=provider, by=actor)
    return [ClaimedJob(*row) for row in _CLAIM.run(conn, given)]


def renew(conn: Connection, leases: Collection[Lease], lease_seconds: float) -> None:
    batches.begin_on_indexes(conn)
    conn.execute(_RENEW, batches.parameters(leases, lease_seconds=lease_seconds))
