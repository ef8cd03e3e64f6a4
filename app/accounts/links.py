"""The life of a mailed link."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto

from sqlalchemy import Connection, select, update

from app.accounts.models import Link, Purpose, User
from app.base import db
from app.base.vocabulary import Reason
from app.outbox import dedupe, transitions
from app.outbox.models import Job
from app.web.logins import token_hash, token_in

VALID_HOURS = {Purpose.VERIFICATION: 24, Purpose.RESET: 1}
PATHS = {Purpose.VERIFICATION: "/verify", Purpose.RESET: "/reset"}


class Standing(StrEnum):
    OPEN = auto()
    # It, or another of the user's links, has been used.
    DONE = auto()
    EXPIRED = auto()


@dataclass(frozen=True)
class OpenedLink:
    token: str
    purpose: Purpose
    standing: Standing
    user_id: str
    address: str
    name: str | None
    used_at: datetime | None
    used_by: str | None


def expiry(purpose: Purpose, start: datetime) -> datetime:
    return start + timedelta(hours=VALID_HOURS[purpose])


def open_link(conn: Connection, purpose: Purpose, from_url: str) -> OpenedLink | None:
    """Changes nothing: mail scanners open links too."""
    token = token_in(from_url)
    if token is None:
        return None
    link = conn.execute(
        select(Link, User.address, Job.handed_over_at)
        .join(User, User.id == Link.user_id)
        .join(Job, Job.id == Link.job_id)
        .where(Link.token_hash == token_hash(token), Link.purpose == purpose)
    ).first()
    if link is None:
        return None
    if link.used_at or link.ended_at:
        standing = Standing.DONE
    elif db.now(conn) >= expiry(purpose, link.handed_over_at or link.created_at):
        standing = Standing.EXPIRED
    else:
        standing = Standing.OPEN
    return OpenedLink(
        token, purpose, standing, link.user_id, link.address, link.name, link.used_at, link.used_by
    )


def use_link(conn: Connection, link: OpenedLink, browser: str) -> bool:
    """Use it up, and end the user's other links and their mail. False if another came first."""
    now = db.now(conn)
    theirs = Link.user_id == link.user_id
    is_open = Link.used_at.is_(None) & Link.ended_at.is_(None)
    used = conn.execute(
        update(Link)
        .where(Link.token_hash == token_hash(link.token), is_open)
        .values(used_at=now, used_by=browser)
        .returning(Link.job_id)
    ).first()
    if used is None:
        return False
    conn.execute(update(Link).where(theirs, is_open).values(ended_at=now))
    their_mail = Job.id.in_(select(Link.job_id).where(theirs))
    # No mail of theirs holds a live link any more, so a new request must not wait for a cooldown.
    dedupe.free_keys(conn, conn.scalars(select(Job.dedupe_key).where(their_mail)).all())
    transitions.cancel_open(conn, their_mail, Reason.NO_LONGER_NEEDED, actor="app")
    return True
