"""What a reply rule is made of."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto

from app.vocabulary import Ending, Stage


class Severity(Enum):
    NO_REPLY = auto()
    SOFT = auto()
    HARD = auto()


@dataclass(frozen=True)
class Reply:
    stage: Stage
    code: int | None
    status: str
    wording: str

    @property
    def severity(self) -> Severity:
        """Hard only when neither the code nor the enhanced code says that it may pass."""
        # smtplib gives -1 for a line that is not SMTP.
        if self.code is None or self.code < 0:
            return Severity.NO_REPLY
        hard = self.code // 100 == 5 and not self.status.startswith("4")
        return Severity.HARD if hard else Severity.SOFT


@dataclass(frozen=True)
class Rule:
    """Fits a reply at one of `stages`, of one of `severities`, that shows any of its signs.

    The signs are `codes`, `statuses` (a pattern for the enhanced code without its first digit)
    and `words`. A rule with no signs needs none. `only_if` holds words that it
    needs as well, and `unless` words that rule it out.
    """

    slug: str
    ending: Ending
    sentence: str
    stages: Collection[Stage] = tuple(Stage)
    severities: Collection[Severity] = (Severity.SOFT, Severity.HARD)
    codes: Collection[int] = ()
    statuses: str = ""
    words: re.Pattern[str] | None = None
    only_if: re.Pattern[str] | None = None
    unless: re.Pattern[str] | None = None

    def fits(self, reply: Reply) -> bool:
        if reply.stage not in self.stages or reply.severity not in self.severities:
            return False
        if self.only_if and not self.only_if.search(reply.wording):
            return False
        if self.unless and self.unless.search(reply.wording):
            return False
        if not (self.codes or self.statuses or self.words):
            return True
        return bool(
            reply.code in self.codes
            or (self.statuses and re.fullmatch(self.statuses, reply.status[2:]))
            or (self.words and self.words.search(reply.wording))
        )
