"""Whether anything is set up that would tell us of a bounce."""

from sqlalchemy import Connection, select

from app.base import db
from app.base.settings import Settings
from app.feedback.models import BounceSource
from app.outbox.models import Job

_API = "api"


def note_api_use(conn: Connection) -> None:
    conn.execute(db.upsert(conn, BounceSource).values(name=_API).on_conflict_do_nothing())


def would_hear_of_bounce(conn: Connection, settings: Settings, job: Job) -> bool:
    """By its provider's webhook, by the mailbox, or because returned mail has come by the API."""
    has_webhook = any(
        provider.webhook_secret and provider.name != "smtp"
        for provider in settings.providers
        if job.provider in (provider.role, None)
    )
    by_api = select(BounceSource.name).filter_by(name=_API)
    return bool(has_webhook or settings.bounce_mailbox_url or conn.scalar(by_api))
