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
    Insert,
    Integer,
    Select,
    Text,
    Update,
    bindparam,
    insert,
    literal_column,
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


def _inserting(columns: Mapping[str, Any]) -> Insert:
    return insert(Event).from_select([*columns], select(*columns.values()))


_APPEND = _inserting(
    {"at": bindparam("now", type_=UtcDateTime)}
    | dict(zip(_COLUMNS, batches.fields(*_COLUMNS.values()), strict=True))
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


def with_events(
    change: Insert | Update, type: EventType, results: Sequence[Any], **columns: Any
) -> Select[*tuple[Any, ...]]:
    """For PostgreSQL: `change` and the `append` for each job that it touches, in one round trip."""
    facts: dict[str, Any] = {"job_id": Job.id, "at": db.NOW, "provider": Job.provider} | columns
    labelled = {name: fact.label(f"event_{name}") for name, fact in facts.items()}
    changed = change.returning(*results, *labelled.values()).cte("changed")
    read_back = {name: changed.c[fact.name] for name, fact in labelled.items()}
    written = _inserting(read_back | {"type": literal_column(f"'{type}'")}).cte("written")
    return select(*(changed.c[column.key] for column in results)).add_cte(written)


def _row(event: NewEvent) -> list[Any]:
    values = vars(event) | {"detail": json.dumps(event.detail) if event.detail else None}
    return [values[name] for name in _COLUMNS]
