"""One request to an endpoint, as it is kept. A reply's body is not: it could quote the payload."""

from datetime import UTC, datetime
from typing import NotRequired, TypedDict

from app.base.languages import N_
from app.outbox.job_json import iso

PROBLEMS = {
    "not_connected": N_("No connection could be made: %(cause)s."),
    "not_public": N_("Its address is not public, and WEBHOOKS_ALLOW_PRIVATE is not set."),
    "no_reply": N_("It hung up, or did not answer in time."),
    "unreadable": N_("It was added under another SECRET_KEY. Put that in SECRET_KEY_FALLBACKS."),
}
_ANSWERED = N_("It answered %(status)s.")
_REDIRECTED = N_("It answered %(status)s, and redirects are not followed.")


class Attempt(TypedDict):
    at: str
    ms: int
    # One of these two.
    status: NotRequired[int]
    problem: NotRequired[str]
    cause: NotRequired[str]


def starting_now() -> Attempt:
    return {"at": iso(datetime.now(UTC)), "ms": 0}


def succeeded(attempt: Attempt) -> bool:
    return attempt.get("status", 0) // 100 == 2


def sentence_for(attempt: Attempt) -> str:
    """As a catalogue knows it. The attempt fills it in: `sentence % attempt`."""
    if "status" in attempt:
        return _REDIRECTED if attempt["status"] // 100 == 3 else _ANSWERED
    return PROBLEMS[attempt["problem"]]
