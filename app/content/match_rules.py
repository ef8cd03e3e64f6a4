"""A kind's `[[match]]` rules, by which it claims ready-made mail that names no kind."""

import unicodedata
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

_Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=255)]
_HeaderName = Annotated[str, Field(pattern=r"^[!-9;-~]+$")]
# The forms that a mail has for `subject`, `from`, `source` and each `header:name`, all `folded`.
Facts = Mapping[str, list[str]]


def folded(text: str) -> str:
    """Case, spacing and the way in which an accent is encoded make no difference."""
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


class MatchRule(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    subject: _Text | None = None
    sender: _Text | None = Field(None, alias="from")
    source: _Text | None = None
    headers: dict[_HeaderName, _Text] = {}
    trigger: _Text | None = Field(None, pattern=r"^[^\x00-\x1f]+$")

    @model_validator(mode="after")
    def _require_a_condition(self) -> Self:
        if not self.patterns:
            raise ValueError("give at least one of subject, from, source and headers")
        return self

    @cached_property
    def patterns(self) -> dict[str, list[str]]:
        """For each fact that it asks about, the pieces of text between the stars."""
        given = {"subject": self.subject, "from": self.sender, "source": self.source}
        given |= {f"header:{name.lower()}": value for name, value in self.headers.items()}
        return {fact: folded(pattern).split("*") for fact, pattern in given.items() if pattern}

    @property
    def precision(self) -> int:
        return sum(len(piece) for pieces in self.patterns.values() for piece in pieces)

    def holds(self, facts: Facts) -> bool:
        return all(
            any(_fits(text, pieces) for text in facts.get(fact, ()))
            for fact, pieces in self.patterns.items()
        )


def _fits(text: str, pieces: list[str]) -> bool:
    """One pass over the text. A regular expression could be made to backtrack for minutes."""
    if len(pieces) == 1:
        return text == pieces[0]
    first, *middle, last = pieces
    at = len(first)
    for piece in middle:
        if (at := text.find(piece, at)) < 0:
            return False
        at += len(piece)
    return text.startswith(first) and text.endswith(last, at)
