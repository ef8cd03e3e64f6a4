"""How each endpoint is doing, for the dashboard, the command line, alerts and /metrics."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum, auto

from sqlalchemy import Connection, func, select

from app.base import db
from app.hooks import feed
from app.hooks.endpoints import all_endpoints
from app.hooks.models import IS_OWED, Endpoint, Webhook
from app.hooks.payloads import NAMES, stored_types
from app.outbox.models import Event

FAILURES_IN_A_ROW = 3
TOO_FAR_BEHIND = timedelta(minutes=5)


class State(StrEnum):
    UNTRIED = auto()
    WORKING = auto()
    # Its latest requests failed, but too few to raise an alert.
    RETRYING = auto()
    BEHIND = auto()
    FAILING = auto()


@dataclass(frozen=True)
class Health:
    endpoint: Endpoint
    state: State
    # How long the oldest event has been due.
    lag: timedelta


@dataclass(frozen=True)
class Backlog:
    waiting: int
    given_up: int


def all_health(conn: Connection) -> list[Health]:
    return [health_of(conn, endpoint) for endpoint in all_endpoints(conn)]


def health_of(conn: Connection, endpoint: Endpoint) -> Health:
    """Counts nothing, because every page asks for the alerts."""
    now = db.now(conn)
    oldest = select(func.min(Webhook.due_at)).where(Webhook.endpoint_id == endpoint.id, IS_OWED)
    lag = now - min(conn.scalar(oldest) or now, now)
    if endpoint.failures >= FAILURES_IN_A_ROW:
        state = State.FAILING
    elif lag > TOO_FAR_BEHIND:
        state = State.BEHIND
    elif endpoint.failures:
        state = State.RETRYING
    else:
        state = State.WORKING if endpoint.answered_at else State.UNTRIED
    return Health(endpoint, state, lag)


def backlog_of(conn: Connection, endpoint: Endpoint) -> Backlog:
    counts = select(func.count(), func.count(Webhook.due_at))
    owed, waiting = conn.execute(counts.where(Webhook.endpoint_id == endpoint.id, IS_OWED)).one()
    still_in_feed = feed.count(conn, endpoint.position, stored_types(endpoint.types))
    return Backlog(waiting + still_in_feed, owed - waiting)


def webhooks_of(
    conn: Connection, events: Collection[Event]
) -> dict[int, list[tuple[Endpoint, Webhook | None]]]:
    """For each event, the endpoints that take it. None: no worker has come to it yet."""
    published = [event for event in events if event.type in NAMES]
    endpoints = all_endpoints(conn) if published else []
    if not endpoints:
        return {}
    theirs = select(Webhook).where(Webhook.event_id.in_([event.id for event in published]))
    found = {(each.event_id, each.endpoint_id): each for each in db.fetch(conn, theirs)}
    return {
        event.id: [
            (endpoint, found.get((event.id, endpoint.id)))
            for endpoint in endpoints
            if (event.id, endpoint.id) in found or _will_take(endpoint, event)
        ]
        for event in published
    }


def _will_take(endpoint: Endpoint, event: Event) -> bool:
    return event.at >= endpoint.created_at and event.type in stored_types(endpoint.types)
