"""The buttons on one job."""

from flask import url_for
from flask.typing import ResponseReturnValue

from app.addresses.normal_form import display
from app.base.vocabulary import Reason, Status
from app.dashboard.access import actor, audit, ops
from app.dashboard.buttons import commit_and_say, or_refused, require_as_shown
from app.dashboard.copies import send_copy
from app.dashboard.navigation import go_back
from app.dashboard.support.sentences import VERDICTS
from app.dashboard.support.situations import Phase, cases_of
from app.dashboard.wording import mail_of
from app.dispatch import actions
from app.outbox.job_json import JobView
from app.outbox.models import Job
from app.outbox.refusals import MAYBE_SENT_WARNING, suppression_refusal
from app.outbox.states import STATES
from app.outbox.transitions import lock_job, lock_with_key
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web import fields
from app.web.languages import gettext

_OBSTACLES = (
    Phase.PAUSED,
    Phase.NO_WORKER,
    Phase.PROVIDER_BLOCKED,
    Phase.DOMAIN_BLOCKED,
    Phase.WILL_BE_STOPPED,
)


@ops.post("/jobs/<job_id>/requeue")
def requeue_job(job_id: str) -> ResponseReturnValue:
    with or_refused(gettext("Not requeued.")):
        require_as_shown(lock_with_key(database.session.connection(), job_id))
        job = actions.requeue(job_id, actor=actor(), despite_newer=bool(fields.text("anyway")))
        report_queued(gettext("Requeued the %(mail)s to %(to)s.", **named(job)), job)
    return _back(job_id)


@ops.post("/jobs/<job_id>/cancel")
def cancel_job(job_id: str) -> ResponseReturnValue:
    with or_refused(gettext("Not cancelled.")):
        had_failed = _lock_as_shown(job_id).status is Status.FAILED
        job = actions.cancel(job_id, Reason.BY_STAFF, actor=actor())
        if had_failed:
            commit_and_say(gettext("Dismissed the %(mail)s to %(to)s.", **named(job)))
        elif job.status is Status.CANCELLED:
            commit_and_say(gettext("Cancelled the %(mail)s to %(to)s.", **named(job)))
        else:
            words = VERDICTS[Phase.CANCELLING]
            commit_and_say(f"{gettext(words.happened)} {gettext(words.advice)}", "warn")
    return _back(job_id)


@ops.post("/jobs/<job_id>/send-now")
def send_job_now(job_id: str) -> ResponseReturnValue:
    with or_refused(gettext("Nothing was changed.")):
        if refusal := suppression_refusal(database.session.connection(), _lock_as_shown(job_id)):
            raise refusal
        job = actions.send_now(job_id, actor=actor())
        report_queued(gettext("Made the %(mail)s to %(to)s due now.", **named(job)), job)
    return _back(job_id)


@ops.post("/jobs/<job_id>/copy")
def copy_job(job_id: str) -> ResponseReturnValue:
    with or_refused(gettext("No copy was sent.")):
        copy = send_copy(database.session.connection(), _lock_as_shown(job_id).id, actor=actor())
        if copy.duplicate:
            done = gettext("A copy was just made (%(id)s), so no other was.", id=copy.id)
        else:
            audit("send_copy", job_id, copy.id)
            done = gettext("Made a copy of the %(mail)s to %(to)s.", **named(copy))
        report_queued(done, copy)
        return _back(copy.id)
    return _back(job_id)


def named(job: JobView) -> dict[str, str]:
    return {"mail": mail_of(job.kind), "to": display(job.to)}


def report_queued(done: str, job: JobView) -> None:
    """Commit, and say so, with anything that keeps the mail from leaving."""
    conn = database.session.connection()
    (case,) = cases_of(conn, runtime().settings, [lock_job(conn, job.id)])
    maybe_sent = [MAYBE_SENT_WARNING] if job.maybe_sent and not job.duplicate else []
    warnings = [*map(gettext, job.warnings or maybe_sent)]
    if job.reason and not job.duplicate:
        warnings += [gettext("It was cancelled at once."), gettext(STATES[job.reason].sentence)]
    elif case.situation in _OBSTACLES:
        warnings.append(gettext(VERDICTS[case.situation].happened))
    commit_and_say(" ".join([done, *warnings]), "warn" if warnings or job.duplicate else "ok")


def _lock_as_shown(job_id: str) -> Job:
    job = lock_job(database.session.connection(), job_id)
    require_as_shown(job)
    return job


def _back(job_id: str) -> ResponseReturnValue:
    return go_back(url_for(".job", job_id=job_id))
