"""Many rows in one statement whose text never changes, so that it is compiled and planned once.

The rows travel as one JSON parameter. An IN list or executemany would cost more for each mail
than sending it does.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from pydantic_core import to_json
from sqlalchemy import (
    ColumnElement,
    Connection,
    Select,
    Text,
    bindparam,
    func,
    literal_column,
    select,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement
from sqlalchemy.types import TypeEngine

from app.base import db
from app.base.engines import is_pooled
from app.base.tables import UtcDateTime

# A queue's statistics are always stale: yesterday's say that nothing is pending. Left to them,
# PostgreSQL would sort a whole backlog for each claim, or keep a plan made for an empty table.
_PLANNER = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "enable_sort": "off",
    "enable_hashjoin": "off",
    "enable_mergejoin": "off",
    "jit": "off",
    "plan_cache_mode": "force_generic_plan",
}
# A commit that many mails share gives up on a lock, such as that of an import of suppressions.
_SHARED_COMMIT = _PLANNER | {"lock_timeout": "100ms"}


def _setting(settings: dict[str, str]) -> Select[*tuple[Any, ...]]:
    changes = (func.set_config(name, to, bindparam("local")) for name, to in settings.items())
    return select(func.clock_timestamp(type_=UtcDateTime), *changes)


_SET_PLANNER, _SET_FOR_SHARED_COMMITS = _setting(_PLANNER), _setting(_SHARED_COMMIT)


def begin_on_indexes(conn: Connection) -> datetime:
    """Make this transaction follow indexes, whatever the statistics say. Returns the time."""
    if conn.dialect.name == "sqlite":
        return db.now(conn)
    now: datetime = conn.execute(_SET_PLANNER, {"local": True}).scalar_one()
    return now


def begin_shared_commit(conn: Connection) -> None:
    """The same for each transaction of a connection that never goes back to the engine's pool.

    Only behind a pooler, which lends the session to others, does it cost a statement every time.
    """
    if is_pooled(conn):
        conn.execute(_SET_FOR_SHARED_COMMITS, {"local": True})
    elif conn.dialect.name != "sqlite" and not conn.info.get("is_set_up"):
        conn.execute(_SET_FOR_SHARED_COMMITS, {"local": False})
        conn.commit()
        conn.info["is_set_up"] = True


class _Rows(FunctionElement[Any]):
    inherit_cache = True


class _IsNamed(FunctionElement[bool]):
    inherit_cache = True


class _Field(FunctionElement[Any]):
    inherit_cache = True

    def __init__(self, row: Any, position: int, type_: TypeEngine[Any]) -> None:
        super().__init__(row, literal_column(str(position)))
        self.type = type_


@compiles(_Rows)
def _rows(element: _Rows, compiler: SQLCompiler, **options: Any) -> str:
    parameter = compiler.process(element.clauses, **options)
    if compiler.dialect.name == "sqlite":
        return f"json_each({parameter})"
    return f"jsonb_array_elements(CAST({parameter} AS jsonb))"


@compiles(_Field)
def _field(element: _Field, compiler: SQLCompiler, **options: Any) -> str:
    row, position = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"json_extract({row}, '$[{position}]')"
    return f"CAST({row} ->> {position} AS {element.type.compile(compiler.dialect)})"


@compiles(_IsNamed)
def _is_named(element: _IsNamed, compiler: SQLCompiler, **options: Any) -> str:
    column, given = (compiler.process(clause, **options) for clause in element.clauses)
    if compiler.dialect.name == "sqlite":
        return f"{column} IN (SELECT json_extract(value, '$[0]') FROM json_each({given}))"
    return f"{column} = ANY(ARRAY(SELECT jsonb_array_elements(CAST({given} AS jsonb)) ->> 0))"


_GIVEN = bindparam("batch", type_=Text)
_BATCH = _Rows(_GIVEN).table_valued("value", name="batch")


def fields(*types: TypeEngine[Any]) -> list[FunctionElement[Any]]:
    """The columns of the one table whose rows `parameters` supplies."""
    return [_Field(_BATCH.c.value, position, type_) for position, type_ in enumerate(types)]


def names(column: Any) -> ColumnElement[bool]:
    """True where the column is a row's first field. Ask this too of a table that the rows join.

    It always goes by the index. A join alone, if planned while the table was small, reads it all.
    """
    return _IsNamed(column, _GIVEN)


def parameters(rows: Iterable[Sequence[Any]], **others: Any) -> dict[str, Any]:
    return {"batch": to_json([*rows]).decode(), **others}
