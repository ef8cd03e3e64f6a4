"""JSON that keeps each number as it was written, so that the amount 19.90 is not mailed as 19.9."""

import json
from typing import Any


class _Written(float):
    """Computes as a float, and prints as its text."""

    __slots__ = ("text",)
    text: str

    def __repr__(self) -> str:
        return self.text


_COMPACT: dict[str, Any] = {"ensure_ascii": False, "separators": (",", ":"), "default": dict}
_write_compact = json.JSONEncoder(**_COMPACT).encode


def loads(data: str | bytes) -> Any:
    return _read(data if isinstance(data, str) else data.decode())


def dumps(value: Any, **options: Any) -> str:
    """`json.dumps` writes any float in its shortest form, and has no hook to say otherwise."""
    if not _holds_written(value):
        return json.dumps(value, **options)
    if isinstance(value, _Written):
        return value.text
    if isinstance(value, dict):
        pairs = (f"{dumps(key, **options)}:{dumps(each, **options)}" for key, each in value.items())
        return "{" + ",".join(pairs) + "}"
    return "[" + ",".join(dumps(each, **options) for each in value) + "]"


def compact(value: Any) -> str:
    """As a job stores it."""
    return dumps(value, **_COMPACT) if _holds_written(value) else _write_compact(value)


def _number(text: str) -> float:
    if repr(plain := float(text)) == text:
        return plain
    number = _Written(text)
    number.text = text
    return number


def _holds_written(value: object) -> bool:
    if isinstance(value, (dict, list, tuple)):
        return any(map(_holds_written, value.values() if isinstance(value, dict) else value))
    return isinstance(value, _Written)


_read = json.JSONDecoder(parse_float=_number).decode
