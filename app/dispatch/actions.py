"""What people and callers do to a job or an address, by whichever door.

Each joins the current transaction with its entry in the audit log, or raises Refused.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from app.base.vocabulary import Reason, Scope, Status, SuppressionReason
from app.dispatch.commit_hooks import wake_after_commit
from app.intake import versions
from app.outbox import audit_log, refusals, schedule, suppressions, transitions
from app.outbox.job_json import JobView
from app.outbox.models import Suppression
from app.providers.replies.scrubbing import scrub
from app.runtime.database import database
from app.runtime.installation import runtime

_conn = database.session.connection


def requeue(
    job_id: str, *, actor: str, despite_newer: bool = False, note: str | None = None
) -> JobView:
    refusal, cautions = refusals.check_requeue(_conn(), transitions.lock_with_key(_conn(), job_id))
    if refusal and not despite_newer:
        raise refusal
    wake_after_commit(versions.requeue(_conn(), runtime().outbox, job_id, actor=actor))
    return replace(_done("requeue", job_id, actor, note), warnings=tuple(cautions))


def send_now(job_id: str, *, actor: str) -> JobView:
    wake_after_commit(schedule.send_now(_conn(), job_id, actor=actor))
    return _done("send_now", job_id, actor)


def reschedule(job_id: str, at: datetime, *, actor: str) -> None:
    schedule.reschedule(_conn(), job_id, at, actor=actor)
    audit_log.record(_conn(), actor, "reschedule", job_id)


def cancel(job_id: str, reason: Reason, *, actor: str, note: str | None = None) -> JobView:
    """The job stays `processing` when it is being handed over: see TOO_LATE_TO_CANCEL."""
    had_failed = transitions.lock_job(_conn(), job_id).status is Status.FAILED
    if not transitions.cancel(_conn(), job_id, reason, actor=actor):
        note = "during handover"
    if had_failed:
        return _done("dismiss", job_id, actor, note)
    return _done("cancel", job_id, actor, note)


def _done(action: str, job_id: str, actor: str, note: str | None = None) -> JobView:
    audit_log.record(_conn(), actor, action, job_id, note)
    return JobView.of(transitions.lock_job(_conn(), job_id))


def suppress(
    address: str,
    scope: Scope,
    note: str,
    *,
    actor: str,
    reason: SuppressionReason = SuppressionReason.MANUAL,
) -> bool:
    """False when it was suppressed already."""
    detail = scrub(note) or None
    is_new = suppressions.suppress(
        _conn(), address, reason, actor=actor, scope=scope, detail=detail
    )
    if is_new:
        said = f"{scope}: {detail}" if detail else scope
        audit_log.record(_conn(), actor, "suppress", address, said)
    return is_new


def lift(locked: Sequence[Suppression], *, actor: str) -> None:
    for row in locked:
        suppressions.lift(_conn(), row.address_hash, row.scope)
        who, was = row.address or row.address_hash, f"{row.scope}; was {row.reason}"
        audit_log.record(_conn(), actor, "lift_suppression", who, was)


TOO_LATE_TO_CANCEL = (
    "This mail is being handed to the provider right now. "
    "It will be cancelled only if that attempt fails."
)
