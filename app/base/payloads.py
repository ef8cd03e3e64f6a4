"""Reads another server's JSON, in which any member may be missing, null or of another type."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from werkzeug.exceptions import BadRequest

_LONGEST_WORD = 1000


@dataclass(frozen=True)
class Payload:
    """Never raises once parsed: what is not there, or not as expected, reads as empty."""

    value: object

    @classmethod
    def of(cls, text: bytes | str) -> "Payload":
        try:
            return cls(json.loads(text))
        except (ValueError, RecursionError):
            return cls(None)

    @classmethod
    def parse(cls, body: bytes, shape: type = dict) -> "Payload":
        """For the body of a request to us, which is refused unless it has that shape."""
        if not isinstance((payload := cls.of(body)).value, shape):
            wanted = "array" if shape is list else "object"
            raise BadRequest(f"The body is not a JSON {wanted}, or is nested too deeply.")
        return payload

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, name: str) -> "Payload":
        return Payload(self.value.get(name) if isinstance(self.value, dict) else None)

    def __iter__(self) -> Iterator["Payload"]:
        return map(Payload, self.value if isinstance(self.value, list) else ())

    @property
    def text(self) -> str:
        return str(self.value) if type(self.value) in (str, int, float) else ""

    @property
    def word(self) -> str:
        """A name, address or id: safe to hash, and to look for in the database."""
        text = self.text.strip()
        return text if len(text) <= _LONGEST_WORD and text.isprintable() else ""

    @property
    def time(self) -> datetime | None:
        """From ISO 8601 or Unix seconds."""
        try:
            if ":" not in self.word:
                return datetime.fromtimestamp(float(self.word), UTC)
            moment = datetime.fromisoformat(self.word)
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        except (ValueError, OverflowError, OSError):
            return None
