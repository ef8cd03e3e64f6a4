"""The one vocabulary that every provider's events are translated into."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from app.base.payloads import Payload
from app.base.vocabulary import EventType


class Hardness(Enum):
    """What the provider's label for a bounce says about the address."""

    # Perhaps no bounce at all, so it does not undo a delivery.
    DOUBTFUL = auto()
    SOFT = auto()
    # Permanent, for a cause that the label does not give.
    UNEXPLAINED = auto()
    HARD = auto()


@dataclass(frozen=True)
class Report:
    """One thing that happened to one recipient's mail. Its text is not yet fit to store."""

    type: EventType
    recipient: str
    # The same each time the provider repeats this event.
    identity: tuple[str, ...]
    happened_at: datetime | None
    job_id: str = ""
    provider_message_id: str = ""
    message_id: str = ""
    # The provider's own name for what happened, such as "Permanent/General".
    label: str = ""
    # What the receiving server said.
    diagnostic: str = ""
    hardness: Hardness = Hardness.SOFT


@dataclass(frozen=True)
class SubscriptionRequest:
    topic: str
    url: str


@dataclass(frozen=True)
class Posted:
    """What one authenticated request held."""

    reports: tuple[Report, ...] = ()
    subscription: SubscriptionRequest | None = None
    # A signature that does not cover the body, and so must vouch for one body only.
    loose_signature: str | None = None


def diagnostic(code: Payload, words: str) -> str:
    """A server's words with their status code, which providers give apart, or twice."""
    return words if code.word in words else f"{code.word} {words}".strip()


def label(*parts: Payload) -> str:
    return "/".join(part.word for part in parts if part.word)
