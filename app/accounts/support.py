"""What the dashboard and retention need from accounts. Addresses are in their normal form."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, exists, select

from app.accounts import mail
from app.accounts.links import expiry, typed_name
from app.accounts.models import Link, Login, Notice, User
from app.accounts.stages import NOTICE_LASTS
from app.accounts.users import LOGINS, find_user, lock_user
from app.base import db
from app.base.languages import N_
from app.outbox.job_json import JobView
from app.outbox.models import Job
from app.outbox.refusals import Refused
from app.runtime.database import database
from app.runtime.installation import runtime


@dataclass(frozen=True)
class Account:
    user_id: str
    verified_at: datetime | None
    created_at: datetime


@dataclass(frozen=True)
class LinkState:
    used_at: datetime | None
    # When another of the user's links was used, or the signup's address was corrected.
    ended_at: datetime | None
    # None until the mail has been handed over.
    expires_at: datetime | None


def account_for(conn: Connection, address: str) -> Account | None:
    user = find_user(conn, address)
    return Account(user.id, user.verified_at, user.created_at) if user else None


def links_of(conn: Connection, job_ids: Iterable[str]) -> dict[str, LinkState]:
    links = conn.execute(
        select(Link.job_id, Link.purpose, Link.used_at, Link.ended_at, Job.handed_over_at)
        .join(Job, Job.id == Link.job_id)
        .where(Link.job_id.in_([*job_ids]))
    )
    return {
        job_id: LinkState(used_at, ended_at, left_at and expiry(purpose, left_at))
        for job_id, purpose, used_at, ended_at, left_at in links
    }


def send_fresh_link(address: str, *, actor: str) -> JobView:
    """A verification link if unverified, else a reset link. Joins the transaction."""
    if not runtime().settings.accounts_enabled:
        raise Refused("accounts_disabled", N_("Accounts are turned off, so a link would not work."))
    conn = database.session.connection()
    user = lock_user(conn, address)
    if user is None:
        raise Refused("no_account", N_("There is no account with this address."))
    occasion = mail.Occasion(mail.SUPPORT, user.locale, actor)
    return mail.send_link(conn, user, occasion, typed_name(conn, user.id))


def erase_account(conn: Connection, address: str) -> bool:
    """Remove the user, with links, logins and notices. False if there was no user."""
    erased = conn.execute(delete(User).where(User.address == address)).rowcount
    conn.execute(delete(Notice).where(Notice.address == address))
    return bool(erased)


def prune_accounts(conn: Connection, before: datetime, limit: int) -> int:
    """Remove up to `limit` lapsed notices and logins, and signups abandoned before `before`."""
    now = db.now(conn)
    # A link goes when its job does, so one that is left may still be on its way.
    has_link = exists().where(Link.user_id == User.id)
    abandoned = User.verified_at.is_(None) & (User.created_at < before) & ~has_link
    removed = 0
    for model, key, is_old in (
        (Notice, Notice.id, Notice.asked_at < now - NOTICE_LASTS),
        (Login, Login.token_hash, LOGINS.lapsed(now)),
        (User, User.id, abandoned),
    ):
        batch = db.locking(conn, select(key).where(is_old).limit(limit - removed), skip_locked=True)
        removed += conn.execute(delete(model).where(key.in_(conn.scalars(batch).all()))).rowcount
    return removed
