"""`send_email`: the job joins the caller's transaction, and a worker is woken once it commits."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import structlog
from flask import g
from flask_sqlalchemy.session import Session
from sqlalchemy import event
from sqlalchemy.orm import SessionTransaction

from app.addresses.normal_form import mask
from app.dispatch.runtime import database, runtime
from app.dispatch.wakeups import Wakeup
from app.outbox import intake
from app.outbox.email_request import EmailRequest, parse_request
from app.outbox.intake import Origin
from app.outbox.job_json import JobView
from app.outbox.models import Job
from app.vocabulary import Status

_WAKEUPS = "acuse.wakeups"

log = structlog.get_logger()


def send_email(
    kind: str,
    to: str,
    *,
    user_id: str | int | None = None,
    trigger: str | None = None,
    dedupe_key: str | None = None,
    locale: str | None = None,
    variables: Mapping[str, Any] | None = None,
    secrets: Mapping[str, str] | None = None,
    send_at: datetime | str | None = None,
    expires_at: datetime | str | None = None,
    replace: bool = False,
) -> JobView:
    """Queue one mail in the current transaction, and return its job. Never commits.

    A repeat returns the job that holds the key, with `duplicate` set.
    Raises InvalidEmail for a bad field, and KeyConflict when the key is held for other content.
    """
    fields = {
        "kind": kind,
        "to": to,
        "user_id": user_id,
        "trigger": trigger,
        "dedupe_key": dedupe_key,
        "locale": locale,
        "variables": variables,
        "secrets": secrets,
        "send_at": send_at,
        "expires_at": expires_at,
        "replace": replace,
    }
    return submit(parse_request(fields))


def submit(
    request: EmailRequest,
    *,
    actor: str = "app",
    by_person: bool = False,
    copy_of: str | None = None,
) -> JobView:
    origin = Origin(actor, g.get("request_id"), copy_of, by_person)
    job = intake.accept(database.session.connection(), runtime().outbox, request, origin)
    if job.status is Status.PENDING and (by_person or not (job.duplicate or request.send_at)):
        wake_after_commit(job)
    log.info(
        "duplicate" if job.duplicate else "requested", job_id=job.id, kind=job.kind, to=mask(job.to)
    )
    return job


def wake_after_commit(job: JobView | Job) -> None:
    database.session.info.setdefault(_WAKEUPS, []).append(Wakeup(job.kind, job.dedupe_key))


@event.listens_for(Session, "after_commit")
def _wake_workers(session: Session) -> None:
    # Releasing a savepoint fires this too, when no worker could see the row yet.
    if not session.in_nested_transaction() and (wakeups := session.info.pop(_WAKEUPS, None)):
        runtime().wakeups.send(wakeups)


@event.listens_for(Session, "after_transaction_end")
def _forget_wakeups(session: Session, transaction: SessionTransaction) -> None:
    if transaction.parent is None:
        session.info.pop(_WAKEUPS, None)
