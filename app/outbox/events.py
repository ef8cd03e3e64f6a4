"""A job's history. An event is written in the same transaction as the change it tells of."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import (
    JSON,
    Connection,
    Integer,
    Text,
    Update,
    bindparam,
    insert,
    literal,
    select,
)

from app.base import db
from app.base.tables import UtcDateTime
from app.base.vocabulary import EventType
from app.outbox import batches
from app.outbox.models import Event, Job

_COLUMNS: dict[str, Any] = {
    "job_id": Text(),
    "type": Text(),
    "actor": Text(),
    "attempt": Integer(),
    "provider": Text(),
    "reply": Text(),
    "duration_ms": Integer(),
    "detail": JSON(),
}
_APPEND = insert(Event).from_select(
    ["at", *_COLUMNS],
    select(bindparam("now", type_=UtcDateTime), *batches.fields(*_COLUMNS.values())),
)


@dataclass(frozen=True)
class NewEvent:
    job_id: str
    at: datetime
    type: EventType
    actor: str
    attempt: int | None = None
    provider: str | None = None
    reply: str | None = None
    duration_ms: int | None = None
    detail: dict[str, Any] | None = None


def append(conn: Connection, events: Sequence[NewEvent]) -> None:
    for at, together in groupby(events, key=lambda event: event.at):
        conn.execute(_APPEND, batches.parameters(map(_row, together), now=at))


class ChangeWithEvents:
    """An UPDATE of locked jobs, and an event for each. On PostgreSQL they share a round trip."""

    def __init__(self, change: Update, type: EventType, **facts: Any) -> None:
        """`facts` are the events' columns, read from the jobs as they were before the change."""
        assert change.whereclause is not None
        facts.update(job_id=Job.id, at=db.NOW, type=literal(type.value))
        rows = select(*facts.values()).where(change.whereclause)
        events = insert(Event).from_select([*facts], rows)
        self._events, self._change, self._both = events, change, change.add_cte(events.cte())

    def run(self, conn: Connection, parameters: Mapping[str, Any]) -> Sequence[Any]:
        """The rows that the change returns."""
        if conn.dialect.name == "postgresql":
            return conn.execute(self._both, parameters).all()
        conn.execute(self._events, parameters)
        return conn.execute(self._change, parameters).all()


def _row(event: NewEvent) -> list[Any]:
    values = vars(event) | {"detail": json.dumps(event.detail) if event.detail else None}
    return [values[name] for name in _COLUMNS]
