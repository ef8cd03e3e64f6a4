"""A request to a provider's API, and the outcome of one that could not be made or was refused."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from app.base.vocabulary import Ending, Stage
from app.providers.interface import Outcome, Stopped
from app.providers.replies.causes import Cause

# MAIL for the rest: they are about our account, and say nothing of the recipient's domain.
_STAGES = {Ending.RECIPIENT: Stage.RCPT, Ending.MESSAGE: Stage.DATA}
_STOP_ALL_MAIL = (Cause.KEY_REFUSED, Cause.ACCOUNT_RESTRICTED)


@dataclass(frozen=True, repr=False)
class Request:
    """A GET, or with a body a POST. The transport adds the base URL and the login."""

    path: str
    body: bytes = b""
    headers: Mapping[str, str] = field(default_factory=dict)


def post_json(path: str, fields: Mapping[str, object], **headers: str) -> Request:
    """Leaves out the fields that are empty."""
    body = json.dumps({name: value for name, value in fields.items() if value}).encode()
    return Request(path, body, {**headers, "Content-Type": "application/json"})


def outcome_of(
    cause: Cause, text: str, *, answered: bool = True, wait: float | None = None
) -> Outcome:
    stage, wait = _STAGES.get(cause.ending, Stage.MAIL), 0 if cause in _STOP_ALL_MAIL else wait
    return Outcome(cause.ending, text, stage, cause.value, answered, blocks_for=wait)


class Unsendable(Stopped):
    """No request can be made. The message says why, to an engineer."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(outcome_of(cause, message, answered=False))
