"""Puts a returned mail on the path of a provider's event, if it names one of our jobs.

Anyone can write a bounce. So no address is taken from it: only the job's recipient is touched.
"""

from sqlalchemy import Connection, select

from app.base import db
from app.feedback.recording import record
from app.feedback.returned.reading import Returned
from app.outbox.models import IS_STORED, Job
from app.providers.reports import Report
from app.runtime.installation import Runtime

ACTOR = "returned_mail"
# A mail that has not left cannot have come back, and a report would mark it as sent.
_HAS_LEFT = select(Job).where(Job.handed_over_at.is_not(None)).order_by(Job.id.desc())


def record_returned(conn: Connection, own: Runtime, returned: Returned) -> Report | None:
    """What it reports, also when that was known already. None if it is about no mail of ours."""
    job = _job_of(conn, returned)
    if job and (report := returned.report_on(job.id, job.recipient)):
        sent_by = (one for one in own.settings.providers if one.role == job.provider)
        record(conn, own.outbox.vault, next(sent_by, own.settings.mail), report, actor=ACTOR)
        return report
    return None


def _job_of(conn: Connection, returned: Returned) -> Job | None:
    for job_id in returned.job_ids:
        if job := db.fetch_first(conn, _HAS_LEFT.filter_by(id=job_id)):
            return job
    for bare in returned.message_ids:
        same = _HAS_LEFT.filter_by(message_id=f"<{bare}>")
        # Each of the two has an index. The Message-IDs that we make start with the job's id.
        jobs = db.fetch(conn, same.where(IS_STORED))
        jobs = jobs or db.fetch(conn, same.filter_by(id=bare.partition("@")[0]))
        # The recipients of one message share its Message-ID.
        if len({job.address_hash for job in jobs}) > 1:
            jobs = [job for job in jobs if returned.names(job.recipient)]
        if jobs:
            return jobs[0]
    return None
