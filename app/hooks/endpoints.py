"""Adding, finding and removing endpoints, and their secrets."""

import base64
import re
import secrets
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from urllib.parse import quote, urlsplit

from sqlalchemy import Connection, delete, insert, select, update

from app.base import db
from app.base.languages import N_
from app.hooks import feed
from app.hooks.attempts import PROBLEMS
from app.hooks.models import Endpoint
from app.hooks.payloads import TYPES
from app.outbox.refusals import Refused
from app.outbox.vault import SecretsUnreadable, Vault

MOST_ENDPOINTS = 20
LONGEST_URL = 1000
OVERLAP = timedelta(hours=24)
_MOST_OLD_SECRETS = 3
_TOKEN_LIKE = re.compile(r"(?=[^/]*[\dA-Z])[^/]{12,}|[^/]{24,}")


@dataclass(frozen=True)
class Target:
    """Where requests go, and what signs them."""

    url: str
    # The current secret first.
    secrets: list[str]


def all_endpoints(conn: Connection) -> list[Endpoint]:
    return db.fetch(conn, select(Endpoint).order_by(Endpoint.created_at, Endpoint.id))


def find(conn: Connection, id: str, *, lock: bool = False) -> Endpoint:
    query = select(Endpoint).where(Endpoint.id == id)
    query = db.locking(conn, query) if lock else query
    # PostgreSQL refuses to compare text that holds a NUL.
    if endpoint := id.isprintable() and db.fetch_first(conn, query):
        return endpoint
    raise Refused("not_found", N_("There is no such endpoint."))


def matching(conn: Connection, vault: Vault, typed: str) -> list[Endpoint]:
    """By its id or its URL."""
    url = None
    with suppress(Refused):
        url = _normal_url(typed)
    return [
        endpoint
        for endpoint in all_endpoints(conn)
        if typed.strip() == endpoint.id or (url and url == _url_of(vault, endpoint))
    ]


def add(conn: Connection, vault: Vault, url: str, types: Collection[str]) -> tuple[Endpoint, str]:
    """Also its secret. It gets the events that are committed from now on."""
    url = _normal_url(url)
    if not {*types} <= {*TYPES}:
        raise Refused("invalid_type", N_("There is no such type of event."))
    # All of them also takes the types that a later version adds.
    types = [] if {*types} == {*TYPES} else [name for name in TYPES if name in types]
    if any(twin.types == types for twin in matching(conn, vault, url)):
        raise Refused("exists", N_("This URL already gets these events."))
    if len(all_endpoints(conn)) >= MOST_ENDPOINTS:
        raise Refused("too_many", N_("There can be no more endpoints. Remove one first."))
    id, secret, place = f"hook_{secrets.token_hex(6)}", _new_secret(), urlsplit(url)
    conn.execute(
        insert(Endpoint).values(
            id=id,
            origin=f"{place.scheme}://{place.netloc.rpartition('@')[2]}",
            sealed=vault.seal({"url": url, "secret": secret}),
            types=types,
            created_at=db.now(conn),
            position=feed.publish(conn),
        )
    )
    return find(conn, id), secret


def remove(conn: Connection, endpoint: Endpoint) -> None:
    conn.execute(delete(Endpoint).where(Endpoint.id == endpoint.id))


def rotate(conn: Connection, vault: Vault, locked: Endpoint, overlap: timedelta = OVERLAP) -> str:
    """The new secret. The earlier ones sign beside it until the overlap ends."""
    try:
        kept = vault.open(locked.sealed)
    except SecretsUnreadable:
        raise Refused("unreadable", PROBLEMS["unreadable"]) from None
    now, secret = db.now(conn), _new_secret()
    earlier = {kept["secret"]: now + overlap} | _old_secrets(kept, now)
    ends = {old: min(end, now + overlap).isoformat() for old, end in earlier.items()}
    kept = {"url": kept["url"], "secret": secret} | dict([*ends.items()][:_MOST_OLD_SECRETS])
    changed = update(Endpoint).where(Endpoint.id == locked.id)
    conn.execute(changed.values(sealed=vault.seal(kept), rotated_at=now))
    return secret


def target_of(vault: Vault, endpoint: Endpoint, now: datetime) -> Target | None:
    """None when no SECRET_KEY can read it."""
    with suppress(SecretsUnreadable):
        kept = vault.open(endpoint.sealed)
        return Target(kept["url"], [kept["secret"], *_old_secrets(kept, now)])
    return None


def shown_url(vault: Vault, endpoint: Endpoint) -> str:
    """Without its login, its query, or a part of its path that looks like a token."""
    return endpoint.origin + _TOKEN_LIKE.sub("…", urlsplit(_url_of(vault, endpoint) or "").path)


def take_leases(conn: Connection, vault: Vault, holder: str, seconds: float) -> list[Endpoint]:
    """Leases the endpoints that no process serves, renews the holder's, and returns all its own."""
    if conn.scalar(select(Endpoint.id).limit(1)) is None:
        return []
    now, is_own = db.now(conn), Endpoint.holder == holder
    is_free = Endpoint.held_until.is_(None) | (Endpoint.held_until <= now)
    runs_out = Endpoint.held_until <= now + timedelta(seconds=seconds * 0.8)
    wanted = select(Endpoint).where(is_free | (is_own & runs_out))
    # Look first: on SQLite, locking would stop every other writer once a second for nothing.
    if conn.execute(wanted).first():
        for endpoint in db.fetch(conn, db.locking(conn, wanted, skip_locked=True)):
            lease = {"holder": holder, "held_until": now + timedelta(seconds=seconds)}
            # Under the current SECRET_KEY, so that an endpoint outlives the key that it began with.
            with suppress(SecretsUnreadable):
                lease["sealed"] = vault.seal(vault.open(endpoint.sealed))
            conn.execute(update(Endpoint).where(Endpoint.id == endpoint.id).values(lease))
    return db.fetch(conn, select(Endpoint).where(is_own))


def end_leases(conn: Connection, holder: str) -> None:
    conn.execute(update(Endpoint).filter_by(holder=holder).values(holder=None, held_until=None))


def _url_of(vault: Vault, endpoint: Endpoint) -> str | None:
    target = target_of(vault, endpoint, endpoint.created_at)
    return target.url if target else None


def _new_secret() -> str:
    return "whsec_" + base64.b64encode(secrets.token_bytes(24)).decode()


def _old_secrets(kept: dict[str, str], now: datetime) -> dict[str, datetime]:
    """Each is sealed as a key of its own, with the time at which it stops signing."""
    old = {key: datetime.fromisoformat(end) for key, end in kept.items() if key[:6] == "whsec_"}
    return {secret: end for secret, end in old.items() if end > now}


def _normal_url(typed: str) -> str:
    """In ASCII, as a request needs it."""
    typed = typed.strip()
    if len(typed) > LONGEST_URL:
        raise Refused("invalid_url", N_("The URL is too long."))
    with suppress(ValueError):
        place = urlsplit(typed)
        login, at, server = place.netloc.rpartition("@")
        server = re.sub(r"^[^:\[]+", lambda host: host[0].encode("idna").decode(), server).lower()
        is_plain = typed.isprintable() and re.fullmatch(r"[\w.:\[\]-]+", server, re.ASCII)
        if place.scheme in ("http", "https") and place.hostname and place.port != 0 and is_plain:
            url = place._replace(netloc=login + at + server, path=place.path or "/", fragment="")
            return quote(url.geturl(), safe="%/:?@[]!$&'()*+,;=")
    problem = N_("The URL must start with https:// or http://, followed by a host name.")
    raise Refused("invalid_url", problem)
