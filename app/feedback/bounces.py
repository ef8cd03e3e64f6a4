"""Whether a bounce shows that the address is bad. Providers call some blocks "hard" too."""

import re
from dataclasses import dataclass

from app.providers.replies.table import FULL_MAILBOX_RULES
from app.providers.replies.verdicts import classify
from app.providers.reports import Hardness, Report
from app.vocabulary import Ending, Stage

# "smtp; 550 5.1.1 …" is how a delivery report quotes a reply.
_REPLY = re.compile(r"\s*(?:[\w-]+ ?; ?)?(?:(?P<code>[45]\d\d)\b[ -]?)?(?P<words>.*)", re.DOTALL)
_NOT_UNDERSTOOD = "refused"
_ALSO_FIT_A_BOUNCE = (*FULL_MAILBOX_RULES, "sender_unproven", "server_blocked")


@dataclass(frozen=True)
class Judgement:
    is_hard: bool
    # The reply rule that understood the diagnostic, if one did.
    rule: str | None = None


def judge(bounce: Report) -> Judgement:
    """The provider's label stands unless the receiving server's own words give another cause."""
    reply = _REPLY.match(bounce.diagnostic)
    assert reply, "every part of the pattern is optional"
    verdict = classify(Stage.RCPT, int(reply["code"] or 550), reply["words"])
    if verdict.rule == _NOT_UNDERSTOOD:
        return Judgement(bounce.hardness is Hardness.HARD)
    is_hard = verdict.ending is Ending.RECIPIENT and bounce.hardness in (
        Hardness.UNEXPLAINED,
        Hardness.HARD,
    )
    # The other rules' sentences speak of our own provider, or of a retry that will not come.
    fits_a_bounce = (
        is_hard or verdict.ending is Ending.MESSAGE or verdict.rule in _ALSO_FIT_A_BOUNCE
    )
    return Judgement(is_hard, verdict.rule if fits_a_bounce else None)
