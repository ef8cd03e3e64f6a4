"""The limit on guessing staff passwords.

An attempt is counted before its password is checked, so parallel guesses gain nothing, and is
forgiven when it succeeds, so people who know their password never use the limit up.
"""

import math
from datetime import timedelta

from sqlalchemy import Connection, delete, insert, select

from app.base import db
from app.dashboard.models import LoginAttempt
from app.web.logins import token_hash

WINDOW = timedelta(minutes=10)
PER_ACCOUNT_AND_CLIENT = 8
PER_CLIENT = 30
PER_ACCOUNT = 40


def count_attempt(conn: Connection, address: str, client: str) -> int:
    """Write an attempt down, and return its id. Commit before asking `seconds_to_wait`."""
    now = db.now(conn)
    old = select(LoginAttempt.id).where(LoginAttempt.at < now - WINDOW)
    unlocked = db.locking(conn, old, skip_locked=True)
    conn.execute(delete(LoginAttempt).where(LoginAttempt.id.in_(unlocked)))
    attempt = insert(LoginAttempt).values(at=now, account=_hashed(address), client=_hashed(client))
    return conn.execute(attempt.returning(LoginAttempt.id)).scalar_one()


def seconds_to_wait(conn: Connection, attempt_id: int, address: str, client: str) -> int:
    """0 means go ahead. A refused attempt is not kept, so the wait never grows."""
    same_account = LoginAttempt.account == _hashed(address)
    same_client = LoginAttempt.client == _hashed(client)
    others = select(LoginAttempt.at).where(LoginAttempt.id != attempt_id)
    filled_at = [
        conn.scalar(others.where(which).order_by(LoginAttempt.at.desc()).offset(most - 1).limit(1))
        for which, most in (
            (same_account & same_client, PER_ACCOUNT_AND_CLIENT),
            (same_client, PER_CLIENT),
            (same_account, PER_ACCOUNT),
        )
    ]
    latest = max(filter(None, filled_at), default=None)
    if latest is None:
        return 0
    conn.execute(delete(LoginAttempt).filter_by(id=attempt_id))
    return max(math.ceil((latest + WINDOW - db.now(conn)).total_seconds()), 1)


def forgive(conn: Connection, address: str, client: str) -> None:
    conn.execute(delete(LoginAttempt).filter_by(account=_hashed(address), client=_hashed(client)))


def end_lockout(conn: Connection, address: str) -> None:
    conn.execute(delete(LoginAttempt).filter_by(account=_hashed(address)))


def _hashed(text: str) -> str:
    return token_hash(text)[:32]
