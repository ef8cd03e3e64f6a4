"""What a mail's headers say of its context: our own, and those that mailers set anyway."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from email.message import Message as Head
from enum import Enum, auto

from app.base.vocabulary import ListedAs
from app.content.ready_made import CONTEXT
from app.intake.email_request import EmailError, EmailRequest, parse_request
from app.mime.headers import mailboxes_in, text_of
from app.outbox.models import UNKNOWN_LOCALE

_HEADER_OF = {name: header.title() for header, name in CONTEXT.items()}
# In a refusal: a field that starts it, or one that is no ordinary word.
_FIELD = re.compile(rf"^(?:{'|'.join(_HEADER_OF)})(?=:)|\b(?:dedupe_key|send_at|expires_at)\b")
_LANGUAGE_TAG = re.compile(r"([A-Za-z]{2,3})((?:[-_][A-Za-z0-9]{2,8}){0,3})(?![A-Za-z])")

Headers = Callable[[str], str | None]


class Door(Enum):
    OURS = auto()
    # A refusal becomes the app's error page.
    SMTP = auto()
    # A key holds for a day at most, as with Resend.
    RESEND = auto()


@dataclass(frozen=True)
class Origin:
    """Where a request came from."""

    actor: str = "app"
    request_id: str | None = None
    door: Door = Door.OURS
    # A person asking again: a held key is never a conflict, and a waiting retry is hurried.
    by_person: bool = False

    @property
    def source(self) -> str | None:
        return self.actor.removeprefix("api:") if self.actor.startswith("api:") else None


def fields_in(header: Headers) -> dict[str, object]:
    """The request's fields that X-Acuse-* headers give, still to be checked."""
    given = {name: value for key, name in CONTEXT.items() if (value := header(key))}
    if replace := given.get("replace", "").lower():
        return given | {"replace": {"true": True, "false": False}.get(replace, replace)}
    return {**given}


def with_headers(request: EmailRequest, head: Head) -> EmailRequest:
    """A field of the request wins over its header."""
    given = fields_in(lambda name: text_of(head, name))
    if found := request_id_in(head.get):
        given.setdefault("request_id", found)
    if given := {name: value for name, value in given.items() if not getattr(request, name)}:
        checked = parse_request(given)
        return request.model_copy(update={name: getattr(checked, name) for name in given})
    return request


def request_id_in(header: Headers) -> str | None:
    """These headers are not ours, so one that is of no use is passed over."""
    if re.fullmatch(r"[\w.:;=+/@|-]{1,200}", given := header("X-Request-ID") or "", re.ASCII):
        return given
    trace = re.match(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-", header("traceparent") or "")
    return trace[1] if trace else None


def locale_of(request: EmailRequest, head: Head) -> str:
    tag = _LANGUAGE_TAG.match(request.locale or head.get("Content-Language", ""))
    return tag[1].lower() + tag[2].replace("_", "-") if tag else UNKNOWN_LOCALE


def names_in(head: Head) -> dict[str, str]:
    """The name that the mail gives each address, in lower case."""
    return {
        one.address.lower(): one.name
        for how in reversed(ListedAs)
        if how in head
        for one in mailboxes_in(head, how)
    }


def reword_for_headers(error: EmailError) -> None:
    """The sender of raw MIME has headers in place of the fields."""
    error.message = _FIELD.sub(lambda field: _HEADER_OF[field[0]], error.message)
    error.message = error.message.replace("set replace", "set X-Acuse-Replace: true")
    error.args = (error.message,)
