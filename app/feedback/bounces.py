"""Whether a bounce shows that the address is bad. Providers call some blocks "hard" too."""

import re
from dataclasses import dataclass

from app.base.vocabulary import Ending, Stage
from app.providers.replies.verdicts import BLAME_NOBODY, classify
from app.providers.replies.wording import gives_a_cause
from app.providers.reports import Hardness, Report

# "smtp; 550 5.1.1 …" is how a delivery report quotes a reply.
_REPLY = re.compile(r"\s*(?:[\w-]+ ?; ?)?(?:(?P<code>[45]\d\d)\b[ -]?)?(?P<words>.*)", re.DOTALL)
_CODE = re.compile(r"\b5(\d\d|\.\d\.\d+)\b")
# The other rules' sentences speak of our own provider, or of a retry that will not come.
_ALSO_FIT_A_BOUNCE = ("mailbox_full", "sender_unproven", "server_blocked")


@dataclass(frozen=True)
class Judgement:
    is_hard: bool
    # The reply rule that understood the diagnostic, if one did.
    rule: str | None = None


def judge(bounce: Report, sender: str = "") -> Judgement:
    """The provider's label stands unless the receiving server's own words give a cause."""
    reply = _REPLY.match(bounce.diagnostic)
    assert reply, "every part of the pattern is optional"
    words = reply["words"]
    verdict = classify(Stage.RCPT, int(reply["code"] or 550), words, sender, bounce.recipient)
    if verdict.slug in BLAME_NOBODY:
        # A cause that no rule knows may well be a filter. With no code, the provider is speaking.
        is_servers = verdict.slug == "refused" and _CODE.search(bounce.diagnostic)
        may_be_filter = is_servers and gives_a_cause(words)
        return Judgement(bounce.hardness is Hardness.HARD and not may_be_filter)
    is_permanent = bounce.hardness in (Hardness.HARD, Hardness.UNEXPLAINED)
    if is_permanent and verdict.ending is Ending.RECIPIENT:
        return Judgement(True, verdict.slug)
    if classify(Stage.RCPT, 550, words, sender, bounce.recipient).slug == "no_such_domain":
        # Providers call a mistyped domain "blocked" or "temporary", as its DNS may only be down.
        return Judgement(False, "no_such_domain")
    fits_a_bounce = verdict.ending is Ending.MESSAGE or verdict.slug in _ALSO_FIT_A_BOUNCE
    return Judgement(False, verdict.slug if fits_a_bounce else None)
