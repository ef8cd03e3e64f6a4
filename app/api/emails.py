"""/api/v1/emails: queue mail, and read, cancel or requeue one job."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from flask import request, url_for
from flask.typing import ResponseReturnValue
from pydantic import AfterValidator, BaseModel, Field, SkipValidation

from app.api import batches, reading
from app.api.errors import ApiError, Error
from app.api.keys import KeyScope
from app.api.reading import KEY_HEADER
from app.api.routing import actor, route
from app.base.vocabulary import EventType, Reason, Status
from app.dispatch import actions
from app.dispatch.enqueue import submit
from app.intake.context import fields_in
from app.intake.email_request import LONGEST_LABEL, EmailRequest, InvalidEmail
from app.outbox import refusals
from app.outbox.job_json import JobView, events_as_json, find_job
from app.runtime.database import database

RAW_MIME = "message/rfc822"
_SENDING = {
    "parameters": [
        {"name": KEY_HEADER, "in": "header", "description": "Another way to give `dedupe_key`."}
        | {"schema": {"type": "string", "maxLength": LONGEST_LABEL}},
        {"name": "to", "in": "query", "description": "For raw MIME: overrides its recipients."}
        | {"schema": {"type": "array", "items": {"type": "string"}}},
    ],
    "content": {RAW_MIME: {}},
}


class Job(JobView):
    """One email, and what has become of it. `duplicate` is present when it held the key."""


@dataclass
class Event:
    at: datetime
    type: EventType
    actor: str
    attempt: int | None
    provider: str | None
    reply: str | None
    duration_ms: int | None
    detail: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class JobWithEvents(JobView):
    events: list[Event]


class Envelope(BaseModel, extra="forbid"):
    to: list[Annotated[str, AfterValidator(reading.with_plus)]] = []


class Batch(BaseModel, extra="forbid"):
    # Each is checked by itself, so that a bad one does not stop the others.
    emails: list[SkipValidation[EmailRequest]] = Field(
        json_schema_extra={"maxItems": batches.MOST_IN_BATCH}
    )


@dataclass
class BatchResults:
    results: list[Job | Error]


@route("POST /emails", KeyScope.SUBMIT, Job, takes=EmailRequest, openapi=_SENDING)
def send_email() -> ResponseReturnValue:
    """Queue one email: a kind and its variables, a whole mail, or raw MIME

    200: A repeat: the job that holds the key, with `duplicate`.
    202: The new job. It is `cancelled` if the address is suppressed.
    409: The key is held for other content.
    """
    is_raw = request.mimetype == RAW_MIME
    fields = _read_mime() if is_raw else reading.read_json(reading.largest_mail_body())
    job = submit(_with_header_key(fields), actor=actor())
    location = url_for(".get_email", id=job.id)
    return job.as_json(), 200 if job.duplicate else 202, {"Location": location}


def _read_mime() -> dict[str, object]:
    """The core reads the context in the message's headers. The request's own come first."""
    fields = fields_in(reading.header)
    fields["to"] = reading.read_query(Envelope).to
    try:
        return fields | {"mime": reading.read_bytes(reading.largest_mail_body())}
    except ApiError as error:
        batches.refuse_all([fields], InvalidEmail(error.code, error.message))


def _with_header_key(fields: object) -> object:
    key = reading.header(KEY_HEADER)
    if key is None or not isinstance(fields, dict):
        return fields
    if str(fields.get("dedupe_key") or "").strip() not in ("", key):
        message = f"{KEY_HEADER} and dedupe_key differ. They are the same thing: give only one."
        batches.refuse_all([fields], InvalidEmail("keys_disagree", message, "dedupe_key"))
    return fields | {"dedupe_key": key}


@route("POST /emails/batch", KeyScope.SUBMIT, BatchResults, takes=Batch)
def send_batch() -> ResponseReturnValue:
    """Queue up to 1,000 emails

    200: A job or an error for each email, in order.
    422: The body is not a batch. A bad email in it is not this error.
    """
    emails = reading.parse(Batch, reading.read_json(batches.largest_batch())).emails
    if reading.header(KEY_HEADER):
        message = f"A batch takes no {KEY_HEADER}. Give each email its own dedupe_key."
        batches.refuse_all(emails, InvalidEmail("invalid_field", message, KEY_HEADER))
    batches.check_batch_size(emails)
    return {"results": [one.as_json() for one in batches.queue_batch(emails, actor=actor())]}


@route("GET /emails/<job_id:id>", KeyScope.SEND, JobWithEvents)
def get_email(id: str) -> ResponseReturnValue:
    """Get a job and its events

    200: The job.
    404: There is no such job.
    """
    conn = database.session.connection()
    job = find_job(conn, id)
    if job is None:
        raise refusals.not_found(id)
    return JobView.of(job).as_json() | {"events": events_as_json(conn, id)}


@route("POST /emails/<job_id:id>/cancel", KeyScope.SEND, Job)
def cancel_email(id: str) -> ResponseReturnValue:
    """Cancel a job that has not been sent

    200: The job, cancelled.
    202: It is being handed over, and is cancelled only if that fails.
    404: There is no such job.
    409: It has already been sent or cancelled.
    """
    job = actions.cancel(id, Reason.BY_API, actor=actor())
    return job.as_json(), 200 if job.status is Status.CANCELLED else 202


@route("POST /emails/<job_id:id>/requeue", KeyScope.SEND, Job)
def requeue_email(id: str) -> ResponseReturnValue:
    """Try a failed job again

    200: The job, pending again.
    404: There is no such job.
    409: It has not failed, or can no longer be sent; `code` says why.
    """
    return actions.requeue(id, actor=actor()).as_json()
