"""Resend's fields as ours, and our jobs as its emails. What we lack is refused by name."""

import base64
import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Annotated, Any
from uuid import UUID

from flask import request
from pydantic import BaseModel, BeforeValidator, Field

from app.addresses.normal_form import BadAddress, normalise
from app.api import reading
from app.base.vocabulary import Delivery, ListedAs, Reason, Status
from app.intake.email_request import (
    MOST_ATTACHMENTS,
    MOST_RECIPIENTS,
    MOST_TAGS,
    InvalidEmail,
    ShortText,
    Time,
    field_name,
)
from app.outbox.job_json import iso
from app.outbox.models import Job

_SAME = ("from", "to", "cc", "bcc", "reply_to", "subject", "html", "text", "headers")
_CONTEXT_TAGS = ("kind", "user_id", "trigger")
_FROM_NOW = re.compile(r"in (\d{1,4}|an?) ?(sec|second|min|minute|hour|day|week)s?", re.IGNORECASE)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_BYTE_LIST = re.compile(rb'("(?:content|data)"\s*:\s*)\[([\d,\s]*+)\]')
_SOME_NUMBERS = re.compile(rb"\d.{0,50000}\d*", re.DOTALL)
# A byte takes up to five characters in a list of numbers, against 1.4 in base64.
BYTE_LIST_GROWTH = 3.5
_MOST_BYTE_LISTS = 10_000
_REASONS = {
    Reason.BAD_ADDRESS: "bounced",
    Reason.SUPPRESSED: "suppressed",
    Reason.UNSUBSCRIBED: "suppressed",
    Reason.NOT_ALLOWED: "suppressed",
}


def read_body(largest: int) -> bytes:
    """Python's SDK sends a file as a list of numbers, too large to parse. This makes it base64."""
    body = reading.read_bytes(int(largest * BYTE_LIST_GROWTH))
    lists = [found.span(2) for found in islice(_BYTE_LIST.finditer(body), _MOST_BYTE_LISTS)]
    saved = sum(end - start - body.count(b",", start, end) * 4 // 3 for start, end in lists)
    if len(body) - saved > largest:
        raise reading.too_large(largest)

    def packed(found: re.Match[bytes]) -> bytes:
        pieces = (some[0] for some in _SOME_NUMBERS.finditer(body, *found.span(2)))
        content = bytearray()
        try:
            for piece in pieces:
                content.extend(json.loads(b"[%s]" % piece.rstrip(b", \t\r\n")))
        except ValueError:
            cause = "An attachment's content, as a list, holds numbers from 0 to 255."
            raise InvalidEmail("invalid_field", cause, "attachments") from None
        return b'%s"%s"' % (found[1], base64.b64encode(content))

    return _BYTE_LIST.sub(packed, body, count=_MOST_BYTE_LISTS)


def email_id(job_id: str | None) -> str | None:
    """.NET's SDK raises unless an id is a GUID, after the mail is queued. Ours are as long."""
    is_dotnet = "dotnet/" in request.user_agent.string
    return str(UUID(job_id.removeprefix("job_"))) if job_id and is_dotnet else job_id


def job_id(email_id: str) -> str:
    return f"job_{email_id.replace('-', '')}" if email_id.count("-") == 4 else email_id


def is_from_now(scheduled_at: object) -> re.Match[str] | None:
    return _FROM_NOW.fullmatch(scheduled_at.strip()) if isinstance(scheduled_at, str) else None


def _time_in_words(typed: object) -> object:
    if words := is_from_now(typed):
        count = int(words[1]) if words[1].isdigit() else 1
        return datetime.now(UTC) + timedelta(**{_UNITS[words[2][0].lower()]: count})
    if isinstance(typed, str) and typed[4:5] != "-":
        raise ValueError("must be an ISO 8601 time with a zone, or such as 'in 2 hours'")
    return typed


ScheduledAt = Annotated[Time, BeforeValidator(_time_in_words)]


class _Tag(BaseModel):
    name: ShortText
    value: ShortText


class _Particular(BaseModel):
    """The fields whose form is not ours."""

    tags: list[_Tag] = Field([], max_length=MOST_TAGS)
    attachments: list[dict[str, Any]] = Field([], max_length=MOST_ATTACHMENTS)
    scheduled_at: ScheduledAt | None = None


def our_fields(email: object) -> dict[str, Any]:
    """Raises InvalidEmail. The core checks what is passed on as it came."""
    if not isinstance(email, dict):
        raise InvalidEmail("invalid_request", "An email must be an object with to and subject.")
    given, supported = _filled(email), (*_SAME, *_Particular.model_fields)
    if other := next((field_name([name]) for name in given if name not in supported), None):
        cause = f"Acuse does not support {other}. It takes: {', '.join(supported)}."
        raise InvalidEmail("unknown_field", cause, other)
    if "subject" not in given:
        raise InvalidEmail("missing_field", "subject is required.", "subject")
    _refuse_bad_addresses(given)
    if isinstance(headers := given.get("headers"), dict):
        given["headers"] = {name: _unfolded(value) for name, value in headers.items()}
    own = reading.parse(_Particular, given)
    tags = {tag.name: tag.value for tag in own.tags}
    if len(tags) < len(own.tags):
        raise InvalidEmail("invalid_field", "tags: two have the same name", "tags")
    return (
        {name: given[name] for name in _SAME if name in given}
        | {name: tags[name] for name in _CONTEXT_TAGS if name in tags}
        | {"tags": tags, "send_at": own.scheduled_at}
        | {"attachments": [*map(_attachment, own.attachments)]}
    )


def _filled(fields: dict[str, Any]) -> dict[str, Any]:
    """PHP sends null or [] for a field that is not set."""
    return {name: value for name, value in fields.items() if value not in (None, [])}


def _unfolded(value: object) -> object:
    """Laravel sends a long header as it would write it in a mail."""
    return value.replace("\r\n ", " ") if isinstance(value, str) else value


def _refuse_bad_addresses(email: dict[str, Any]) -> None:
    """The core would send to the others with a warning, which none of these clients shows."""
    for how in ListedAs:
        listed = email.get(how)
        for text in listed[:MOST_RECIPIENTS] if isinstance(listed, list) else [listed]:
            try:
                if isinstance(text, str):
                    normalise(text)
            except BadAddress as error:
                raise InvalidEmail("bad_address", f"{how}: {error}", str(how)) from None


def _attachment(file: dict[str, Any]) -> dict[str, Any]:
    given = _filled(file)
    if "inline_content_id" in given:
        given.setdefault("content_id", given.pop("inline_content_id"))
    if isinstance(content := given.get("content"), dict) and content.get("type") == "Buffer":
        given["content"] = content.get("data")
    # Laravel sends a calendar as it is. Base64 has no colon.
    is_calendar = str(given.get("content_type")).lower().startswith("text/calendar")
    if is_calendar and isinstance(content, str) and ":" in content:
        given["content"] = content.encode(errors="replace")
    return given


def as_email(jobs: Sequence[Job], sender: str) -> dict[str, Any]:
    """One mail's jobs, the first first. No key opens a body, so `html` and `text` are null."""
    first = jobs[0]
    listed = {
        str(how): [job.recipient for job in jobs if (job.listed_as or ListedAs.TO) is how]
        for how in ListedAs
    }
    return listed | {
        "object": "email",
        "id": email_id(first.id),
        "message_id": first.message_id,
        "from": sender,
        "subject": first.subject,
        "html": None,
        "text": None,
        "reply_to": None,
        "created_at": iso(first.created_at),
        "scheduled_at": iso(first.due_at) if first.due_at > first.created_at else None,
        "tags": [{"name": name, "value": value} for name, value in (first.tags or {}).items()],
        "last_event": _last_event(min(jobs, key=lambda job: job.status is Status.CANCELLED)),
    }


def _last_event(job: Job) -> str:
    if job.delivery:
        return "suppressed" if job.delivery is Delivery.WITHHELD else job.delivery
    if job.reason:
        return _REASONS.get(job.reason, "failed" if job.status is Status.FAILED else "canceled")
    if job.status is not Status.PENDING:
        return "sent" if job.status is Status.SENT else "queued"
    if job.attempts:
        return "delivery_delayed"
    return "scheduled" if job.due_at > datetime.now(UTC) else "queued"
