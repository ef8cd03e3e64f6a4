"""Long lists, a page at a time. A cursor is a place in the order, so new rows never shift it."""

import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import ColumnElement, Select, SQLColumnExpression, true, tuple_

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_CURSOR = re.compile(r"(\d{1,17})[-.](\w{1,80})", re.ASCII)

_Column = SQLColumnExpression[Any]
_Query = TypeVar("_Query", bound=Select[*tuple[Any, ...]])
_Row = TypeVar("_Row")


class Cursor(NamedTuple):
    """The last row of a page: its time, and a key that tells rows of equal time apart."""

    at: datetime
    key: str

    def __str__(self) -> str:
        return f"{(self.at - _EPOCH) // _MICROSECOND}-{self.key}"

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        if found := _CURSOR.fullmatch(text):
            return cls(_EPOCH + int(found[1]) * _MICROSECOND, found[2])
        raise ValueError("must be the next_cursor of an earlier page")


def older_than(at: _Column, key: _Column, cursor: Cursor | None) -> ColumnElement[bool]:
    # The first comparison serves an index that holds the time alone.
    return (at <= cursor.at) & (tuple_(at, key) < tuple(cursor)) if cursor else true()


def newest_first(query: _Query, at: _Column, key: _Column, after: Cursor | None) -> _Query:
    return query.where(older_than(at, key, after)).order_by(at.desc(), key.desc())


def cut(
    rows: Sequence[_Row], size: int, place: Callable[[_Row], tuple[Any, str]]
) -> tuple[Sequence[_Row], Cursor | None]:
    """Given up to `size + 1` rows: the page, and the next page's cursor if there is one."""
    return rows[:size], Cursor(*place(rows[size - 1])) if len(rows) > size else None
