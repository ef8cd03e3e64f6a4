"""Reads a refusal with the table: whose fault it is, and how to say so to support."""

import re

from app.base.languages import N_
from app.base.vocabulary import Ending, Stage
from app.providers.replies.causes import Cause
from app.providers.replies.table import JOINED, RULES, Rule, Severity
from app.providers.replies.wording import names_us, own_words

MAX_REPLY = 2000
# Under these rules a provider's own label for a bounce decides. We have no account with a
# receiving server, so the one that it leaves unnamed is not ours.
BLAME_NOBODY = ("refused", "account_unnamed")
_RULES = {rule.slug: rule for rule in RULES}
_SENTENCES = {rule.slug: rule.sentence for rule in RULES}
_SENTENCES |= {cause.value: cause.sentence for cause in Cause if cause.sentence}
# No reply either: the rule of a job that `acuse db restored` put in review.
RESTORED = "restored"
_SENTENCES[RESTORED] = N_(
    "Our records were restored from a backup. This mail may have been sent after that was made."
)


def classify(
    stage: Stage, code: int | None, text: str, sender: str = "", recipient: str = ""
) -> Rule:
    """The first rule that fits. With no `code` there was no reply, and `text` is the error's."""
    status, words = own_words(text[:MAX_REPLY])
    # smtplib gives -1 for a line that is not SMTP.
    if code is None or code < 0:
        severity = Severity.NO_REPLY
    else:
        severity = Severity.HARD if code // 100 == 5 and status[:1] != "4" else Severity.SOFT

    def fits(rule: Rule) -> bool:
        if stage not in rule.stages or severity not in rule.severities:
            return False
        if rule.unless and rule.unless.search(words):
            return False
        return not (rule.codes or rule.statuses or rule.words) or bool(
            code in rule.codes
            or (rule.statuses and re.fullmatch(rule.statuses, status[2:]))
            or (rule.words and rule.words.search(words))
        )

    rule = next(filter(fits, RULES))
    may_suppress = rule.ending is Ending.RECIPIENT or rule.slug in BLAME_NOBODY
    if may_suppress and sender and names_us(text[:MAX_REPLY], sender, recipient):
        # What it calls unknown may be us.
        names_both = recipient and recipient.lower() in text.lower()
        rule = _RULES["policy" if names_both else "sender_refused"]
    return rule


def explain(rule: str) -> str | None:
    """The sentence for a rule's slug, as stored on a job."""
    return _SENTENCES.get(JOINED.get(rule, rule))
