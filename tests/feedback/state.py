"""What feedback leaves in the database."""

from sqlalchemy import select, update

from app.base.tables import Base
from app.outbox.models import Job, Suppression


def stops(site):
    return {(row.address, row.scope, row.reason) for row in site.rows(select(Suppression))}


def news_of(site, job):
    return [e for e in site.events(job) if e.actor.startswith("provider:") and e.type != "sent"]


def everything_stored(site):
    return repr([site.rows(select(table)) for table in Base.metadata.sorted_tables])


def blank_recipient(site, job):
    """Leave a job as an erasure does."""
    with site.transaction() as conn:
        conn.execute(update(Job).where(Job.id == job.id).values(recipient=""))
