"""How a process connects to the database, and how it tells that the database is away."""

import sqlite3
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, event, exc, make_url
from sqlalchemy.pool import ConnectionPoolEntry

from app.base import dead_lines, exact_json
from app.base.db import sqlite_time, take_sqlite_write_lock

# With one web process, one worker and the SMTP door, 15 of the smallest Heroku plan's 20.
CONNECTIONS_PER_PROCESS = 5
_PREPARE_AFTER_RUNS = 5

# The database is down, full or failing over, or no pooled connection came free in time.
DATABASE_AWAY = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)


def engine_options(url: str) -> dict[str, Any]:
    options: dict[str, Any] = {
        "hide_parameters": True,
        "json_serializer": exact_json.dumps,
        "json_deserializer": exact_json.loads,
        "pool_size": CONNECTIONS_PER_PROCESS,
        "max_overflow": 0,
        "pool_pre_ping": True,
    }
    if url.startswith("sqlite"):
        Path(str(make_url(url).database)).parent.mkdir(parents=True, exist_ok=True)
        return options | {"max_overflow": -1, "connect_args": {"timeout": 30}}
    # A server that vanished without closing the line must not hold a thread for minutes.
    timeouts = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 15}
    return options | {"connect_args": timeouts | {"prepare_threshold": None}}


def prepare_engine(engine: Engine) -> None:
    if engine.dialect.name == "sqlite":
        _prepare_sqlite(engine)
    else:
        dead_lines.watch(engine)
        event.listen(engine, "connect", _look_for_pooler)


def _look_for_pooler(driver: Any, record: ConnectionPoolEntry) -> None:
    """A pooler greets each client with a made-up process id, where PostgreSQL gives its own."""
    (server_pid,) = driver.execute("SELECT pg_backend_pid()").fetchone()
    driver.commit()
    record.info["is_pooled"] = server_pid != driver.info.backend_pid
    if not record.info["is_pooled"]:
        driver.prepare_threshold = _PREPARE_AFTER_RUNS


def is_pooled(conn: Connection | ConnectionPoolEntry) -> bool:
    """Whether a pooler such as PgBouncer may lend the session to others between transactions.

    No prepared statement or setting may then outlive its transaction.
    """
    return bool(conn.info.get("is_pooled"))


def _prepare_sqlite(engine: Engine) -> None:
    """Give SQLite the behaviour of PostgreSQL's READ COMMITTED.

    Reads see the latest commit and take no lock. The first write begins the transaction with the
    write lock, so a transaction never fails for having read before it wrote.
    """

    @event.listens_for(engine, "connect")
    def configure(driver: sqlite3.Connection, _record: object) -> None:
        driver.isolation_level = None
        driver.create_function("seconds_from_now", 1, sqlite_time, deterministic=True)
        driver.execute("PRAGMA journal_mode=WAL")
        driver.execute("PRAGMA foreign_keys=ON")

    @event.listens_for(engine, "before_cursor_execute")
    def begin_before_writing(conn: Connection, _cursor: object, sql: str, *_rest: object) -> None:
        if not sql.lstrip().upper().startswith(("SELECT", "PRAGMA", "EXPLAIN", "VACUUM")):
            take_sqlite_write_lock(conn)


def is_lock_refusal(error: Exception) -> bool:
    """A statement waited too long for a lock, or met a deadlock. The database itself is well."""
    return getattr(getattr(error, "orig", None), "sqlstate", None) in ("55P03", "40P01")


def cause_of(error: exc.SQLAlchemyError) -> str:
    """The driver's own first line, without the statement."""
    return str(getattr(error, "orig", error)).partition("\n")[0]
