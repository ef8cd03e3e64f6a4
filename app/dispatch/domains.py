"""Recipient domains in trouble. Each has a row beside the providers' own, and the same breaker.

`primary@example.com` is a domain that is blocked at that provider. `slow@example.com` only tells
the pages and alerts that a worker is holding a slow domain to its share.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, select

from app.base import db
from app.base.vocabulary import Ending
from app.dispatch.models import ProviderState

_SLOW = "slow"
# After no mail has come to probe it with, or no worker has found it slow, for so long.
_FORGOTTEN_AFTER = timedelta(minutes=2)


@dataclass(frozen=True)
class Trouble:
    domain: str
    # None for a slow domain, whose mail still leaves.
    blocked_since: datetime | None
    is_throttling: bool


def domain_of(address: str) -> str:
    return address.partition("@")[2]


def key(role: str, domain: str) -> str:
    return f"{role}@{domain}"


def blocked_at(states: Mapping[str, ProviderState], role: str) -> dict[str, ProviderState]:
    """By domain."""
    start = key(role, "")
    return {name.removeprefix(start): one for name, one in states.items() if name.startswith(start)}


def troubles(conn: Connection) -> list[Trouble]:
    """One for each domain. A provider that is blocked itself has shown that it was to blame."""
    states = db.fetch(conn, select(ProviderState).order_by(ProviderState.role))
    blocked = {state.role for state in states if state.blocked_since}
    found: dict[str, Trouble] = {}
    for state in states:
        role, _, domain = state.role.partition("@")
        if domain and role not in blocked:
            is_throttling = state.last_ending is Ending.THROTTLED
            found.setdefault(domain, Trouble(domain, state.blocked_since, is_throttling))
    return [found[domain] for domain in sorted(found)]


def note_slow(conn: Connection, domains: Collection[str]) -> None:
    """At each heartbeat, which also forgets the troubles that have passed."""
    now = db.now(conn)
    seen = {"next_probe_at": now}
    for domain in sorted(domains):
        row = db.upsert(conn, ProviderState).values(role=key(_SLOW, domain), **seen)
        conn.execute(row.on_conflict_do_update(index_elements=["role"], set_=seen))
    has_passed = ProviderState.next_probe_at < now - _FORGOTTEN_AFTER
    conn.execute(delete(ProviderState).where(ProviderState.role.contains("@"), has_passed))
