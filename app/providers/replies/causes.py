"""What an HTTP API's refusal means for the job, and how a lost reply was dealt with.

Jobs store these as their rule, so one is never renamed. Those with no sentence here share the
slug, and so the sentence, of a rule for SMTP replies.
"""

from enum import StrEnum
from typing import Self

from app.base.languages import N_
from app.base.vocabulary import Ending


class Cause(StrEnum):
    ending: Ending
    sentence: str

    def __new__(cls, slug: str, ending: Ending = Ending.UNKNOWN, sentence: str = "") -> Self:
        cause = str.__new__(cls, slug)
        cause._value_, cause.ending, cause.sentence = slug, ending, sentence
        return cause

    # fmt: off
    BAD_RECIPIENT = "bad_recipient", Ending.RECIPIENT
    INACTIVE_RECIPIENT = "inactive_recipient", Ending.RECIPIENT, N_(
        "Our mail provider has stopped all mail to this address, as it does after a bounce or"
        " a complaint. Lift that there first.")
    PROVIDER_SUPPRESSED = "provider_suppressed", Ending.MESSAGE
    TOO_LARGE = "too_large", Ending.MESSAGE
    CANNOT_CARRY = "cannot_carry", Ending.MESSAGE, N_(
        "Our mail provider's API cannot carry this mail as it was written. Tell a developer.")
    REFUSED = "refused", Ending.MESSAGE
    PROVIDER_ERROR = "provider_error", Ending.TEMPORARY, N_(
        "Our mail provider had a problem of its own.")
    RATE_LIMITED = "rate_limited", Ending.THROTTLED
    PACED = "paced", Ending.THROTTLED
    KEY_REFUSED = "key_refused", Ending.PROVIDER, N_(
        "We have no key that our mail provider accepts. An engineer needs to check the "
        "settings.")
    ACCOUNT_RESTRICTED = "account_restricted", Ending.PROVIDER
    SENDER_REFUSED = "sender_refused", Ending.PROVIDER
    WAITS_FOR_PRIMARY = "waits_for_primary", Ending.INTERRUPTED, N_(
        "Our fallback mail provider refused this mail's sender, so only the primary one can "
        "send it.")
    ACCOUNT_ON_TRIAL = "account_on_trial", Ending.PROVIDER, N_(
        "Our account with the mail provider is on trial, and may only write to a few "
        "addresses. Its owner needs to look.")
    NOT_THE_API = "not_the_api", Ending.PROVIDER, N_(
        "The answer was not one that our mail provider gives for a mail. An engineer needs to"
        " check the settings.")

    UNCLEAR_REPLY = "unclear_reply", Ending.UNKNOWN, N_(
        "We handed the mail over, and the answer did not say whether our mail provider took "
        "it.")
    STILL_RUNNING = "still_running", Ending.UNKNOWN, N_(
        "We repeated the request, and our mail provider was still working on the first one.")
    REQUEST_CHANGED = "request_changed", Ending.UNKNOWN, N_(
        "Our mail provider has an earlier request for this mail, whose wording has changed "
        "since. That one was probably delivered.")
    NOT_FOUND = "not_found", Ending.UNKNOWN, N_(
        "We looked for the mail in our mail provider's records and did not find it. Those "
        "records can be late.")
    LOOK_UP_FAILED = "look_up_failed", Ending.UNKNOWN, N_(
        "We tried to look for the mail in our mail provider's records, and could not read "
        "them.")
    CANNOT_ASK = "cannot_ask", Ending.UNKNOWN, N_(
        "An earlier attempt got no answer, and that provider can no longer be asked about it.")
    REPEATED = "repeated", Ending.ACCEPTED, N_(
        "We repeated the request under the same key, so that it could not be sent twice.")
    FOUND = "found", Ending.ACCEPTED, N_(
        "We found the mail in our mail provider's records, and did not send it again.")
    SENDER_UNCHECKED = "sender_unchecked", Ending.ACCEPTED, N_(
        "With this key, only a mail can show whether the sender is verified.")
    # fmt: on
