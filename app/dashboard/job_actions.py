"""The buttons on one job. Each is audited in the transaction that makes the change."""

from flask import flash, url_for
from flask.typing import ResponseReturnValue

from app.addresses.normal_form import display
from app.dashboard.access import actor, audit, ops
from app.dashboard.buttons import or_refused, require_as_shown
from app.dashboard.copies import send_copy
from app.dashboard.navigation import go_back
from app.dashboard.wording import REASONS
from app.dispatch import actions
from app.dispatch.pauses import EVERYTHING, paused_kinds
from app.dispatch.runtime import database
from app.outbox.job_json import JobView
from app.outbox.refusals import MAYBE_SENT_WARNING
from app.outbox.transitions import lock_job
from app.vocabulary import Reason, Status


@ops.post("/jobs/<job_id>/requeue")
def requeue_job(job_id: str) -> ResponseReturnValue:
    with or_refused("Not requeued."):
        job = actions.requeue(job_id, actor=actor())
        audit("requeue", job.id)
        warning = MAYBE_SENT_WARNING if job.maybe_sent else ""
        report_queued(f"Requeued {_named(job)}.", job, warning)
    return _back(job_id)


@ops.post("/jobs/<job_id>/cancel")
def cancel_job(job_id: str) -> ResponseReturnValue:
    with or_refused("Not cancelled."):
        found = lock_job(database.session.connection(), job_id)
        require_as_shown(found)
        had_failed = found.status is Status.FAILED
        job = actions.cancel(job_id, Reason.BY_STAFF, actor=actor())
        is_done = job.status is Status.CANCELLED
        audit("dismiss" if had_failed else "cancel", job.id, None if is_done else "during handover")
        database.session.commit()
        if is_done:
            flash(f"{'Dismissed' if had_failed else 'Cancelled'} {_named(job)}.", "ok")
        else:
            flash(actions.TOO_LATE_TO_CANCEL, "warn")
    return _back(job_id)


@ops.post("/jobs/<job_id>/send-now")
def send_job_now(job_id: str) -> ResponseReturnValue:
    with or_refused("Nothing was changed."):
        job = actions.send_now(job_id, actor=actor())
        audit("send_now", job.id)
        report_queued(f"Made {_named(job)} due now.", job)
    return _back(job_id)


@ops.post("/jobs/<job_id>/copy")
def copy_job(job_id: str) -> ResponseReturnValue:
    with or_refused("No copy was sent."):
        copy = send_copy(database.session.connection(), job_id, actor=actor())
        if copy.duplicate:
            report_queued(f"A copy was just made ({copy.id}), so no other was.", copy)
        else:
            audit("send_copy", job_id, copy.id)
            report_queued(f"Made a copy of {_named(copy)}: {copy.id}.", copy)
        return _back(copy.id)
    return _back(job_id)


def report_queued(done: str, job: JobView, warning: str = "") -> None:
    """Commit, and say so, with anything that keeps the mail from leaving."""
    if job.reason:
        warning += f" It was cancelled at once: {REASONS[job.reason].sentence}"
    elif paused_kinds(database.session.connection()) & {job.kind, EVERYTHING}:
        warning += " Sending is paused, so it waits until that is resumed."
    database.session.commit()
    flash(f"{done} {warning.strip()}".strip(), "warn" if warning else "ok")


def _named(job: JobView) -> str:
    return f"the {job.kind} mail to {display(job.to)}"


def _back(job_id: str) -> ResponseReturnValue:
    return go_back(url_for(".job", job_id=job_id))
