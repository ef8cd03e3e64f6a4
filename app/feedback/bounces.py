"""Whether a bounce shows that the address is bad. Providers call some blocks "hard" too."""

import re
from dataclasses import dataclass

from app.base.vocabulary import Ending, Stage
from app.providers.replies.verdicts import classify
from app.providers.reports import Hardness, Report

# "smtp; 550 5.1.1 …" is how a delivery report quotes a reply.
_REPLY = re.compile(r"\s*(?:[\w-]+ ?; ?)?(?:(?P<code>[45]\d\d)\b[ -]?)?(?P<words>.*)", re.DOTALL)
# We have no account with the receiving server, so the one that it leaves unnamed is not ours.
_BLAME_NOTHING_ELSE = ("refused", "account_unnamed")
# The other rules' sentences speak of our own provider, or of a retry that will not come.
_ALSO_FIT_A_BOUNCE = ("mailbox_full", "sender_unproven", "server_blocked")


@dataclass(frozen=True)
class Judgement:
    is_hard: bool
    # The reply rule that understood the diagnostic, if one did.
    rule: str | None = None


def judge(bounce: Report, sender: str | None = None) -> Judgement:
    """The provider's label stands unless the receiving server's own words give another cause."""
    reply = _REPLY.match(bounce.diagnostic)
    assert reply, "every part of the pattern is optional"
    words = reply["words"]
    verdict = classify(Stage.RCPT, int(reply["code"] or 550), words)
    if verdict.rule in _BLAME_NOTHING_ELSE:
        return Judgement(bounce.hardness is Hardness.HARD)
    if verdict.rule == "bad_recipient" and sender and _quotes_only(words, sender):
        return Judgement(is_hard=False)
    is_permanent = bounce.hardness in (Hardness.HARD, Hardness.UNEXPLAINED)
    if is_permanent and verdict.ending is Ending.RECIPIENT:
        return Judgement(True, verdict.rule)
    if classify(Stage.RCPT, 550, words).rule == "no_such_domain":
        # Providers call a mistyped domain "blocked" or "temporary", as its DNS may only be down.
        return Judgement(False, "no_such_domain")
    fits_a_bounce = verdict.ending is Ending.MESSAGE or verdict.rule in _ALSO_FIT_A_BOUNCE
    return Judgement(False, verdict.rule if fits_a_bounce else None)


def _quotes_only(words: str, address: str) -> bool:
    return words.count("@") == words.lower().count(address.lower()) > 0
