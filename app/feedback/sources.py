"""The ways by which a bounce reaches us, and whether they work."""

import hashlib
from datetime import timedelta
from urllib.parse import urlsplit

from sqlalchemy import Connection, select

from app.base import db
from app.base.settings import Settings
from app.feedback.models import BounceSource
from app.outbox.models import Job

_API = "api"
# Time for a second try, so that one dropped connection raises no alert.
_MAILBOX_GRACE = timedelta(seconds=20)


def return_path(settings: Settings, job_id: str) -> str | None:
    """An envelope sender that names the job, even in a bounce that quotes nothing."""
    return settings.mail_return_path and settings.mail_return_path.replace("@", f"+{job_id}@")


def mailbox_name(url: str) -> str:
    """A new password keeps our place in the mailbox. Another host, user or folder does not."""
    place = urlsplit(url)
    facts = (place.hostname, place.port, place.username, place.path)
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def mailbox_down_for(conn: Connection, settings: Settings) -> timedelta | None:
    if settings.bounce_mailbox_url is None:
        return None
    name, now = mailbox_name(settings.bounce_mailbox_url), db.now(conn)
    since = conn.scalar(select(BounceSource.failing_since).filter_by(name=name))
    return now - since if since and now - since > _MAILBOX_GRACE else None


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
