"""What each endpoint is owed. Every change here needs the endpoint's row to be locked."""

import random
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from pydantic_core import to_json
from sqlalchemy import (
    JSON,
    BigInteger,
    ColumnElement,
    Connection,
    Float,
    Integer,
    Text,
    bindparam,
    case,
    func,
    literal,
    select,
    true,
    update,
)

from app.base import db
from app.hooks import feed
from app.hooks.attempts import Attempt, succeeded
from app.hooks.models import IS_OWED, Endpoint, Webhook
from app.hooks.payloads import find_event_id, stored_types
from app.outbox import batches
from app.outbox.models import Event

# About three days in all.
RETRY_SECONDS = (2, 5, 15, 60, 300, 1800, 7200, 18_000, 36_000, 50_400, 64_800, 86_400)
_MOST_ATTEMPTS_KEPT = 30
_EVENTS_PER_READ = 2000

# Each row names the endpoint too. Given it once, PostgreSQL reads all of that endpoint's webhooks.
_EVENT_ID, _WAIT, _RETRIES, _ATTEMPTS, _FAILED, _ENDPOINT_ID = batches.fields(
    BigInteger(), Float(), Integer(), JSON(), Integer(), Text()
)
_DUE = (
    select(Webhook.event_id, Webhook.retries_used, Webhook.attempts)
    .where(Webhook.endpoint_id == bindparam("endpoint"), IS_OWED, Webhook.due_at <= db.NOW)
    .order_by(Webhook.due_at)
    .limit(bindparam("limit"))
)
_RECORD = (
    update(Webhook)
    .where(Webhook.endpoint_id == _ENDPOINT_ID, Webhook.event_id == _EVENT_ID)
    .values(
        is_owed=_FAILED == 1,
        due_at=case((_WAIT.is_not(None), db.SecondsFromNow(_WAIT))),
        retries_used=_RETRIES,
        failing_since=case((_FAILED == 1, func.coalesce(Webhook.failing_since, db.NOW))),
        attempts=_ATTEMPTS,
    )
)
_DUE_WITH_ALL_RETRIES = {"is_owed": true(), "due_at": db.NOW, "retries_used": literal(0)}


class Due(NamedTuple):
    event_id: int
    retries_used: int
    attempts: list[Attempt]


def take_from_feed(conn: Connection, endpoint: Endpoint) -> int:
    """Makes the endpoint's next events due. Returns its new position."""
    types = stored_types(endpoint.types)
    event_ids, position = feed.read(conn, endpoint.position, _EVENTS_PER_READ, types)
    if event_ids:
        # One that is there already was put there by a replay.
        new = _insert_webhooks(conn, endpoint, Event.id == _EVENT_ID).on_conflict_do_nothing()
        conn.execute(new, batches.parameters(zip(event_ids)))
    conn.execute(update(Endpoint).where(Endpoint.id == endpoint.id).values(position=position))
    return position


def due(conn: Connection, endpoint_id: str, limit: int, *, skip: Collection[int]) -> list[Due]:
    rows = conn.execute(_DUE, {"endpoint": endpoint_id, "limit": limit + len(skip)})
    return sorted(Due(*row) for row in rows if row[0] not in skip)


def record(conn: Connection, endpoint: Endpoint, ended: Sequence[tuple[Due, Attempt]]) -> None:
    if any(succeeded(attempt) for _, attempt in ended):
        record_success(conn, endpoint)
    else:
        failing = update(Endpoint).values(
            failures=Endpoint.failures + len(ended),
            failing_since=endpoint.failing_since or db.now(conn),
            last_failure=ended[-1][1],
        )
        conn.execute(failing.where(Endpoint.id == endpoint.id))
    conn.execute(_RECORD, batches.parameters((*_row(*each), endpoint.id) for each in ended))


def record_success(conn: Connection, endpoint: Endpoint) -> None:
    """Any request that the endpoint accepts ends its outage, a test event too."""
    if endpoint.failing_since:
        # What the outage delayed need wait no longer. What failed before it keeps its turn.
        _make_due(conn, endpoint, Webhook.failing_since >= endpoint.failing_since)
    working = {"answered_at": db.NOW, "failures": 0, "failing_since": None, "last_failure": None}
    conn.execute(update(Endpoint).where(Endpoint.id == endpoint.id).values(working))


def _row(webhook: Due, attempt: Attempt) -> tuple[Any, ...]:
    used, has_failed = webhook.retries_used, not succeeded(attempt)
    is_retried = has_failed and used < len(RETRY_SECONDS)
    wait = RETRY_SECONDS[used] * random.uniform(0.9, 1.1) if is_retried else None
    attempts = to_json([*webhook.attempts, attempt][-_MOST_ATTEMPTS_KEPT:]).decode()
    return webhook.event_id, wait, used + is_retried, attempts, int(has_failed)


def replay(conn: Connection, endpoint: Endpoint, event: str | None, since: datetime | None) -> int:
    """One event by its public id, all since a time, or else all that the endpoint is owed."""
    if not (event or since):
        return _make_due(conn, endpoint, true())
    which = Event.id == (find_event_id(conn, event) or 0) if event else Event.at >= since
    again = _insert_webhooks(conn, endpoint, which & _is_wanted(endpoint)).on_conflict_do_update(
        index_elements=["endpoint_id", "event_id"], set_=_DUE_WITH_ALL_RETRIES
    )
    return int(conn.execute(again.execution_options(preserve_rowcount=True)).rowcount)


def count_since(conn: Connection, endpoint: Endpoint, since: datetime) -> int:
    counted = select(func.count()).where(_is_wanted(endpoint), Event.at >= since)
    return conn.execute(counted).scalar_one()


def _make_due(conn: Connection, endpoint: Endpoint, which: ColumnElement[bool]) -> int:
    owed = update(Webhook).where(Webhook.endpoint_id == endpoint.id, IS_OWED, which)
    return conn.execute(owed.values(_DUE_WITH_ALL_RETRIES)).rowcount


def _is_wanted(endpoint: Endpoint) -> ColumnElement[bool]:
    return Event.type.in_(stored_types(endpoint.types))


def _insert_webhooks(conn: Connection, endpoint: Endpoint, which: ColumnElement[bool]) -> Any:
    columns: dict[str, Any] = _DUE_WITH_ALL_RETRIES | {
        "endpoint_id": literal(endpoint.id),
        "event_id": Event.id,
        "attempts": literal([], JSON),
    }
    return db.upsert(conn, Webhook).from_select([*columns], select(*columns.values()).where(which))
