"""What makes PostgreSQL and SQLite behave alike: locks, upserts and the clock."""

import sqlite3
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from sqlalchemy import Connection, Select, exc, func, literal_column, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from app.base.tables import Base, UtcDateTime

_Built = TypeVar("_Built")
_Model = TypeVar("_Model", bound=Base)
_Query = TypeVar("_Query", bound=Select[*tuple[Any, ...]])


def take_sqlite_write_lock(conn: Connection) -> None:
    driver = conn.connection.driver_connection
    if isinstance(driver, sqlite3.Connection) and not driver.in_transaction:
        try:
            driver.execute("BEGIN IMMEDIATE")
        except sqlite3.OperationalError as error:
            raise exc.OperationalError("BEGIN IMMEDIATE", None, error) from None


def locking(conn: Connection, query: _Query, *, skip_locked: bool = False) -> _Query:
    """`query`, holding its rows until the transaction ends. SQLite ignores FOR UPDATE."""
    take_sqlite_write_lock(conn)
    return query.with_for_update(key_share=True, skip_locked=skip_locked)


def fetch(conn: Connection, query: Select[_Model]) -> list[_Model]:
    """The rows of `select(Model)` as typed copies. Changing one stores nothing."""
    model: type[_Model] = query.column_descriptions[0]["entity"]
    return [model(**row) for row in conn.execute(query).mappings()]


def fetch_first(conn: Connection, query: Select[_Model]) -> _Model | None:
    return next(iter(fetch(conn, query)), None)


def upsert(conn: Connection, model: type[Base]) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that takes `on_conflict_do_*`. Use RETURNING to learn what it did."""
    return sqlite.insert(model) if conn.dialect.name == "sqlite" else postgresql.insert(model)


def built_once(build: Callable[[Connection], _Built]) -> Callable[[Connection], _Built]:
    """For a statement on a hot path: building an upsert costs more than running it."""
    built: dict[str, _Built] = {}

    def statement(conn: Connection) -> _Built:
        if conn.dialect.name not in built:
            built[conn.dialect.name] = build(conn)
        return built[conn.dialect.name]

    return statement


_SERVER_TIME = select(func.clock_timestamp(type_=UtcDateTime))


def now(conn: Connection) -> datetime:
    """The database's time: the one clock for leases and due times, whichever machine asks."""
    if conn.dialect.name == "sqlite":
        return datetime.now(UTC)
    return conn.execute(_SERVER_TIME).scalar_one()


class SecondsFromNow(FunctionElement[datetime]):
    """The same clock inside a statement, which saves the round trip of `now`."""

    type = UtcDateTime()
    inherit_cache = True


@compiles(SecondsFromNow)
def _seconds_from_now(element: SecondsFromNow, compiler: SQLCompiler, **options: Any) -> str:
    seconds = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "sqlite":
        return f"seconds_from_now({seconds})"
    return f"(statement_timestamp() + make_interval(secs => {seconds}))"


def sqlite_time(seconds: float) -> str:
    return f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S.%f}"


NOW = SecondsFromNow(literal_column("0"))
