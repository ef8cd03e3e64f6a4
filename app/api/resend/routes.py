"""Resend's routes. One of its emails is one request here: a job for each recipient."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from flask import request
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field
from sqlalchemy import Connection, Select, select, tuple_

from app.api import batches, reading
from app.api.errors import ApiError
from app.api.keys import KeyScope
from app.api.resend import translation
from app.api.resend.translation import email_id
from app.api.routing import actor, serve
from app.base import db
from app.base.paging import Cursor, newest_first
from app.base.vocabulary import Reason, Status
from app.dispatch import actions, refused
from app.dispatch.enqueue import submit_all
from app.intake.context import Door
from app.intake.email_request import EmailError, InvalidEmail, KeyConflict, ShortText
from app.outbox import dedupe, refusals
from app.outbox.job_json import JobView, find_job
from app.outbox.models import Job, Message
from app.runtime.database import database
from app.runtime.installation import runtime

# Resend's keys are longer than ours, and a batch adds each mail's place.
_LONGEST_KEY_KEPT = 230
# Without the variables, which can be large.
_COLUMNS = [getattr(Job, name) for name in Job.__annotations__ if name != "variables"]
_JOBS: Select[Job] = select(Job).with_only_columns(*_COLUMNS)


class _Page(BaseModel, extra="forbid"):
    limit: int = Field(20, ge=1, le=100)
    after: ShortText | None = None
    before: ShortText | None = None


class _Update(BaseModel, extra="forbid"):
    scheduled_at: translation.ScheduledAt
    # Python's SDK repeats it from the path.
    id: str | None = None


def _paths(rest: str = "") -> list[str]:
    """From the base URL /resend, Ruby's SDK builds the second, and Go's and .NET's the third."""
    return [f"/resend/emails{rest}", f"/resendemails{rest}", f"/emails{rest}"]


@serve("POST", _paths(), KeyScope.SUBMIT)
def resend_send() -> ResponseReturnValue:
    email = reading.read_json(reading.largest_mail_body(), translation.read_body)
    (result,) = _submit([email], [_key()])
    if isinstance(result, EmailError):
        raise result
    return {"id": email_id(result.group_id)}


@serve("POST", _paths("/batch"), KeyScope.SUBMIT)
def resend_batch() -> ResponseReturnValue:
    validation = request.headers.get("X-Batch-Validation", "strict").lower()
    if validation not in ("strict", "permissive"):
        raise ApiError(422, "invalid_field", "x-batch-validation is strict or permissive.")
    emails, key = reading.read_json(batches.largest_batch(), translation.read_body), _key()
    if not isinstance(emails, list):
        raise ApiError(422, "invalid_request", "A batch must be an array of emails.")
    batches.check_batch_size(emails)
    results = _submit(emails, [key and f"{key}/{place}" for place in range(len(emails))])

    jobs = [job for job in results if isinstance(job, JobView)]
    errors = {place: one for place, one in enumerate(results) if isinstance(one, EmailError)}
    for place, error in errors.items():
        if validation == "strict" or isinstance(error, KeyConflict):
            # Those at fault are recorded already.
            others = [email for n, email in enumerate(emails) if n not in errors]
            cause = f"The batch was refused for its email {place}: {error.message}"
            batches.refuse_all(others, InvalidEmail(error.code, cause))
    if key and validation == "strict" and len({job.duplicate for job in jobs}) > 1:
        cause = "This Idempotency-Key is held by another batch."
        batches.refuse_all(emails, InvalidEmail("key_conflict", cause))
    reply: dict[str, Any] = {"data": [{"id": email_id(job.group_id)} for job in jobs]}
    if validation == "permissive":
        reply["errors"] = [{"index": n, "message": error.message} for n, error in errors.items()]
    return reply


def _key() -> str | None:
    key = reading.header(reading.KEY_HEADER)
    return dedupe.key_hash(key) if key and len(key) > _LONGEST_KEY_KEPT else key


def _submit(emails: Sequence[Any], keys: Sequence[str | None]) -> list[JobView | EmailError]:
    """In one transaction, which a view that raises undoes."""
    results: dict[int, JobView | EmailError] = {}
    translated, until = {}, batches.time_limit()
    for place, (email, key) in enumerate(zip(emails, keys, strict=True)):
        try:
            translated[place] = fields = translation.our_fields(email) | {"dedupe_key": key}
        except InvalidEmail as error:
            refused.record_after_transaction(email, error)
            results[place] = error
            continue
        # "in 1 hour" is a later time when the request is repeated, but the same request.
        if key and translation.is_from_now(email.get("scheduled_at")) and (job := _holder(key)):
            fields["send_at"] = job.due_at
    queued = submit_all([*translated.values()], actor=actor(), door=Door.RESEND, until=until)
    results |= zip(translated, queued, strict=True)
    return [results[place] for place in range(len(emails))]


def _holder(key: str) -> Job | None:
    conn = database.session.connection()
    job = find_job(conn, dedupe.latest_job_id(conn, key) or "")
    return job if job and dedupe.holds_key(job, db.now(conn), for_a_day=True) else None


@serve("GET", _paths(), KeyScope.SEND)
def resend_list(query: _Page) -> ResponseReturnValue:
    if query.after and query.before:
        raise ApiError(422, "invalid_field", "Give after or before, not both.")
    conn, cursor = database.session.connection(), None
    if start := query.after or query.before:
        edge = _find(conn, start)
        cursor = Cursor(edge.created_at, edge.id)
    firsts = _JOBS.where(Job.group_id.is_(None) | (Job.group_id == Job.id))
    if cursor and query.before:
        firsts = firsts.where(tuple_(Job.created_at, Job.id) > tuple(cursor))
        firsts = firsts.order_by(Job.created_at, Job.id)
    else:
        firsts = newest_first(firsts, Job.created_at, Job.id, cursor)
    found = db.fetch(conn, firsts.limit(query.limit + 1))
    emails = _as_emails(conn, found[: query.limit][:: -1 if query.before else 1])
    return {"object": "list", "data": emails, "has_more": len(found) > query.limit}


@serve("GET", _paths("/<job_id:id>"), KeyScope.SEND)
def resend_get(id: str) -> ResponseReturnValue:
    conn = database.session.connection()
    return _as_emails(conn, [_find(conn, id)])[0]


@serve("PATCH", _paths("/<job_id:id>"), KeyScope.SEND)
def resend_reschedule(id: str, body: _Update) -> ResponseReturnValue:
    for job in _open_jobs(id):
        actions.reschedule(job.id, body.scheduled_at, actor=actor())
    return {"object": "email", "id": id}


@serve("POST", _paths("/<job_id:id>/cancel"), KeyScope.SEND)
def resend_cancel(id: str) -> ResponseReturnValue:
    jobs = [actions.cancel(job.id, Reason.BY_API, actor=actor()) for job in _open_jobs(id)]
    if any(job.status is not Status.CANCELLED for job in jobs):
        # The other recipients' mail stays cancelled.
        database.session.commit()
        raise ApiError(409, "wrong_status", actions.TOO_LATE_TO_CANCEL)
    return {"object": "email", "id": id}


def _find(conn: Connection, id: str) -> Job:
    if job := find_job(conn, translation.job_id(id)):
        return job
    raise refusals.not_found(id)


def _open_jobs(id: str) -> list[Job]:
    """An email's jobs that may still be sent, locked."""
    conn = database.session.connection()
    first = _find(conn, id)
    query = _JOBS.where((Job.id == first.id) | (Job.group_id == first.id)).order_by(Job.id)
    jobs = db.fetch(conn, db.locking(conn, query))
    if found := [job for job in jobs if job.status not in (Status.SENT, Status.CANCELLED)]:
        return found
    raise refusals.wrong_status(first)


def _as_emails(conn: Connection, firsts: Sequence[Job]) -> list[dict[str, Any]]:
    ids = [job.id for job in firsts]
    others: dict[str | None, list[Job]] = defaultdict(list)
    # A copy that staff sent shares the message, but is no further recipient.
    query = _JOBS.where(Job.group_id.in_(ids), Job.group_id != Job.id, Job.copy_of.is_(None))
    for job in db.fetch(conn, query.order_by(Job.recipient)):
        others[job.group_id].append(job)
    shown = select(Message.id, Message.shown_from).where(Message.id.in_(ids))
    senders = {row.id: row.shown_from for row in conn.execute(shown)}
    outbox = runtime().outbox

    def sender(job: Job) -> str:
        kind = outbox.renderer.kinds.get(job.kind)
        return senders.get(job.id) or (kind and kind.sender) or outbox.default_sender

    return [translation.as_email([job, *others[job.id]], sender(job)) for job in firsts]
