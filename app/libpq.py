"""Runs the statements of every mail on PostgreSQL in one call of libpq each.

Through SQLAlchemy's and psycopg's cursors, a statement gives up the GIL several times. With other
threads waiting for it, that costs more than all else in a round trip.
"""

import hashlib
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import psycopg
from psycopg.adapt import PyFormat, Transformer
from psycopg.errors import error_from_result
from psycopg.pq import ConnStatus, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from sqlalchemy import Connection
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

_DIALECT = PGDialect_psycopg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
_DONE = (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK)
# Needs no escaping between single quotes, and holds no address for the server's log.
_PLAIN = re.compile(rb'[\w.,:"\[\]()* -]*')

_Convert = Callable[[Any], Any]


class _Compiled(NamedTuple):
    name: bytes
    sql: str
    # In their order: each one's name, the value that the statement holds for it, and its converter.
    parameters: list[tuple[str, Any, _Convert | None]]
    # By the column's place, for those whose type converts what the driver gives.
    converters: list[tuple[int, _Convert]]


_compiled: WeakKeyDictionary[Any, _Compiled] = WeakKeyDictionary()


def _compile(statement: Any) -> _Compiled:
    sql = statement.compile(dialect=_DIALECT)
    binds = [(name, sql.binds[name]) for name in sql.positiontup]
    types = [column.type.dialect_impl(_DIALECT) for column in statement.exported_columns]
    converters = (type.result_processor(_DIALECT, None) for type in types)
    return _Compiled(
        f"acuse_{hashlib.sha256(sql.string.encode()).hexdigest()[:16]}".encode(),
        sql.string,
        [
            (name, bind.value, bind.type.dialect_impl(_DIALECT).bind_processor(_DIALECT))
            for name, bind in binds
        ],
        [(place, convert) for place, convert in enumerate(converters) if convert],
    )


def may_block() -> bool:
    """Not under gevent, where a call that waits for a row's lock would also stop its holder."""
    return "gevent.monkey" not in sys.modules


class DirectSession:
    """A session with no pooler in between, and the statements that it has prepared."""

    def __init__(self, driver: psycopg.Connection[Any]) -> None:
        self._driver, self._libpq = driver, driver.pgconn
        self._values = Transformer(driver)
        self._prepared: set[bytes] = set()
        clear = driver._prepared.clear

        def clear_ours_too() -> bool:
            """psycopg drops its own statements at a rollback, by DEALLOCATE ALL."""
            if drops_all := clear():
                self._prepared.clear()
            return drops_all

        driver._prepared.clear = clear_ours_too  # type: ignore[method-assign]

    def run(self, conn: Connection, statement: Any, given: Mapping[str, Any]) -> list[Any]:
        if (compiled := _compiled.get(statement)) is None:
            compiled = _compiled[statement] = _compile(statement)
        if not conn.in_transaction():
            conn.begin()
        values = [
            convert(given.get(name, own)) if convert else given.get(name, own)
            for name, own, convert in compiled.parameters
        ]
        try:
            rows = self._execute(compiled, values)
        except psycopg.Error as error:
            conn._handle_dbapi_exception(error, compiled.sql, None, None, None)
        for place, convert in compiled.converters:
            for row in rows:
                row[place] = convert(row[place])
        return rows

    def commit(self) -> None:
        if self._libpq.transaction_status != TransactionStatus.IDLE:
            self._check(self._libpq.exec_(b"COMMIT"))

    def _execute(self, compiled: _Compiled, values: list[Any]) -> list[Any]:
        if compiled.name not in self._prepared:
            self._check(self._libpq.prepare(compiled.name, compiled.sql.encode()))
            self._prepared.add(compiled.name)
        dumped = self._values.dump_sequence(values, [PyFormat.TEXT] * len(values))
        result = self._check(self._send(compiled.name, dumped))
        self._values.set_pgresult(result)
        rows = self._values.load_rows(0, result.ntuples, list)
        self._values.set_pgresult(None)
        return rows

    def _send(self, name: bytes, values: Sequence[Any]) -> PGresult:
        libpq = self._libpq
        if libpq.transaction_status == TransactionStatus.IDLE and not self._driver.autocommit:
            if all(value and _PLAIN.fullmatch(value) for value in values):
                # Two statements share a round trip only as one text, which takes no parameters.
                arguments = b"('%s')" % b"', '".join(values) if values else b""
                return libpq.exec_(b"BEGIN; EXECUTE %s%s" % (name, arguments))
            self._check(libpq.exec_(b"BEGIN"))
        return libpq.exec_prepared(name, values)

    def _check(self, result: PGresult) -> PGresult:
        if result.status in _DONE:
            return result
        error = error_from_result(result, self._driver.info.encoding)
        # A lost connection has no SQLSTATE to tell it by.
        is_lost = self._libpq.status == ConnStatus.BAD
        raise psycopg.OperationalError(str(error)) if is_lost else error
