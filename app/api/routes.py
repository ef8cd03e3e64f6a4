"""/api/v1. A view's docstring is its summary in the OpenAPI document."""

from apiflask import APIBlueprint
from flask import url_for
from flask.typing import ResponseReturnValue

from app.api import bodies, listing, queueing
from app.api.auth import actor, require_key
from app.api.errors import answer_errors_of
from app.api.models import KeyScope
from app.api.refused import record_refusals
from app.dispatch import actions
from app.dispatch.runtime import database
from app.outbox import refusals
from app.outbox.email_request import InvalidEmail
from app.outbox.job_json import JobView, events_as_json, find_job
from app.vocabulary import Reason, Status

blueprint = APIBlueprint("api", __name__, url_prefix="/api/v1", tag="Emails")
answer_errors_of(blueprint)


@blueprint.post("/emails")
@require_key(KeyScope.SEND)
def send_email() -> ResponseReturnValue:
    """Queue one email"""
    fields = bodies.read_email()
    try:
        job = queueing.queue_email(bodies.parse_with_header_key(fields), actor=actor())
    except InvalidEmail as error:
        record_refusals([(fields, error)])
        raise
    location = url_for(".get_email", id=job.id)
    return job.as_json(), 200 if job.duplicate else 202, {"Location": location}


@blueprint.post("/emails/batch")
@require_key(KeyScope.SEND)
def send_batch() -> ResponseReturnValue:
    """Queue up to 1,000 emails"""
    results = queueing.queue_batch(bodies.read_batch(), actor=actor())
    return {"results": [result.as_json() for result in results]}


@blueprint.get("/emails")
@require_key(KeyScope.SEND)
def list_emails() -> ResponseReturnValue:
    """List jobs, newest first"""
    return listing.page_of_jobs(database.session.connection(), listing.read_filters())


@blueprint.get("/emails/<job_id:id>")
@require_key(KeyScope.SEND)
def get_email(id: str) -> ResponseReturnValue:
    """Get a job and its events"""
    conn = database.session.connection()
    job = find_job(conn, id)
    if job is None:
        raise refusals.not_found(id)
    return JobView.of(job).as_json() | {"events": events_as_json(conn, id)}


@blueprint.post("/emails/<job_id:id>/cancel")
@require_key(KeyScope.SEND)
def cancel_email(id: str) -> ResponseReturnValue:
    """Cancel a job that has not been sent"""
    job = actions.cancel(id, Reason.BY_API, actor=actor())
    database.session.commit()
    return job.as_json(), 200 if job.status is Status.CANCELLED else 202


@blueprint.post("/emails/<job_id:id>/requeue")
@require_key(KeyScope.SEND)
def requeue_email(id: str) -> ResponseReturnValue:
    """Try a failed job again"""
    job = actions.requeue(id, actor=actor())
    database.session.commit()
    return job.as_json()
