"""All that the deliver job knows of a provider: a mail goes in, and an outcome comes out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from typing import Protocol

from app.base.vocabulary import CONNECTING, Ending, Stage
from app.providers.replies.causes import Cause
from app.providers.replies.scrubbing import scrub


@dataclass(frozen=True)
class Mail:
    """One message for one recipient. `mime` lacks only the provider's own headers."""

    job_id: str
    # The envelope: two bare addresses.
    sender: str
    recipient: str
    message_id: str
    mime: bytes
    # The same for every repeat of one request. Empty where the provider has no remedy.
    request_key: str = ""
    # It may hold a secret link, which must not pass through a provider's click tracking.
    is_private: bool = False
    # Its reader needs it to get into an account, whatever they have unsubscribed from.
    is_account_mail: bool = False
    is_bulk: bool = False
    # Over SMTP, the envelope has this in place of `sender`.
    return_path: str | None = None


class Remedy(StrEnum):
    """What can be done after a lost reply."""

    # Send the very same request again, under its idempotency key.
    REPEAT = auto()
    # Search the provider's records, where a hit is proof and a miss is not.
    LOOK_UP = auto()


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    # The provider's reply, or our own error.
    reply: str | None = None
    stage: Stage | None = None
    # The rule of `replies.table` that understood a refusal, or one of `replies.causes`.
    rule: str | None = None
    # False when the connection dropped or went silent, or was never used.
    answered: bool = False
    provider_message_id: str | None = None
    # Set when no other mail would get through either: the least wait, in seconds.
    blocks_for: float | None = None

    @property
    def blocks_provider(self) -> bool:
        is_throttled = self.ending is Ending.THROTTLED and self.rule != Cause.PACED
        return is_throttled or self.stage in CONNECTING or self.blocks_for is not None

    @property
    def is_provider_fault(self) -> bool:
        is_silence = not self.answered and self.ending in (Ending.TEMPORARY, Ending.UNKNOWN)
        is_its_own = self.ending is Ending.PROVIDER or self.rule == Cause.PROVIDER_ERROR
        return self.blocks_provider or is_its_own or is_silence

    @property
    def may_be_one_domains(self) -> bool:
        """A throttle or a timeout once the server knows the recipient, whose domain it may ask."""
        knows_recipient = self.stage in (Stage.RCPT, Stage.DATA) or self.ending is Ending.UNKNOWN
        timed_out = not self.answered and "timed out" in (self.reply or "")
        return knows_recipient and (timed_out or self.ending is Ending.THROTTLED)

    def without(self, secrets: Iterable[str]) -> "Outcome":
        """Fit to store: a reply can quote the mail's link, or the provider's password."""
        reply = self.reply and scrub(self.reply, secrets)
        was_hidden = (self.provider_message_id or "") not in (reply or "")
        given_id = None if was_hidden else self.provider_message_id
        return replace(self, reply=reply, provider_message_id=given_id)


# Commits the "handing over" mark. False: the mail must not leave.
HandOver = Callable[[], bool]

NOT_HANDED_OVER = Outcome(Ending.INTERRUPTED, "The worker could not record the handing over.")
ABORTED = Outcome(Ending.INTERRUPTED, "The worker was shut down before handing it over.")


class Stopped(Exception):
    """Inside a transport: it can go no further, and this is the outcome."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def no_reply(cause: str) -> Outcome:
    return Outcome(Ending.UNKNOWN, f"No reply came after the mail was handed over: {cause}")


class Transport(Protocol):
    """One thread's way to one provider. It keeps its connection, and never retries a mail."""

    def send(self, mail: Mail, hand_over: HandOver) -> Outcome:
        """Calls `hand_over` just before the step after which the provider may have the mail."""

    def look_up(self, mail: Mail) -> Outcome:
        """Accepted if the provider's records hold the mail, and otherwise unknown."""

    def probe(self, sender: str | None = None) -> Outcome:
        """Connect and log in afresh, and ask whether `sender` may send. No mail leaves."""

    def close(self) -> None:
        """Between mails. The next `send` connects again."""

    def abort(self) -> None:
        """From another thread, at a shutdown: make a blocked `send` return now."""
