"""The inbox plays the provider, and reports on a mail that it holds."""

from datetime import UTC, datetime

from flask import Flask
from sqlalchemy import select

from app.base.vocabulary import EventType
from app.feedback.recording import record
from app.outbox.models import Event
from app.providers.reports import Hardness, Report
from app.runtime.database import database
from app.runtime.installation import runtime

# What can be reported, and what the receiving server is supposed to have said.
WORDS: dict[str, str] = {
    EventType.DELIVERED: "250 2.0.0 OK",
    EventType.BOUNCED: "550 5.1.1 No such user here",
    EventType.COMPLAINED: "",
}


def report(site: Flask, job_id: str, word: str) -> None:
    """As with a provider's event, a repeat changes nothing."""
    news = Report(
        EventType(word),
        # The job's own: a Bcc is in no header.
        recipient="",
        identity=(job_id,),
        happened_at=datetime.now(UTC),
        job_id=job_id,
        label="rehearsal",
        diagnostic=WORDS[word],
        hardness=Hardness.HARD,
    )
    with site.app_context(), database.engine.begin() as conn:
        record(conn, runtime().outbox.vault, runtime().settings.mail, news)


def reported(site: Flask, job_id: str) -> set[str] | None:
    """None when the site has no such job."""
    with site.app_context():
        return {*database.session.scalars(select(Event.type).filter_by(job_id=job_id))} or None
