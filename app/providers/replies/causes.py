"""What an HTTP API's refusal means for the job, and how a lost reply was dealt with.

Jobs store these as their rule, so one is never renamed. Those with no sentence here share the
slug, and so the sentence, of a rule for SMTP replies.
"""

from enum import StrEnum, auto

from app.base.languages import N_
from app.base.vocabulary import Ending


class Cause(StrEnum):
    BAD_RECIPIENT = auto()
    INACTIVE_RECIPIENT = auto()
    PROVIDER_SUPPRESSED = auto()
    TOO_LARGE = auto()
    CANNOT_CARRY = auto()
    REFUSED = auto()
    PROVIDER_ERROR = auto()
    RATE_LIMITED = auto()
    PACED = auto()
    KEY_REFUSED = auto()
    ACCOUNT_RESTRICTED = auto()
    SENDER_REFUSED = auto()
    ACCOUNT_ON_TRIAL = auto()
    NOT_THE_API = auto()
    UNCLEAR_REPLY = auto()
    STILL_RUNNING = auto()
    REQUEST_CHANGED = auto()
    NOT_FOUND = auto()
    LOOK_UP_FAILED = auto()
    CANNOT_ASK = auto()
    REPEATED = auto()
    FOUND = auto()
    SENDER_UNCHECKED = auto()
    WAITS_FOR_PRIMARY = auto()


# fmt: off
MEANINGS: dict[Cause, tuple[Ending, str | None]] = {
    Cause.BAD_RECIPIENT: (Ending.RECIPIENT, None),
    Cause.INACTIVE_RECIPIENT: (Ending.RECIPIENT,
        N_("Our mail provider has stopped all mail to this address, as it does after a bounce or"
        " a complaint. Lift that there first.")),
    Cause.PROVIDER_SUPPRESSED: (Ending.MESSAGE, None),
    Cause.TOO_LARGE: (Ending.MESSAGE, None),
    Cause.CANNOT_CARRY: (Ending.MESSAGE,
        N_("Our mail provider's API cannot carry this mail as it was written. Tell a developer.")),
    Cause.REFUSED: (Ending.MESSAGE, None),
    Cause.PROVIDER_ERROR: (Ending.TEMPORARY,
        N_("Our mail provider had a problem of its own.")),
    Cause.RATE_LIMITED: (Ending.THROTTLED, None),
    Cause.PACED: (Ending.THROTTLED, None),
    Cause.KEY_REFUSED: (Ending.PROVIDER,
        N_("We have no key that our mail provider accepts. An engineer needs to check the "
        "settings.")),
    Cause.ACCOUNT_RESTRICTED: (Ending.PROVIDER, None),
    Cause.SENDER_REFUSED: (Ending.PROVIDER, None),
    Cause.WAITS_FOR_PRIMARY: (Ending.INTERRUPTED,
        N_("Our fallback mail provider refused this mail's sender, so only the primary one can "
        "send it.")),
    Cause.ACCOUNT_ON_TRIAL: (Ending.PROVIDER,
        N_("Our account with the mail provider is on trial, and may only write to a few "
        "addresses. Its owner needs to look.")),
    Cause.NOT_THE_API: (Ending.PROVIDER,
        N_("The answer was not one that our mail provider gives for a mail. An engineer needs to"
        " check the settings.")),

    Cause.UNCLEAR_REPLY: (Ending.UNKNOWN,
        N_("We handed the mail over, and the answer did not say whether our mail provider took "
        "it.")),
    Cause.STILL_RUNNING: (Ending.UNKNOWN,
        N_("We repeated the request, and our mail provider was still working on the first one.")),
    Cause.REQUEST_CHANGED: (Ending.UNKNOWN,
        N_("Our mail provider has an earlier request for this mail, whose wording has changed "
        "since. That one was probably delivered.")),
    Cause.NOT_FOUND: (Ending.UNKNOWN,
        N_("We looked for the mail in our mail provider's records and did not find it. Those "
        "records can be late.")),
    Cause.LOOK_UP_FAILED: (Ending.UNKNOWN,
        N_("We tried to look for the mail in our mail provider's records, and could not read "
        "them.")),
    Cause.CANNOT_ASK: (Ending.UNKNOWN,
        N_("An earlier attempt got no answer, and that provider can no longer be asked about it.")),
    Cause.REPEATED: (Ending.ACCEPTED,
        N_("We repeated the request under the same key, so that it could not be sent twice.")),
    Cause.FOUND: (Ending.ACCEPTED,
        N_("We found the mail in our mail provider's records, and did not send it again.")),
    Cause.SENDER_UNCHECKED: (Ending.ACCEPTED,
        N_("With this key, only a mail can show whether the sender is verified.")),
}
# fmt: on

SENTENCES = {cause.value: sentence for cause, (_, sentence) in MEANINGS.items() if sentence}
