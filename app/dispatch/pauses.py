"""Pauses. A paused job stays pending, and its deadline keeps running."""

from collections.abc import Container

from sqlalchemy import Connection, delete, select

from app.base import db
from app.dispatch.models import Pause
from app.outbox import audit_log
from app.outbox.models import IS_PENDING, Job

EVERYTHING = "*"
_KINDS = select(Pause.kind)


def can_pause(conn: Connection, kind: str, known: Container[str]) -> bool:
    """Also a kind whose folder has gone, while its mail waits."""
    waiting = select(Job.id).where(IS_PENDING, Job.kind == kind).limit(1)
    return kind == EVERYTHING or kind in known or conn.scalar(waiting) is not None


def named(kind: str) -> str:
    return "all mail" if kind == EVERYTHING else kind


def pause(conn: Connection, kind: str, *, actor: str) -> None:
    row = {"kind": kind, "actor": actor, "created_at": db.now(conn)}
    if conn.scalar(db.upsert(conn, Pause).on_conflict_do_nothing().returning(Pause.kind), row):
        audit_log.record(conn, actor, "pause", named(kind))


def resume(conn: Connection, kind: str, *, actor: str) -> bool:
    """False when there was no such pause."""
    if was_paused := conn.execute(delete(Pause).where(Pause.kind == kind)).rowcount > 0:
        audit_log.record(conn, actor, "resume", named(kind))
    return was_paused


def paused_kinds(conn: Connection) -> set[str]:
    return set(conn.scalars(_KINDS))
