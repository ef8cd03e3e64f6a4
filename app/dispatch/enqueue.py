"""`send_email`: the job joins the caller's transaction, and a worker is woken once it commits."""

import math
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

import structlog
from flask import current_app, g
from psycopg.errors import DataError, ProgramLimitExceeded
from sqlalchemy.exc import DBAPIError, ProgrammingError

from app.addresses.normal_form import mask
from app.base.engines import DATABASE_AWAY, cause_of
from app.base.vocabulary import Status
from app.dispatch import commit_hooks, refused
from app.dispatch.status_urls import with_status_url
from app.intake import accepting
from app.intake.context import Door, Origin, reword_for_headers
from app.intake.drafts import Draft, draft
from app.intake.email_request import EmailError, EmailRequest, InvalidEmail, parse_request
from app.outbox.job_json import JobView
from app.outbox.models import Job
from app.runtime.database import database
from app.runtime.installation import runtime

_Addresses = str | Sequence[str] | None

log = structlog.get_logger()


def send_email(
    kind: str | None = None,
    to: _Addresses = None,
    *,
    user_id: str | int | None = None,
    trigger: str | None = None,
    request_id: str | None = None,
    dedupe_key: str | None = None,
    locale: str | None = None,
    variables: Mapping[str, Any] | None = None,
    secrets: Mapping[str, str] | None = None,
    send_at: datetime | str | None = None,
    expires_at: datetime | str | None = None,
    replace: bool | Literal["after_cooldown"] = False,
    tags: Mapping[str, str] | None = None,
    cc: _Addresses = None,
    bcc: _Addresses = None,
    from_: str | None = None,
    reply_to: _Addresses = None,
    subject: str | None = None,
    text: str | None = None,
    html: str | None = None,
    headers: Mapping[str, str] | None = None,
    attachments: Sequence[Mapping[str, Any]] | None = None,
    mime: bytes | None = None,
    **api_names: Any,
) -> JobView:
    """Queue one mail in the current transaction, and return its job. Never commits.

    A repeat returns the job that holds the key, with `duplicate` set.
    Raises InvalidEmail for a bad field, and KeyConflict when the key is held for other content.
    """
    fields = {name: value for name, value in locals().items() if name in EmailRequest.model_fields}
    if "acuse" not in current_app.extensions:
        raise RuntimeError(
            "send_email works only in an app that Acuse's create_app() made, and in its database. "
            "From another app, use the HTTP API or SMTP."
        )
    return submit(fields | {"from": from_} | api_names)


def submit(fields: object, *, actor: str = "app", by_person: bool = False) -> JobView:
    """The way in for every door. `fields` are those of an EmailRequest, as they came."""
    (result,) = submit_all([fields], actor=actor, by_person=by_person)
    if isinstance(result, EmailError):
        raise result
    return result


def submit_all(
    items: Sequence[object],
    *,
    actor: str,
    door: Door = Door.OURS,
    by_person: bool = False,
    until: float = math.inf,
) -> list[JobView | EmailError]:
    """A result for each, in order. A refusal is recorded, whether the caller commits or not.

    Those that come up once this thread's processor time has passed `until` are refused.
    """
    outbox, origin = runtime().outbox, Origin(actor, g.get("request_id"), door, by_person)
    results: dict[int, JobView | EmailError] = {}
    drafts: dict[int, Draft] = {}
    for place, item in enumerate(items):
        try:
            if time.thread_time() > until:
                cause = "The batch took too much work to reach this email. Send smaller batches."
                raise InvalidEmail("too_large", cause)
            request = item if isinstance(item, EmailRequest) else parse_request(item)
            drafts[place] = draft(outbox, request, origin.source)
        except InvalidEmail as error:
            results[place] = error
    if drafts:
        accepted = accepting.accept(
            database.session.connection(), outbox, [*drafts.values()], origin
        )
        results |= zip(drafts, accepted, strict=True)
    jobs: list[JobView] = []
    for place, result in results.items():
        if isinstance(result, EmailError):
            if isinstance(item := items[place], dict) and item.get("mime"):
                reword_for_headers(result)
            refused.record_after_transaction(item, result)
        else:
            jobs += result, *(result.other_jobs or ())
            results[place] = with_status_url(runtime().settings, result)
    _announce(jobs, origin)
    return [results[place] for place in range(len(items))]


def commit_all(
    items: Sequence[object], *, actor: str, door: Door = Door.OURS, until: float = math.inf
) -> list[JobView | EmailError]:
    """Submits and commits mails that have nothing to do with each other: none may harm the rest."""
    try:
        results = submit_all(items, actor=actor, door=door, until=until)
    except Exception as error:
        refusal = refusal_of_data(error)
        if not refusal and isinstance(error, (*DATABASE_AWAY, ProgrammingError)):
            raise
        database.session.rollback()
        if len(items) > 1:
            return [commit_all([item], actor=actor, door=door, until=until)[0] for item in items]
        log.exception("intake_failed")
        failure = refusal or EmailError("internal_error", "Acuse failed. Its log has the cause.")
        refused.record_after_transaction(items[0], failure)
        results = [failure]
    database.session.commit()
    return results


def refusal_of_data(error: Exception) -> InvalidEmail | None:
    """PostgreSQL's word for a value that it can never store is the same as for an outage."""
    if isinstance(error, DBAPIError) and isinstance(error.orig, DataError | ProgramLimitExceeded):
        cause = cause_of(error).partition('"')[0]
        return InvalidEmail("invalid_message", f"A value in this mail cannot be stored: {cause}")
    return None


def submit_copy(job: Job, trigger: str, *, actor: str) -> JobView:
    origin = Origin(actor, g.get("request_id"))
    copy = accepting.copy(database.session.connection(), runtime().outbox, job, trigger, origin)
    _announce([copy], origin)
    return copy


def _announce(jobs: Sequence[JobView], origin: Origin) -> None:
    commit_hooks.wake_after_commit(*(job for job in jobs if _may_be_due(job, origin)))
    commit_hooks.watch(job for job in jobs if not job.duplicate)
    for job in jobs:
        what = "duplicate" if job.duplicate else "requested"
        log.info(what, job_id=job.id, kind=job.kind, to=mask(job.to))


def _may_be_due(job: JobView, origin: Origin) -> bool:
    is_new_and_due = not job.duplicate and job.next_attempt_at == job.created_at
    return job.status is Status.PENDING and (is_new_and_due or origin.by_person)
