"""Resend's routes. One of its emails is one request here: a job for each recipient."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from flask import request
from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select, tuple_

from app.api import batches, reading
from app.api.emails import cancel
from app.api.errors import ApiError
from app.api.keys import KeyScope
from app.api.resend import translation
from app.api.resend.translation import email_id
from app.api.routing import View, actor, audit, blueprint, require_key
from app.base import db
from app.base.paging import Cursor, newest_first
from app.base.vocabulary import Status
from app.dispatch import actions, refused
from app.dispatch.enqueue import submit_all
from app.intake.context import Door
from app.intake.email_request import EmailError, InvalidEmail, KeyConflict, ShortText
from app.outbox import dedupe, refusals
from app.outbox.job_json import JobView, find_job
from app.outbox.models import Job, Message
from app.runtime.database import database
from app.runtime.installation import runtime

# From the base URL /resend, Ruby's SDK builds the second path, and Go's and .NET's the third.
_PATHS = ("/resend/emails", "/resendemails", "/emails")
# Resend's keys are longer than ours, and a batch adds each mail's place.
_LONGEST_KEY_KEPT = 230
_COLUMNS = [getattr(Job, name) for name in Job.__annotations__ if name != "variables"]


class _Page(BaseModel, extra="forbid"):
    limit: int = Field(20, ge=1, le=100)
    after: ShortText | None = None
    before: ShortText | None = None


class _Update(BaseModel, extra="forbid"):
    scheduled_at: translation.ScheduledAt
    # Python's SDK repeats it from the path.
    id: str | None = None


def _route(method: str, rest: str = "") -> Callable[[View], View]:
    def register(view: View) -> View:
        for path in _PATHS:
            blueprint.add_url_rule(path + rest, view_func=view, methods=[method])
        return view

    return register


@_route("POST")
def resend_send() -> ResponseReturnValue:
    require_key(KeyScope.SUBMIT)
    email = reading.read_json(reading.largest_mail_body(), translation.read_body)
    (result,) = _submit([email], [_key()])
    if isinstance(result, EmailError):
        raise result
    database.session.commit()
    return {"id": email_id(result.group_id)}


@_route("POST", "/batch")
def resend_batch() -> ResponseReturnValue:
    require_key(KeyScope.SUBMIT)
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
    database.session.commit()
    reply: dict[str, Any] = {"data": [{"id": email_id(job.group_id)} for job in jobs]}
    if validation == "permissive":
        reply["errors"] = [{"index": n, "message": error.message} for n, error in errors.items()]
    return reply


def _key() -> str | None:
    key = reading.header(reading.KEY_HEADER)
    return dedupe.key_hash(key) if key and len(key) > _LONGEST_KEY_KEPT else key


def _submit(emails: Sequence[Any], keys: Sequence[str | None]) -> list[JobView | EmailError]:
    """In one transaction, which the view commits or not."""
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


@_route("GET")
def resend_list() -> ResponseReturnValue:
    require_key(KeyScope.SEND)
    conn, page = database.session.connection(), reading.read_query(_Page)
    if page.after and page.before:
        raise ApiError(422, "invalid_field", "Give after or before, not both.")
    start = page.after or page.before
    edge = _find(conn, start) if start else None
    cursor = Cursor(edge.created_at, edge.id) if edge else None
    query = select(Job).where(Job.group_id.is_(None) | (Job.group_id == Job.id))
    if cursor and page.before:
        query = query.where(tuple_(Job.created_at, Job.id) > tuple(cursor))
        query = query.order_by(Job.created_at, Job.id)
    else:
        query = newest_first(query, Job.created_at, Job.id, cursor)
    found = db.fetch(conn, query.with_only_columns(*_COLUMNS).limit(page.limit + 1))
    emails = _as_emails(conn, found[: page.limit][:: -1 if page.before else 1])
    return {"object": "list", "data": emails, "has_more": len(found) > page.limit}


@_route("GET", "/<job_id:id>")
def resend_get(id: str) -> ResponseReturnValue:
    require_key(KeyScope.SEND)
    conn = database.session.connection()
    return _as_emails(conn, [_find(conn, id)])[0]


@_route("PATCH", "/<job_id:id>")
def resend_reschedule(id: str) -> ResponseReturnValue:
    require_key(KeyScope.SEND)
    update = reading.parse(_Update, reading.read_json())
    for job in _open_jobs(id):
        actions.reschedule(job.id, update.scheduled_at, actor=actor())
        audit("reschedule", job.id)
    database.session.commit()
    return {"object": "email", "id": id}


@_route("POST", "/<job_id:id>/cancel")
def resend_cancel(id: str) -> ResponseReturnValue:
    require_key(KeyScope.SEND)
    jobs = [cancel(job.id) for job in _open_jobs(id)]
    database.session.commit()
    if any(job.status is not Status.CANCELLED for job in jobs):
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
    query = select(Job).where((Job.id == first.id) | (Job.group_id == first.id)).order_by(Job.id)
    jobs = db.fetch(conn, db.locking(conn, query.with_only_columns(*_COLUMNS)))
    if found := [job for job in jobs if job.status not in (Status.SENT, Status.CANCELLED)]:
        return found
    raise refusals.wrong_status(first)


def _as_emails(conn: Connection, firsts: Sequence[Job]) -> list[dict[str, Any]]:
    ids = [job.id for job in firsts]
    others: dict[str | None, list[Job]] = defaultdict(list)
    # A copy that staff sent shares the message, but is no further recipient.
    query = select(Job).where(Job.group_id.in_(ids), Job.group_id != Job.id, Job.copy_of.is_(None))
    for job in db.fetch(conn, query.with_only_columns(*_COLUMNS).order_by(Job.recipient)):
        others[job.group_id].append(job)
    shown = select(Message.id, Message.shown_from).where(Message.id.in_(ids))
    senders = {row.id: row.shown_from for row in conn.execute(shown)}
    outbox = runtime().outbox

    def sender(job: Job) -> str:
        kind = outbox.renderer.kinds.get(job.kind)
        return senders.get(job.id) or (kind and kind.sender) or outbox.default_sender

    return [translation.as_email([job, *others[job.id]], sender(job)) for job in firsts]
