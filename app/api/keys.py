"""API keys. Only a hash is stored; every function joins the caller's transaction."""

import hashlib
import secrets
from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, insert, literal_column, or_, select, update
from sqlalchemy.orm import Mapped, mapped_column

from app.base import db
from app.base.tables import Base, words

LONGEST_NAME = 64
_USE_NOTED_EVERY = timedelta(minutes=1)


class KeyScope(StrEnum):
    SUBMIT = auto()
    SEND = auto()
    ADMIN = auto()
    METRICS = auto()


# What each scope opens besides itself.
_ALSO_OPENS = {KeyScope.SEND: [KeyScope.SUBMIT], KeyScope.ADMIN: [KeyScope.SUBMIT, KeyScope.SEND]}


class ApiKey(Base):
    __tablename__ = "api_keys"

    # The start of the key: no secret, and enough to tell which key a deployment holds.
    id: Mapped[str] = mapped_column(primary_key=True)
    key_hash: Mapped[str] = mapped_column(unique=True)
    # Not unique, so that a key's successor can be made before it is revoked.
    name: Mapped[str]
    scope: Mapped[KeyScope] = mapped_column(words(KeyScope))
    created_at: Mapped[datetime]
    last_used_at: Mapped[datetime | None]
    revoked_at: Mapped[datetime | None]


class Caller(NamedTuple):
    """The holder of a good key."""

    key_id: str
    # As events and the audit log name them.
    actor: str
    is_use_noted: bool


_NOTED_SINCE = db.SecondsFromNow(literal_column(str(-_USE_NOTED_EVERY.total_seconds())))
_TO_CHECK = select(
    ApiKey.id,
    ApiKey.name,
    ApiKey.scope,
    ApiKey.revoked_at,
    (ApiKey.last_used_at > _NOTED_SINCE).label("is_use_noted"),
).where(ApiKey.key_hash == bindparam("hash"))


class KeyProblem(Exception):
    """`code` is stable; the message is a sentence for whoever gave the key or its name."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


def _hash(key: str) -> str:
    # 192 random bits cannot be guessed, so a slow hash would add nothing.
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def create_key(conn: Connection, name: str, scope: str = KeyScope.SEND) -> str:
    name = name.strip()
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise KeyProblem("bad_name", f"A key's name is 1 to {LONGEST_NAME} printable characters.")
    key_id = f"acuse_{secrets.token_hex(5)}"
    key = f"{key_id}_{secrets.token_hex(24)}"
    row = {"id": key_id, "key_hash": _hash(key), "name": name, "scope": KeyScope(scope)}
    conn.execute(insert(ApiKey).values(row | {"created_at": db.now(conn)}))
    return key


def find_key(conn: Connection, key: str) -> ApiKey | None:
    return db.fetch_first(conn, select(ApiKey).where(ApiKey.key_hash == _hash(key)))


def all_keys(conn: Connection) -> list[ApiKey]:
    return db.fetch(conn, select(ApiKey).order_by(ApiKey.created_at))


def check_key(conn: Connection, given: str, scope: KeyScope) -> Caller:
    """Asks the database each time, so that a revoked key stops working at once."""
    found = conn.execute(_TO_CHECK, {"hash": _hash(given.strip())}).first()
    if not found:
        raise KeyProblem("invalid_key", "This API key is not known here.")
    key_id, name, own_scope, revoked_at, is_use_noted = found
    if revoked_at:
        raise KeyProblem("revoked_key", "This API key has been revoked.")
    if scope not in (own_scope, *_ALSO_OPENS.get(own_scope, [])):
        message = f"This key has the scope {own_scope}, and this needs {scope}."
        raise KeyProblem("wrong_scope", message)
    return Caller(key_id, f"api:{name}", bool(is_use_noted))


def note_use(conn: Connection, caller: Caller) -> bool:
    """True when there is something to commit: once a minute, so that a read stays a read."""
    if caller.is_use_noted:
        return False
    conn.execute(update(ApiKey).filter_by(id=caller.key_id).values(last_used_at=db.now(conn)))
    return True


def revoke_key(conn: Connection, named: str) -> ApiKey:
    """`named` is a key's name, its id, or the key itself."""
    named = named.strip()
    matches = or_(ApiKey.name == named, ApiKey.id == named, ApiKey.key_hash == _hash(named))
    query = select(ApiKey).where(matches, ApiKey.revoked_at.is_(None)).order_by(ApiKey.created_at)
    found = db.fetch(conn, query) if named.isprintable() else []
    if not found:
        message = "No active key has that name or id. See `acuse api-key list`."
        raise KeyProblem("not_found", message)
    if len(found) > 1:
        ids = ", ".join(key.id for key in found)
        message = f"{len(found)} keys have that name. Give one id; oldest first: {ids}."
        raise KeyProblem("ambiguous", message)
    conn.execute(update(ApiKey).filter_by(id=found[0].id).values(revoked_at=db.now(conn)))
    return found[0]
