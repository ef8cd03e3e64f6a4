"""The life of a mailed link."""

from collections.abc import Sequence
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
_IS_OPEN = Link.used_at.is_(None) & Link.ended_at.is_(None)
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
    # Of the mail that carried it.
    locale: str


def expiry(purpose: Purpose, start: datetime) -> datetime:
    return start + timedelta(hours=VALID_HOURS[purpose])


def open_link(conn: Connection, purpose: Purpose, from_url: str) -> OpenedLink | None:
    """Changes nothing: mail scanners open links too."""
    token = token_in(from_url)
    if token is None:
        return None
    link = conn.execute(
        select(Link, User.address, User.verified_at, Job.handed_over_at, Job.locale)
        .join(User, User.id == Link.user_id)
        .join(Job, Job.id == Link.job_id)
        .where(Link.token_hash == token_hash(token), Link.purpose == purpose)
    ).first()
    # Ended with no link used: its signup was withdrawn, and whoever has it is a stranger.
    if link is None or (link.ended_at and not link.verified_at):
        return None
    if link.used_at or link.ended_at:
        standing = Standing.DONE
    elif db.now(conn) >= expiry(purpose, link.handed_over_at or link.created_at):
        standing = Standing.EXPIRED
    else:
        standing = Standing.OPEN
    return OpenedLink(token, purpose, standing, link.user_id, link.address, link.name, link.locale)


def typed_name(conn: Connection, user_id: str) -> str | None:
    """The name of the user's latest signup, for a link that is asked for without one."""
    named = select(Link.name).where(Link.user_id == user_id, Link.name.is_not(None))
    return conn.scalar(named.order_by(Link.created_at.desc()).limit(1))


def use_link(conn: Connection, link: OpenedLink, browser: str) -> bool:
    """Use it up, and end the user's other links and their mail. False if another came first."""
    used = conn.execute(
        update(Link)
        .where(Link.token_hash == token_hash(link.token), _IS_OPEN)
        .values(used_at=db.now(conn), used_by=browser)
        .returning(Link.job_id)
    ).first()
    if used:
        their_mail = conn.scalars(select(Link.job_id).where(Link.user_id == link.user_id)).all()
        end_mail(conn, their_mail, Reason.NO_LONGER_NEEDED)
    return used is not None


def end_mail(conn: Connection, job_ids: Sequence[str], reason: Reason) -> None:
    """End these jobs' links, and cancel those that have not left."""
    ended = update(Link).where(Link.job_id.in_(job_ids), _IS_OPEN).values(ended_at=db.now(conn))
    conn.execute(ended)
    # They hold no live link any more, so a new request must not wait for their cooldown.
    dedupe.free_keys(conn, job_ids)
    transitions.cancel_open(conn, Job.id.in_(job_ids), reason, actor="app")
