"""All that the deliver job knows of a provider: a mail goes in, and an outcome comes out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Protocol

from app.providers.replies.scrubbing import scrub
from app.vocabulary import CONNECTING, Ending, Stage


@dataclass(frozen=True)
class Mail:
    """One message for one recipient. `mime` lacks only the provider's own headers."""

    job_id: str
    # The envelope: two bare addresses.
    sender: str
    recipient: str
    message_id: str
    mime: bytes


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    # The provider's reply, or our own error.
    reply: str | None = None
    stage: Stage | None = None
    # The rule of `replies.table` that understood a refusal.
    rule: str | None = None
    # False when the connection dropped or went silent, or was never used.
    answered: bool = False
    provider_message_id: str | None = None

    @property
    def blocks_provider(self) -> bool:
        return self.ending is Ending.THROTTLED or self.stage in CONNECTING

    @property
    def is_provider_fault(self) -> bool:
        is_silence = not self.answered and self.ending in (Ending.TEMPORARY, Ending.UNKNOWN)
        return self.blocks_provider or self.ending is Ending.PROVIDER or is_silence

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


def no_reply(cause: str) -> Outcome:
    return Outcome(Ending.UNKNOWN, f"No reply came after the mail was handed over: {cause}")


class Transport(Protocol):
    """One thread's way to one provider. It keeps its connection, and never retries a mail."""

    def send(self, mail: Mail, hand_over: HandOver) -> Outcome:
        """Calls `hand_over` just before the step after which the provider may have the mail."""

    def probe(self, sender: str | None = None) -> Outcome:
        """Connect and log in afresh, and ask whether `sender` may send. No mail leaves."""

    def close(self) -> None:
        """Between mails. The next `send` connects again."""

    def abort(self) -> None:
        """From another thread, at a shutdown: make a blocked `send` return now."""
