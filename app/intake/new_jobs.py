"""Stores new jobs with their first events, and notes their addresses for the search."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, Text, bindparam, exists, func, insert, select
from sqlalchemy.dialects import postgresql

from app.base import exact_json
from app.base.vocabulary import EventType, ListedAs, NamedBy, Status
from app.outbox import batches, policy
from app.outbox.events import NewEvent, append, with_events
from app.outbox.job_json import JobView
from app.outbox.models import Job, Recipient, Suppression
from app.outbox.recipients import remember_recipients


@dataclass(kw_only=True)
class NewJob:
    """The columns of a job that its request decides."""

    id: str
    kind: str
    template_version: int
    locale: str
    recipient: str
    address_hash: str
    variables: dict[str, Any]
    secrets: str | None
    has_secrets: bool
    message_id: str
    subject: str | None
    tags: dict[str, str] | None
    group_id: str | None = None
    listed_as: ListedAs | None
    message_size: int | None
    user_id: str | None
    trigger: str | None
    request_id: str | None
    source: str | None
    named_by: NamedBy | None
    copy_of: str | None = None
    dedupe_key: str
    key_is_derived: bool
    fingerprint: str
    priority: int
    cooldown_seconds: int | None
    deadline_seconds: int
    resend_unknown: bool
    unsubscribable: bool
    # At once, unless this is later.
    due_at: datetime | None
    expires_at: datetime | None


COLUMNS = [field.name for field in fields(NewJob)]
_INSERT = insert(Job)


def store(
    conn: Connection, jobs: Sequence[NewJob], actor: str, now: datetime
) -> list[tuple[JobView, bool]]:
    """Each job, and False when its address is known to have no suppression."""
    if not jobs:
        return []
    rows = [_row(job, now) for job in jobs]
    if conn.dialect.name == "postgresql":
        given = batches.parameters(map(_as_text, rows), by=actor)
        found = conn.execute(_in_one_statement(*rows[0]), given)
        listed = {id for id, *_, is_listed in found if is_listed}
    else:
        conn.execute(_INSERT, rows)
        append(conn, [NewEvent(job.id, now, EventType.QUEUED, actor) for job in jobs])
        remember_recipients(conn, [job.recipient for job in jobs])
        listed = {job.id for job in jobs}
    return [(JobView.of_columns(row), row["id"] in listed) for row in rows]


def _row(job: NewJob, now: datetime) -> dict[str, Any]:
    """Inside a CTE no column gets its Python default, so those are here too."""
    due_at = max(job.due_at or now, now)
    return vars(job) | {
        "created_at": now,
        "due_at": due_at,
        "status": Status.PENDING,
        "attempts": 0,
        "retries_used": 0,
        "maybe_sent": False,
        "handing_over": False,
        "next_attempt_at": due_at,
        "deadline_at": policy.deadline(due_at, job.deadline_seconds, job.expires_at),
    }


def _as_text(row: dict[str, Any]) -> list[Any]:
    """JSON travels as a string, in which the batch keeps its keys' order and its numbers' form."""
    tags = row["tags"] and exact_json.compact(row["tags"])
    return [*(row | {"variables": exact_json.compact(row["variables"]), "tags": tags}).values()]


@cache
def _in_one_statement(*names: str) -> Executable:
    rows = select(*batches.fields(*(getattr(Job, name).type for name in names)))
    jobs = with_events(
        _INSERT.from_select(names, rows),
        EventType.QUEUED,
        [Job.id, Job.recipient, Job.address_hash],
        at=Job.created_at,
        actor=bindparam("by", type_=Text),
    )
    new = jobs.selected_columns
    # In the order of their address, so that two callers never wait for each other.
    addresses = select(new.recipient, func.substring(new.recipient, "[^@]*$")).order_by(
        new.recipient
    )
    recipients = postgresql.insert(Recipient).from_select(["address", "domain"], addresses)
    is_listed = exists().where(Suppression.address_hash == new.address_hash).label("is_listed")
    return jobs.add_columns(is_listed).add_cte(recipients.on_conflict_do_nothing().cte("noted"))
