"""How a provider's module describes its HTTP API."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from app.base.settings import ProviderSettings
from app.providers.interface import Mail
from app.providers.payloads import Payload
from app.providers.replies.causes import Cause

MEGABYTE = 1024 * 1024


@dataclass(frozen=True)
class Request:
    url: str
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(default=b"", repr=False)
    # Credentials that the settings do not hold, and that a refusal may quote.
    secrets: Sequence[str] = field(default=(), repr=False)
    # Where a refusal of this request means something else than the API's `causes` say.
    causes: Mapping[str, Cause] = field(default_factory=dict)

    @property
    def method(self) -> str:
        return "POST" if self.body else "GET"


@dataclass(frozen=True)
class ApiReply:
    status: int
    headers: Mapping[str, str]
    text: str
    # Empty unless the body is JSON.
    json: Payload


class Unsendable(Exception):
    """No request can be made, or a question was refused. The message says why, to an engineer."""

    def __init__(self, cause: Cause, message: str, *, answered: bool = False) -> None:
        super().__init__(message)
        self.cause, self.answered = cause, answered


class Ask(Protocol):
    def __call__(self, request: Request, *, unless: str = "") -> Payload | None:
        """The JSON of a success; None for a refusal that fits `unless`. Any other raises."""


@dataclass(frozen=True)
class Api:
    base_url: Callable[[ProviderSettings], str]
    largest_mail: int
    request: Callable[[ProviderSettings, Mail], Request]
    # The provider's id for a mail that a 2xx reply accepts. Empty when it does not say so.
    accepted_id: Callable[[ApiReply], str]
    # The words of a refusal. Empty unless it has the provider's own shape.
    complaint: Callable[[ApiReply], str]
    # Patterns for the start of "STATUS COMPLAINT", where the status alone misleads. First wins.
    # They see a mail's addresses as <sender> and <recipient>.
    causes: Mapping[str, Cause]
    # Tries the key. Whether the sender is verified, or None where the key cannot tell.
    verifies: Callable[[ProviderSettings, str, Ask], bool | None]
    # The provider's id for a mail in its records, or "".
    look_up: Callable[[ProviderSettings, Mail, Ask], str] | None = None
    # Then `request` gives the same bytes for the same mail, and SMTP takes the key too.
    takes_idempotency_key: bool = False
    # For one that limits every account, and tells the true limit in `ratelimit-*` headers.
    usual_per_second: int | None = None


def base_url(provider: ProviderSettings, default: str) -> str:
    # Providers' documents often give the base with its version.
    return re.sub(r"(/v3)?/*$", "", provider.api_url or default)


def post_json(url: str, headers: Mapping[str, str], fields: Mapping[str, object]) -> Request:
    """Leaves out the fields that are empty."""
    body = json.dumps({name: value for name, value in fields.items() if value}).encode()
    return Request(url, {**headers, "Content-Type": "application/json"}, body)
