"""Finds the job that a provider's event is about."""

from sqlalchemy import Connection, select

from app.base import db
from app.outbox.models import Job
from app.providers.reports import Report


def lock_job_of(conn: Connection, report: Report, address: str | None) -> Job | None:
    bare = report.message_id.strip("<>")
    same = {"message_id": f"<{bare}>"}
    # The surest first.
    for is_given, clue in (
        (report.job_id, {"id": report.job_id}),
        (report.provider_message_id, {"provider_message_id": report.provider_message_id}),
        # The recipients of one message share its Message-ID.
        (bare and address, same | {"recipient": address}),
        # Ours start with the job's id, which has an index.
        (bare, same | {"id": bare.partition("@")[0], "group_id": None}),
    ):
        query = select(Job).filter_by(**clue).order_by(Job.id.desc()).limit(1)
        if is_given and (job := db.fetch_first(conn, db.locking(conn, query))):
            return job
    return None


def may_match_later(conn: Connection, report: Report, address: str | None) -> bool:
    """Whether a mail to this address has been tried, and has no id from the provider yet."""
    if report.job_id or not report.provider_message_id or address is None:
        return False
    lacks_id = (Job.recipient == address) & (Job.attempts > 0) & Job.provider_message_id.is_(None)
    return conn.scalar(select(Job.id).where(lacks_id).limit(1)) is not None
