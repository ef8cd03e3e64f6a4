"""What makes PostgreSQL and SQLite behave alike: types, locks, upserts and the clock."""

import math
import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from select import POLLIN, poll
from typing import Any, ClassVar, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import (
    BigInteger,
    Connection,
    DateTime,
    Dialect,
    Engine,
    Enum,
    Executable,
    Integer,
    MetaData,
    Select,
    Text,
    TypeDecorator,
    event,
    exc,
    func,
    literal_column,
    make_url,
    select,
)
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import DeclarativeBase
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from app import exact_json, libpq

# With the default two web processes and one worker, 15 of the smallest Heroku plan's 20.
CONNECTIONS_PER_PROCESS = 5
_PREPARE_AFTER_RUNS = 5
_PING_HOLDS_SECONDS = 1.0

# The database is down, full or failing over, or no pooled connection came free in time.
DATABASE_AWAY = (exc.OperationalError, exc.InterfaceError, exc.InternalError, exc.TimeoutError)

# SQLite numbers rows only in a column declared exactly INTEGER.
Serial = BigInteger().with_variant(Integer(), "sqlite")

_Built = TypeVar("_Built")
_Model = TypeVar("_Model", bound="Base")
_Query = TypeVar("_Query", bound=Select[*tuple[Any, ...]])


class UtcDateTime(TypeDecorator[datetime]):
    """An aware UTC time. SQLite would drop the zone without converting."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def words(enum: type[StrEnum]) -> Enum:
    """A column of an enum's values, stored as plain text so that the enum can grow."""
    return Enum(
        enum, native_enum=False, length=32, values_callable=lambda members: [*map(str, members)]
    )


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ck": "ck_%(table_name)s_%(constraint_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {datetime: UtcDateTime, str: Text}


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
        event.listen(engine, "connect", _look_for_pooler)
        _ping_only_in_doubt(engine)
        engine.dialect.do_commit = _commit  # type: ignore[method-assign, assignment]


def _commit(connection: Any) -> None:
    connection.info.get("direct", connection).commit()


def _ping_only_in_doubt(engine: Engine) -> None:
    """No ping for a connection that answered one a moment ago, and has not been closed since."""
    ping = engine.dialect.do_ping
    pinged_at: WeakKeyDictionary[Any, float] = WeakKeyDictionary()

    def ping_in_doubt(driver: Any) -> bool:
        if time.monotonic() - pinged_at.get(driver, -math.inf) < _PING_HOLDS_SECONDS:
            hung_up = poll()
            hung_up.register(driver, POLLIN)
            if not hung_up.poll(0):
                return True
        pinged_at[driver] = time.monotonic()
        return ping(driver)

    engine.dialect.do_ping = ping_in_doubt  # type: ignore[method-assign, assignment]


def _look_for_pooler(driver: Any, record: ConnectionPoolEntry) -> None:
    """A pooler greets each client with a made-up process id, where PostgreSQL gives its own."""
    (server_pid,) = driver.execute("SELECT pg_backend_pid()").fetchone()
    driver.commit()
    record.info["is_pooled"] = server_pid != driver.info.backend_pid
    if not record.info["is_pooled"]:
        driver.prepare_threshold = _PREPARE_AFTER_RUNS
        record.info["direct"] = libpq.DirectSession(driver)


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
        driver.create_function("seconds_from_now", 1, _sqlite_time, deterministic=True)
        driver.execute("PRAGMA journal_mode=WAL")
        driver.execute("PRAGMA foreign_keys=ON")

    @event.listens_for(engine, "before_cursor_execute")
    def begin_before_writing(conn: Connection, _cursor: object, sql: str, *_rest: object) -> None:
        if not sql.lstrip().upper().startswith(("SELECT", "PRAGMA", "EXPLAIN", "VACUUM")):
            take_sqlite_write_lock(conn)


def cause_of(error: exc.SQLAlchemyError) -> str:
    """The driver's own first line, without the statement."""
    return str(getattr(error, "orig", error)).partition("\n")[0]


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


def run(conn: Connection, statement: Executable, **parameters: Any) -> Sequence[Sequence[Any]]:
    """The rows, with no names, of a statement that is built once and runs for every mail."""
    direct: libpq.DirectSession | None = conn.info.get("direct")
    if direct:
        return direct.run(conn, statement, parameters)
    result = conn.execute(statement, parameters)
    return result.all() if result.returns_rows else []


def fetch(conn: Connection, query: Select[_Model]) -> list[_Model]:
    """The rows of `select(Model)` as typed copies. Changing one stores nothing."""
    model: type[_Model] = query.column_descriptions[0]["entity"]
    return [_as_model(model, row) for row in conn.execute(query).mappings()]


def _as_model(model: type[_Model], row: Mapping[Any, Any]) -> _Model:
    copy = model()
    # The constructor would track each column as a change, at twenty times the cost.
    vars(copy).update(row)
    return copy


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
    time: datetime = run(conn, _SERVER_TIME)[0][0]
    return time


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


def _sqlite_time(seconds: float) -> str:
    return f"{datetime.now(UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S.%f}"


NOW = SecondsFromNow(literal_column("0"))
