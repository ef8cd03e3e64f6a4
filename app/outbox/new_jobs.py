"""Stores a new job with its first event, and notes its address for the search."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from sqlalchemy import Connection, Executable, Text, bindparam, exists, func, insert
from sqlalchemy.dialects import postgresql

from app.outbox.events import NewEvent, append, with_events
from app.outbox.models import Job, Recipient, Suppression
from app.outbox.recipients import remember_recipients
from app.vocabulary import EventType

_INSERT = insert(Job)


def store(conn: Connection, columns: Mapping[str, Any], actor: str) -> tuple[Job, bool]:
    """The job, and False when its address is known to have no suppression."""
    job = Job(**columns)
    if conn.dialect.name == "postgresql":
        given = {f"new_{name}": value for name, value in columns.items()}
        return job, conn.execute(_in_one_statement(*columns), given | {"by": actor}).one().is_listed
    conn.execute(_INSERT, columns)
    append(conn, [NewEvent(job.id, job.created_at, EventType.QUEUED, actor)])
    remember_recipients(conn, [job.recipient])
    return job, True


@cache
def _in_one_statement(*names: str) -> Executable:
    """Inside a CTE no column gets its Python default, so `names` must include those."""
    new = {name: bindparam(f"new_{name}", type_=getattr(Job, name).type) for name in names}
    actor = bindparam("by", type_=Text)
    job = with_events(
        _INSERT.values(new), EventType.QUEUED, [Job.id], at=Job.created_at, actor=actor
    )
    address = {"address": new["recipient"], "domain": func.substring(new["recipient"], "[^@]*$")}
    recipient = postgresql.insert(Recipient).values(address).on_conflict_do_nothing()
    is_listed = exists().where(Suppression.address_hash == new["address_hash"])
    return job.add_columns(is_listed.label("is_listed")).add_cte(recipient.cte("recipient"))
