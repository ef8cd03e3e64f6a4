"""Reads a provider's JSON, in which any member may be missing, null or of another type."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime

from werkzeug.exceptions import BadRequest

_LONGEST_WORD = 1000


@dataclass(frozen=True)
class Payload:
    """Never raises once parsed: what is not there, or not as expected, reads as empty."""

    value: object

    @classmethod
    def parse(cls, body: bytes | str, shape: type = dict) -> "Payload":
        try:
            value = json.loads(body)
        except (ValueError, RecursionError):
            raise BadRequest("The body is not JSON, or is nested too deeply.") from None
        if not isinstance(value, shape):
            raise BadRequest(f"The body must be a JSON {'array' if shape is list else 'object'}.")
        return cls(value)

    def __getitem__(self, name: str) -> "Payload":
        return Payload(self.value.get(name) if isinstance(self.value, dict) else None)

    @property
    def items(self) -> list["Payload"]:
        return [*map(Payload, self.value)] if isinstance(self.value, list) else []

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


def diagnostic(code: Payload, words: str) -> str:
    """A server's words with their status code, which providers give apart, or twice."""
    return words if code.word in words else f"{code.word} {words}".strip()
