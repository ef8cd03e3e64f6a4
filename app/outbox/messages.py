"""Stored messages: ready-made mail, and what a caller adds to a kind's. One for all recipients.

A message is encrypted in chunks, because a database driver keeps a buffer as large as the largest
value that has passed through its connection.
"""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, bindparam, delete, exists, select, update

from app.base import db
from app.base.languages import N_
from app.base.vocabulary import NamedBy, Status
from app.outbox.models import IS_KEPT, Job, Message, MessageChunk
from app.outbox.vault import Vault

GONE = N_("Its message is no longer kept.")
_MAY_YET_LEAVE = Job.status.not_in([Status.SENT, Status.CANCELLED])
_CHUNK = (
    select(MessageChunk.content, Message.chunks, Message.sender)
    .join(Message)
    .where(Message.id == bindparam("id"), MessageChunk.number == bindparam("number"))
)


class MessageGone(Exception):
    def __init__(self) -> None:
        super().__init__(GONE)


def load(conn: Connection, vault: Vault, group_id: str) -> tuple[bytes, str | None]:
    """The MIME and its envelope's sender. Raises MessageGone or SecretsUnreadable."""
    chunks: list[bytes] = []
    while row := conn.execute(_CHUNK, {"id": group_id, "number": len(chunks)}).first():
        chunks.append(vault.open_bytes(row.content))
        if len(chunks) == row.chunks:
            return b"".join(chunks), row.sender
    raise MessageGone


def find(conn: Connection, job: Job, *, lock: bool = False) -> Message | None:
    """With `lock`, its content stays until the transaction ends."""
    if job.group_id is None:
        return None
    query = select(Message).where(Message.id == job.group_id)
    return db.fetch_first(conn, db.locking(conn, query) if lock else query)


def is_closed(job: Job, message: Message) -> bool:
    """Any mail may hold a code, so staff see a body only once a person has named its kind."""
    return message.is_private or job.named_by not in (NamedBy.CALLER, NamedBy.RULE)


def is_gone(conn: Connection, job: Job) -> bool:
    """Whether the job needs a message that can no longer be sent."""
    message = find(conn, job)
    if message is None:
        return job.group_id is not None
    return message.chunks is None or (message.is_erased and job.status is Status.SENT)


def wipe_old(conn: Connection, before: datetime, limit: int) -> int:
    """The content goes when its last job ended before this time. The record stays."""
    in_use = Job.ended_at.is_(None) | (Job.ended_at > before)
    erased = _wipe(conn, db.now(conn), limit, in_use & _MAY_YET_LEAVE, is_erased=True)
    return erased + _wipe(conn, before, limit, in_use, is_erased=False)


def erase(conn: Connection, jobs: ColumnElement[bool]) -> None:
    """The content goes now or, if another recipient has yet to get it, when they have."""
    theirs = Message.id.in_(select(Job.group_id).where(jobs))
    blank = update(Message).where(theirs).values(is_erased=True, attachments=[], headers={})
    if count := conn.execute(blank).rowcount:
        _wipe(conn, db.now(conn), count, _MAY_YET_LEAVE, is_erased=True)


def _wipe(
    conn: Connection, before: datetime, limit: int, keeps: ColumnElement[bool], *, is_erased: bool
) -> int:
    in_use = exists().where(Job.group_id == Message.id, keeps)
    old = select(Message.id).where(
        IS_KEPT, Message.is_erased == is_erased, Message.created_at <= before, ~in_use
    )
    found = conn.scalars(db.locking(conn, old.limit(limit), skip_locked=True)).all()
    # Asked again under the lock: a requeue may have committed since the first look began.
    wipe = update(Message).where(Message.id.in_(found), ~in_use).values(chunks=None)
    wiped = conn.scalars(wipe.returning(Message.id)).all()
    conn.execute(delete(MessageChunk).where(MessageChunk.message_id.in_(wiped)))
    return len(wiped)


def forget_unused(conn: Connection, group_ids: Collection[str]) -> None:
    these = Message.id.in_(group_ids)
    # Lock first: of two transactions that each delete one of the last jobs, one must see both.
    conn.execute(db.locking(conn, select(Message.id).where(these).order_by(Message.id)))
    conn.execute(delete(Message).where(these, ~exists().where(Job.group_id == Message.id)))
