"""The ways into an account. Each returns a login's token, or None."""

from datetime import timedelta

from sqlalchemy import Connection, select, update

from app.accounts import mail
from app.accounts.links import OpenedLink, use_link
from app.accounts.models import Link, Purpose, User
from app.accounts.users import LOGINS, find_user, lock_user
from app.base import db
from app.web.limits import Limit
from app.web.logins import hash_password, password_matches, token_hash

SECOND_TAP_WITHIN = timedelta(minutes=2)
BY_CLIENT = Limit("login", "60/minute;600/hour")
# The tight limit is per client, so one stranger cannot lock a person out.
TO_ADDRESS_BY_CLIENT = Limit("login-to-by", "10/minute;40/hour")
TO_ADDRESS = Limit("login-to", "200/hour")


def log_in(conn: Connection, address: str, password: str, client: str) -> str | None:
    BY_CLIENT.count(client)
    TO_ADDRESS_BY_CLIENT.count(f"{address} {client}")
    TO_ADDRESS.count(address)
    user = find_user(conn, address)
    checked_hash = user.password_hash if user else None
    if not password_matches(checked_hash, password):
        return None
    # A reset may have ended all logins while the old password was being checked.
    user = lock_user(conn, address)
    return LOGINS.start(conn, user.id) if user and user.password_hash == checked_hash else None


def choose_password(
    conn: Connection, link: OpenedLink, password: str, name: str | None, browser: str
) -> str | None:
    """Verify or reset through an open link. None if another request used it first."""
    # Slow on purpose, so it comes before any lock.
    changes: dict[str, object] = {"password_hash": hash_password(password), "locale": link.locale}
    if lock_user(conn, link.address) is None or not use_link(conn, link, browser):
        return None
    verifies = link.purpose is Purpose.VERIFICATION
    if verifies:
        changes |= {"name": name, "verified_at": db.now(conn)}
    changed = update(User).where(User.id == link.user_id).values(changes)
    user = conn.execute(changed.returning(User.__table__)).one()
    if verifies:
        mail.send("welcome", user, mail.Occasion("verify", link.locale))
    LOGINS.end_all(conn, user.id)
    return LOGINS.start(conn, user.id)


def repeat_tap(
    conn: Connection, link: OpenedLink, password: str, browser: str, client: str
) -> str | None:
    """A browser drops the answer to a first tap, with its cookie, so the second must log in."""
    just_used = select(Link.job_id).where(
        Link.token_hash == token_hash(link.token),
        Link.used_by == browser,
        Link.used_at >= db.now(conn) - SECOND_TAP_WITHIN,
    )
    return log_in(conn, link.address, password, client) if conn.scalar(just_used) else None
