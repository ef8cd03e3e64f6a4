"""Reads a form's or a query's fields. One that cannot be read is refused by name."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import TypeVar

from flask import abort, request

LONGEST = 1000

_Choice = TypeVar("_Choice", bound=StrEnum)


def text(name: str) -> str:
    return _usable(name, request.values.get(name, ""))


def texts(name: str, most: int) -> tuple[str, ...]:
    values = request.values.getlist(name)
    if len(values) > most:
        abort(400, f"At most {most} values of “{name}” are taken at once.")
    return tuple(_usable(name, value) for value in values)


def choice(name: str, choices: type[_Choice]) -> _Choice | None:
    try:
        return choices(value) if (value := text(name).lower()) else None
    except ValueError:
        abort(400, f"“{name}” must be one of: {', '.join(choices)}.")


def number(name: str) -> int | None:
    value = text(name)
    if value and not (value.isascii() and value.isdigit() and len(value) < 19):
        abort(400, f"“{name}” must be a whole number.")
    return int(value) if value else None


def cursor(name: str = "after") -> tuple[datetime, str] | None:
    """Where the previous page ended, as `cursor_at` wrote it."""
    if not (value := text(name)):
        return None
    moment, _, key = value.partition("~")
    try:
        return datetime.strptime(moment, "%Y%m%dT%H%M%S.%f%z").astimezone(UTC), key
    except (ValueError, OverflowError):
        abort(400, "This link to a further page is damaged. Start from the first page.")


def cursor_at(moment: datetime, key: str) -> str:
    return f"{moment:%Y%m%dT%H%M%S.%f}Z~{key}"


def _usable(name: str, value: str) -> str:
    if len(value) > LONGEST:
        abort(400, f"“{name}” is longer than {LONGEST:,} characters.")
    # PostgreSQL can neither store nor compare a NUL.
    return value.replace("\0", "").strip()
