"""The one rule for when a newer mail stands in for an older one, as conditions on `Job`."""

from sqlalchemy import Connection, exists, select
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
_SAME_ACCOUNT_KIND = _SAME_PERSON & (_Newer.kind == Job.kind) & Job.kind.in_(ACCOUNT_KINDS)
_IS_COPY = (_Newer.copy_of == Job.id) | (_Newer.copy_of == Job.copy_of)
# A newer mail that has failed counts too: it is the one to requeue.
_STANDS_IN = _IS_LATER & (
    (_Newer.dedupe_key == Job.dedupe_key) | ((_SAME_ACCOUNT_KIND | _IS_COPY) & ~_IS_DROPPED)
)

HAS_STAND_IN = exists().where(_STANDS_IN)
# Two receipts may share a subject, so this earns only a caution.
HAS_SAME_SUBJECT_LATER = exists().where(
    _IS_LATER,
    _SAME_PERSON,
    _Newer.subject_digest == Job.subject_digest,
    _Newer.reason.is_(None) | _Newer.maybe_sent,
)


def stand_in_for(conn: Connection, job: Job) -> Job | None:
    """The newest that was not cancelled, if there is one."""
    found = select(_Newer.id).where(Job.id == job.id, _STANDS_IN)
    newest = conn.scalar(found.order_by(_IS_DROPPED, _Newer.created_at.desc()).limit(1))
    return find_job(conn, newest) if newest else None
