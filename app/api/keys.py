"""API keys. Only a hash is stored."""

import hashlib
import secrets
from datetime import UTC, datetime, timedelta
from enum import StrEnum, auto

from sqlalchemy import Connection, bindparam, insert, or_, select, update
from sqlalchemy.orm import Mapped, mapped_column

from app.base import db
from app.base.tables import Base, words
from app.outbox.refusals import Refused
from app.runtime.database import database

LONGEST_NAME = 64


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

    @property
    def actor(self) -> str:
        """As events and the audit log name its holder."""
        return f"api:{self.name}"


_BY_HASH = select(ApiKey).where(ApiKey.key_hash == bindparam("hash"))


class KeyProblem(Refused):
    """The message is for whoever gave the key or its name."""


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
    row = conn.execute(_BY_HASH, {"hash": _hash(key)}).mappings().first()
    return ApiKey(**row) if row else None


def all_keys(conn: Connection) -> list[ApiKey]:
    return db.fetch(conn, select(ApiKey).order_by(ApiKey.created_at))


def use_key(given: str, scope: KeyScope) -> ApiKey:
    """Asks the database each time, so that a revoked key stops working at once."""
    conn = database.session.connection()
    key = find_key(conn, given.strip())
    if key is None:
        raise KeyProblem("invalid_key", "This API key is not known here.")
    if key.revoked_at:
        raise KeyProblem("revoked_key", "This API key has been revoked.")
    if scope not in (key.scope, *_ALSO_OPENS.get(key.scope, [])):
        message = f"This key has the scope {key.scope}, and this needs {scope}."
        raise KeyProblem("wrong_scope", message)
    # Once a minute, so that a read stays a read.
    if not key.last_used_at or key.last_used_at < datetime.now(UTC) - timedelta(minutes=1):
        conn.execute(update(ApiKey).filter_by(id=key.id).values(last_used_at=db.now(conn)))
        database.session.commit()
    return key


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
