"""Which workers are alive, and whether an SMTP door is. RQ's own list is lost with Redis."""

from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Row, delete, select

from app.base import db
from app.dispatch.models import Heartbeat

SILENT_AFTER = timedelta(seconds=15)
_FORGOTTEN_AFTER = timedelta(days=1)
# All SMTP doors share one row. It outlasts them, also after a clean stop, until it is signed off.
SMTPD = "smtpd"


def beat(conn: Connection, name: str, *, threads: int, in_hand: int, reaches_redis: bool) -> None:
    now = db.now(conn)
    state = {"seen_at": now, "threads": threads, "in_hand": in_hand, "reaches_redis": reaches_redis}
    conn.execute(
        db.upsert(conn, Heartbeat)
        .values(name=name, started_at=now, **state)
        .on_conflict_do_update(index_elements=["name"], set_=state)
    )


def beat_for_smtpd(conn: Connection) -> None:
    now = db.now(conn)
    no_work = {"threads": 0, "in_hand": 0, "reaches_redis": False}
    conn.execute(
        db.upsert(conn, Heartbeat)
        .values(name=SMTPD, started_at=now, smtpd_seen_at=now, **no_work)
        .on_conflict_do_update(index_elements=["name"], set_={"smtpd_seen_at": now})
    )


def is_smtpd_silent(conn: Connection) -> bool:
    is_silent = Heartbeat.smtpd_seen_at < db.now(conn) - SILENT_AFTER
    return conn.scalar(select(Heartbeat.name).where(is_silent)) is not None


def sign_off(conn: Connection, name: str) -> None:
    conn.execute(delete(Heartbeat).where(Heartbeat.name == name))


def forget_dead_workers(conn: Connection) -> None:
    conn.execute(delete(Heartbeat).where(Heartbeat.seen_at < db.now(conn) - _FORGOTTEN_AFTER))


def live_workers(conn: Connection) -> list[Row[*tuple[Any, ...]]]:
    alive = Heartbeat.seen_at > db.now(conn) - SILENT_AFTER
    return [*conn.execute(select(Heartbeat).where(alive).order_by(Heartbeat.started_at))]
