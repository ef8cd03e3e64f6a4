"""The one rule for when a newer mail stands in for an older one, as conditions on `Job`."""

from sqlalchemy import Connection, exists, or_, select, union_all
from sqlalchemy.orm import aliased

from app.base.vocabulary import Status
from app.outbox.job_json import find_job
from app.outbox.models import Job

# A person wants only the latest of these: an app often ends the earlier link or code.
ACCOUNT_KINDS = ("reset", "verification", "sign_in")

_Newer = aliased(Job, name="newer")
# An erased person's jobs all have the same blank address and key.
_IS_LATER = (_Newer.created_at > Job.created_at) & (Job.recipient != "")
_SAME_PERSON = _Newer.recipient == Job.recipient
_IS_DROPPED = (_Newer.status == Status.CANCELLED) & ~_Newer.maybe_sent
_SAME_ACCOUNT_KIND = (_Newer.kind == Job.kind) & Job.kind.in_(ACCOUNT_KINDS)
_IS_COPY = (_Newer.copy_of == Job.id) | (_Newer.copy_of == Job.copy_of)
# Each has an index of its own. Joined by OR, they could read every newer job.
_WAYS_TO_STAND_IN = (
    _IS_LATER & (_Newer.dedupe_key == Job.dedupe_key),
    # A newer mail that has failed counts too: it is the one to requeue.
    _IS_LATER & _SAME_PERSON & (_SAME_ACCOUNT_KIND | _IS_COPY) & ~_IS_DROPPED,
)

HAS_STAND_IN = or_(*(exists().where(way) for way in _WAYS_TO_STAND_IN))
# Two receipts may share a subject, so this earns only a caution.
HAS_SAME_SUBJECT_LATER = exists().where(
    _IS_LATER,
    _SAME_PERSON,
    _Newer.subject_digest == Job.subject_digest,
    _Newer.reason.is_(None) | _Newer.maybe_sent,
)


def stand_in_for(conn: Connection, job: Job) -> Job | None:
    """The newest that was not cancelled, if there is one."""
    newer = select(_Newer.id, _IS_DROPPED.label("is_dropped"), _Newer.created_at)
    found = union_all(*(newer.where(Job.id == job.id, way) for way in _WAYS_TO_STAND_IN)).subquery()
    best = select(found.c.id).order_by(found.c.is_dropped, found.c.created_at.desc()).limit(1)
    return find_job(conn, newest) if (newest := conn.scalar(best)) else None
