"""Finds the job that a provider's event is about."""

from collections.abc import Iterator
from contextlib import suppress

from sqlalchemy import ColumnElement, Connection, select

from app.addresses.normal_form import BadAddress, normalise
from app.base import db
from app.outbox.models import Job
from app.providers.reports import Report


def lock_job_of(conn: Connection, report: Report) -> Job | None:
    for clue in _clues(report):
        query = select(Job).where(clue).order_by(Job.id.desc()).limit(1)
        if job := db.fetch_first(conn, db.locking(conn, query)):
            return job
    return None


def _clues(report: Report) -> Iterator[ColumnElement[bool]]:
    """The surest first."""
    if report.job_id:
        yield Job.id == report.job_id
    if report.provider_message_id:
        yield Job.provider_message_id == report.provider_message_id
    if message_id := report.message_id.strip("<>"):
        same = Job.message_id == f"<{message_id}>"
        # The recipients of one message share its Message-ID.
        with suppress(BadAddress):
            yield same & (Job.recipient == normalise(report.recipient))
        # Ours start with the job's id, which has an index.
        yield same & (Job.id == message_id.partition("@")[0]) & Job.group_id.is_(None)


def may_match_later(conn: Connection, report: Report, address: str | None) -> bool:
    """Whether a mail to this address has been tried, and has no id from the provider yet."""
    if report.job_id or not report.provider_message_id or address is None:
        return False
    lacks_id = (Job.recipient == address) & (Job.attempts > 0) & Job.provider_message_id.is_(None)
    return conn.scalar(select(Job.id).where(lacks_id).limit(1)) is not None
