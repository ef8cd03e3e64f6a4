"""How both users and staff log in: passwords, random tokens, cookies, and the rows behind them."""

import hashlib
import re
import secrets
import unicodedata
from dataclasses import dataclass
from datetime import datetime, timedelta

from flask import Response, after_this_request, current_app, request
from sqlalchemy import ColumnElement, Connection, delete, insert, select
from sqlalchemy.orm import InstrumentedAttribute
from werkzeug.security import check_password_hash, generate_password_hash

from app.base import db

_METHOD = "scrypt:32768:8:1"
# Matches nothing, and costs as much to check as a real hash.
NO_PASSWORD = f"{_METHOD}$0000000000000000$"


def hash_password(password: str) -> str:
    # A phone and a laptop may encode the same "ñ" differently.
    return generate_password_hash(unicodedata.normalize("NFKC", password), _METHOD)


def password_matches(stored: str | None, password: str) -> bool:
    """Takes as long when there is no hash, so that the time does not tell who has an account."""
    return check_password_hash(stored or NO_PASSWORD, unicodedata.normalize("NFKC", password))


def new_token() -> str:
    return secrets.token_hex(16)


def token_in(text: str) -> str | None:
    """The token that `text` starts with, whatever a mail client has added at its end."""
    found = re.match(r"[0-9a-f]{32}(?![0-9a-z])", text.lower())
    return found[0] if found else None


def token_hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def cookie_name(name: str) -> str:
    # Each is apart from Flask's session cookie and the others, so one logout leaves the rest.
    return f"{current_app.config['SESSION_COOKIE_NAME']}-{name}"


def read_cookie(name: str) -> str:
    return request.cookies.get(cookie_name(name), "")


def write_cookie(name: str, value: str, lasts: timedelta | None = None) -> None:
    """Without `lasts`, until the browser closes."""

    @after_this_request
    def set_cookie(response: Response) -> Response:
        config = current_app.config
        scope = {"path": config["SESSION_COOKIE_PATH"], "secure": config["SESSION_COOKIE_SECURE"]}
        response.set_cookie(cookie_name(name), value, lasts, httponly=True, samesite="Lax", **scope)
        return response


@dataclass(frozen=True)
class Logins:
    """A table of logins. The cookie holds a random token, so deleting a row ends its login."""

    cookie: str
    lasts: timedelta
    owner: InstrumentedAttribute[str]
    began: InstrumentedAttribute[datetime]

    def start(self, conn: Connection, owner: str) -> str:
        """Returns the token for the cookie."""
        token, now, table = new_token(), db.now(conn), self.owner.class_
        conn.execute(delete(table).where(self.owner == owner, self.lapsed(now)))
        row = {self.owner: owner, self.began: now, table.token_hash: token_hash(token)}
        conn.execute(insert(table).values(row))
        return token

    def current_owner(self, conn: Connection) -> str | None:
        """Who this request's cookie belongs to."""
        return conn.scalar(select(self.owner).where(self._current(), ~self.lapsed(db.now(conn))))

    def end_current(self, conn: Connection) -> None:
        conn.execute(delete(self.owner.class_).where(self._current()))
        write_cookie(self.cookie, "", timedelta(0))

    def end_all(self, conn: Connection, owner: str) -> None:
        conn.execute(delete(self.owner.class_).where(self.owner == owner))

    def lapsed(self, now: datetime) -> ColumnElement[bool]:
        return self.began <= now - self.lasts

    def _current(self) -> ColumnElement[bool]:
        return self.owner.table.c.token_hash == token_hash(read_cookie(self.cookie))  # type: ignore[no-any-return]
