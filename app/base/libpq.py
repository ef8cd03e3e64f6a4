"""Runs the statements of every mail on PostgreSQL in one call of libpq each.

Through SQLAlchemy's and psycopg's cursors, a statement gives up the GIL several times. With other
threads waiting for it, that costs more than all else in a round trip.
"""

import hashlib
import re
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import psycopg
from psycopg import errors, generators
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ConnStatus, ExecStatus, TransactionStatus
from psycopg.pq.abc import PGresult
from sqlalchemy import Connection
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

_DIALECT = PGDialect_psycopg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
_DONE = (ExecStatus.COMMAND_OK, ExecStatus.TUPLES_OK)
_WITHOUT_WAITING = {
    "exec_": "send_query",
    "prepare": "send_prepare",
    "exec_prepared": "send_query_prepared",
}
# A migration has changed a column's type, or someone has dropped the prepared statement.
_OUT_OF_DATE = (errors.FeatureNotSupported, errors.InvalidSqlStatementName)
# Needs no escaping between single quotes, and holds no address for the server's log.
_PLAIN = re.compile(rb'[\w.,:"\[\]()* -]*')

_Convert = Callable[[Any], Any]


class _Compiled(NamedTuple):
    name: bytes
    sql: str
    # In their order, each with its converter.
    parameters: list[tuple[str, _Convert | None]]
    # The values that the statement itself holds.
    constants: dict[str, Any]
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
        [(name, bind.type.dialect_impl(_DIALECT).bind_processor(_DIALECT)) for name, bind in binds],
        {name: bind.value for name, bind in binds if not bind.required},
        [(place, convert) for place, convert in enumerate(converters) if convert],
    )


def _may_block() -> bool:
    """A call can wait long for a row's lock. Signals must get through, and gevent's other tasks."""
    is_main = threading.current_thread() is threading.main_thread()
    return not is_main and "gevent.monkey" not in sys.modules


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
        known = {**compiled.constants, **given}
        values = [to(known[name]) if to else known[name] for name, to in compiled.parameters]
        try:
            rows = self._execute(compiled, values)
        except BaseException as error:
            sql = compiled.sql if isinstance(error, psycopg.Error) else None
            conn._handle_dbapi_exception(error, sql, None, None, None)
        for place, convert in compiled.converters:
            for row in rows:
                row[place] = convert(row[place])
        return rows

    def commit(self) -> None:
        if self._libpq.transaction_status != TransactionStatus.IDLE:
            self._call("exec_", b"COMMIT")

    def _execute(self, compiled: _Compiled, values: list[Any]) -> list[Any]:
        if compiled.name not in self._prepared:
            self._call("prepare", compiled.name, compiled.sql.encode())
            self._prepared.add(compiled.name)
        dumped = self._values.dump_sequence(values, [PyFormat.TEXT] * len(values))
        result = self._in_transaction(compiled.name, dumped)
        self._values.set_pgresult(result)
        rows = self._values.load_rows(0, result.ntuples, list)
        self._values.set_pgresult(None)
        return rows

    def _in_transaction(self, name: bytes, values: Sequence[Any]) -> PGresult:
        if self._libpq.transaction_status == TransactionStatus.IDLE and not self._driver.autocommit:
            if all(value and _PLAIN.fullmatch(value) for value in values):
                # Two statements share a round trip only as one text, which takes no parameters.
                arguments = b"('%s')" % b"', '".join(values) if values else b""
                return self._call("exec_", b"BEGIN; EXECUTE %s%s" % (name, arguments))
            self._call("exec_", b"BEGIN")
        return self._call("exec_prepared", name, values)

    def _call(self, function: str, *arguments: Any) -> PGresult:
        if _may_block():
            result: PGresult = getattr(self._libpq, function)(*arguments)
        else:
            getattr(self._libpq, _WITHOUT_WAITING[function])(*arguments)
            result = self._driver.wait(generators.execute(self._libpq))[-1]
        if result.status in _DONE:
            return result
        error = errors.error_from_result(result, self._driver.info.encoding)
        if isinstance(error, _OUT_OF_DATE):
            # Callers try again after a lost connection, and the next one prepares afresh.
            self._libpq.finish()
        # A lost connection has no SQLSTATE to tell it by.
        is_lost = self._libpq.status == ConnStatus.BAD
        raise psycopg.OperationalError(str(error)) if is_lost else error
