"""Users. A user's row lock decides every race, and is taken before any key or job."""

import secrets
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Row, select

from app.accounts.models import Login, User
from app.base import db
from app.runtime.database import database
from app.web.logins import Logins, read_cookie

UserRow = Row[*tuple[Any, ...]]
LOGINS = Logins("login", timedelta(days=14), Login.user_id, Login.created_at)


def logged_in_user() -> UserRow | None:
    # Without the cookie, a form's page opens also while the database is away.
    if not read_cookie(LOGINS.cookie):
        return None
    conn = database.session.connection()
    return conn.execute(select(User).where(User.id == LOGINS.current_owner(conn))).first()


def find_user(conn: Connection, address: str) -> UserRow | None:
    return conn.execute(select(User).where(User.address == address)).first()


def lock_user(conn: Connection, address: str) -> UserRow | None:
    return conn.execute(db.locking(conn, select(User).where(User.address == address))).first()


def lock_or_add_user(conn: Connection, address: str, locale: str) -> UserRow:
    user_id = f"usr_{secrets.token_hex(12)}"
    statement = (
        db.upsert(conn, User)
        .values(id=user_id, address=address, locale=locale, created_at=db.now(conn))
        # Changes nothing, but locks and returns the row that was there.
        .on_conflict_do_update(index_elements=["address"], set_={"locale": User.locale})
        .returning(User.__table__)
    )
    return conn.execute(statement).one()
