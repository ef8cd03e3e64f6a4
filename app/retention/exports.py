"""What may be taken out: a list of jobs as CSV, and all that is held on one person. No secrets."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Engine, select

from app.accounts.models import Link, Login, Notice, User
from app.addresses.normal_form import address_hash
from app.base import db
from app.base.paging import Cursor, cut, newest_first
from app.base.spreadsheets import csv_lines
from app.feedback.models import ProviderEvent
from app.mime.body import body_of
from app.mime.html_text import words_in
from app.outbox import messages
from app.outbox.audit_log import AuditEntry
from app.outbox.erased import without_erased
from app.outbox.job_json import VIEW_COLUMNS, JobView, events_as_json, iso
from app.outbox.models import Job, Message, SkippedRequest, Suppression
from app.outbox.vault import SecretsUnreadable
from app.providers.replies.scrubbing import cut_links
from app.retention.own_tables import EXPORTERS, Person
from app.runtime.installation import runtime

BATCH = 1000
COLUMNS = (
    *("id", "created_at", "to", "kind", "subject", "status", "reason", "delivery", "maybe_sent"),
    *("attempts", "last_error", "next_attempt_at", "sent_at", "user_id", "trigger", "dedupe_key"),
    *("template_version", "group_id", "tags", "source", "request_id"),
)
_LEFT_OUT = (
    "Passwords, tokens and secrets, and the paths of the links in a body.",
    "The contents of attached files, and each body that has `body_left_out`.",
    "Other people's records that only quote this address, and what it did as a member of staff.",
)


def every_job(engine: Engine, conditions: Sequence[Any]) -> Iterator[JobView]:
    """Newest first. No connection is held between batches, however slow the reader."""
    matching = select(*VIEW_COLUMNS).where(*conditions)
    cursor: Cursor | None = None
    while True:
        query = newest_first(matching, Job.created_at, Job.id, cursor)
        with engine.connect() as conn:
            found: Sequence[Any] = conn.execute(query.limit(BATCH + 1)).all()
        jobs, cursor = cut(found, BATCH, lambda job: (job.created_at, job.id))
        yield from (JobView.of_columns(job._mapping) for job in jobs)
        if cursor is None:
            return


def csv_of(jobs: Iterable[JobView]) -> Iterator[str]:
    values = map(JobView.as_json, jobs)
    return csv_lines(COLUMNS, ([_cell(job[name]) for name in COLUMNS] for job in values))


def _cell(value: object) -> str:
    if value is None or value == {}:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def person_json(conn: Connection, address: str) -> str:
    """Columns are named one by one, so that a new secret is not exported by default."""

    def rows(model: Any, names: str, which: Any) -> list[dict[str, Any]]:
        columns = [getattr(model, name) for name in names.split()]
        query = select(*columns).where(which).order_by(columns[0])
        return [row._asdict() for row in conn.execute(query)]

    def mail(job: Job) -> dict[str, Any]:
        stored = rows(Message, "shown_from attachments", Message.id == job.group_id)
        return JobView.of(job).as_json() | {
            "name": job.recipient_name,
            "locale": job.language,
            "variables": job.variables,
            "message": stored[0] | _body(conn, job) if stored else None,
            "events": events_as_json(conn, job.id),
        }

    user = select(User.id).where(User.address == address)
    jobs = select(Job).where(Job.recipient == address).order_by(Job.created_at, Job.id)
    targets = AuditEntry.target.in_(jobs.with_only_columns(Job.id).order_by(None))
    # fmt: off
    held: dict[str, Any] = {
        "address": address,
        "accounts": rows(User, "id name locale created_at verified_at", User.address == address),
        "signups_and_resets": rows(Notice, "asked_at form name", Notice.address == address),
        "links": rows(Link, "created_at purpose name job_id used_at", Link.user_id.in_(user)),
        "logins": rows(Login, "created_at", Login.user_id.in_(user)),
        "emails": [*map(mail, db.fetch(conn, jobs))],
        "requests_without_email": rows(SkippedRequest, "last_at kind reason cause trigger count",
            SkippedRequest.address == address),
        "reports_without_email": rows(ProviderEvent, "received_at type reply",
            ProviderEvent.address == address),
        "suppressions": rows(Suppression, "created_at scope reason detail",
            Suppression.address_hash == address_hash(address)),
        "audit_entries": rows(AuditEntry, "at action target detail",
            targets | (AuditEntry.target == address)),
        "left_out": _LEFT_OUT,
    }
    # fmt: on
    person = Person(address, conn.scalar(user))
    held["own_tables"] = {exporter.__name__: exporter(person) for exporter in EXPORTERS}
    return json.dumps(held, indent=2, ensure_ascii=False, default=_as_text)


def _body(conn: Connection, job: Job) -> dict[str, str | None]:
    """Staff read an export too, so it holds no more of a body than the job's page shows."""
    message = messages.find(conn, job, lock=True)
    if job.template_version:
        why = "It is made from the kind's template and these variables, and is not stored."
    elif not message or message.chunks is None or message.is_erased:
        why = "It is no longer kept."
    elif messages.is_closed(job, message):
        why = "It may hold a code or a password, so nobody can open it."
    else:
        why = "It was stored under another SECRET_KEY."
        with suppress(SecretsUnreadable):
            body = body_of(messages.load(conn, runtime().outbox.vault, message.id)[0])
            return {"body": without_erased(conn, cut_links(body.text or words_in(body.html)))}
    return {"body": None, "body_left_out": why}


def _as_text(value: object) -> str | None:
    return iso(value) if isinstance(value, datetime) else str(value)
