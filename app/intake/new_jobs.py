"""The jobs that a draft would make, and how they are stored."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    Connection,
    Text,
    bindparam,
    exists,
    insert,
    literal,
    literal_column,
    select,
)

from app.addresses.normal_form import hash_of_normal
from app.base import exact_json
from app.base.setting_types import split_sender
from app.base.tables import UtcDateTime
from app.base.vocabulary import NamedBy, Status
from app.intake import identity, naming, versions
from app.intake.context import Origin
from app.intake.drafts import Draft, Outbox
from app.intake.email_request import LONGEST_LABEL
from app.outbox import batches, policy, transitions
from app.outbox.models import Event, Job, Suppression
from app.outbox.suppressions import stopped
from app.providers.replies.scrubbing import scrub

_MOST_WARNINGS_KEPT = 20
_UNTRIED = {
    "status": Status.PENDING,
    "attempts": 0,
    "retries_used": 0,
    "maybe_sent": False,
    "handing_over": False,
}
# The columns that a copy shares with its original, and the others that a new job has.
_OF_THE_MAIL = """
    kind named_by template_version locale recipient recipient_name address_hash variables secrets
    has_secrets subject subject_digest tags group_id listed_as message_size user_id source
    fingerprint priority cooldown_seconds deadline_seconds resend_unknown unsubscribable expires_at
""".split()  # noqa: SIM905
_COLUMNS = [
    *_OF_THE_MAIL,
    *_UNTRIED,
    *("id", "copy_of", "trigger", "request_id", "dedupe_key", "key_is_derived", "message_id"),
    *("created_at", "due_at", "next_attempt_at", "deadline_at"),
]
# SQLAlchemy does not correlate a subquery in RETURNING, so the job's column is named as text.
_IS_LISTED = exists().where(Suppression.address_hash == literal_column("jobs.address_hash"))
_DETAIL, *_FIELDS = batches.fields(JSON(), *(getattr(Job, name).type for name in _COLUMNS))
_WRITTEN_AS_TEXT = [
    place
    for place, column in enumerate([_DETAIL, *_FIELDS])
    if isinstance(column.type, JSON | UtcDateTime)
]
_NEW = dict(zip(_COLUMNS, _FIELDS, strict=True))
_INSERT = insert(Job).from_select(_COLUMNS, select(*_FIELDS)).returning(Job.id, _IS_LISTED)
_FIRST_EVENTS = insert(Event).from_select(
    ["job_id", "at", "type", "actor", "detail"],
    select(_NEW["id"], _NEW["created_at"], literal("queued"), bindparam("by", type_=Text), _DETAIL),
)
# SQLite cannot, and has no round trip to save.
_INSERT_WITH_EVENTS = _INSERT.add_cte(_FIRST_EVENTS.cte())


@dataclass
class NewJob:
    job: Job
    # The keys that it would hold beside its dedupe_key. See `identity`.
    own_key: str | None = None
    click_key: str | None = None
    # For its first event.
    detail: dict[str, Any] = field(default_factory=dict)
    # What is wrong with its kind. It is then kept as failed, for a requeue.
    fault: str | None = None

    @property
    def keys(self) -> list[str]:
        return [key for key in (self.job.dedupe_key, self.own_key, self.click_key) if key]


def jobs_of(conn: Connection, outbox: Outbox, draft: Draft, origin: Origin) -> list[NewJob]:
    """One for each recipient."""
    request, message, vault = draft.request, draft.message, outbox.vault
    shared = _UNTRIED | versions.rules_of(draft.kind)
    shared |= {
        "kind": draft.kind.name,
        "named_by": draft.named_by,
        "template_version": draft.version,
        "locale": draft.locale,
        "variables": request.variables,
        "secrets": vault.seal(request.secrets) if request.secrets else None,
        "has_secrets": bool(request.secrets),
        "subject": draft.subject,
        "subject_digest": draft.subject_digest,
        "tags": request.tags or None,
        "message_size": len(message.mime) if message else None,
        "user_id": request.user_id,
        "trigger": request.trigger,
        "source": origin.source,
        "request_id": request.request_id or origin.request_id,
        "key_is_derived": request.dedupe_key is None,
        "expires_at": request.expires_at,
    }
    detail: dict[str, Any] = {} if draft.version else {"named_by": draft.named_by}
    if draft.warnings:
        detail["warnings"] = [*map(scrub, draft.warnings[:_MOST_WARNINGS_KEPT])]
    given_id, sender = message and message.head.get("Message-ID"), draft.sender or draft.kind.sender
    new_jobs: list[NewJob] = []
    for address, listed_as in draft.recipients.items():
        job_id = _new_id()
        keys = identity.keys_of(conn, vault, draft, address, job_id, is_first=not new_jobs)
        job = _job(
            id=job_id,
            recipient=address,
            recipient_name=scrub(draft.names.get(address, ""))[:LONGEST_LABEL] or None,
            address_hash=hash_of_normal(address),
            listed_as=listed_as if message else None,
            message_id=given_id or _message_id(outbox, job_id, sender),
            dedupe_key=keys.dedupe_key,
            fingerprint=keys.fingerprint,
            **shared,
        )
        new_jobs.append(NewJob(job, keys.own_key, keys.click_key, detail, draft.fault))
    return new_jobs


def copy_of(outbox: Outbox, original: Job, trigger: str, origin: Origin) -> NewJob:
    job_id, columns = _new_id(), {name: getattr(original, name) for name in _OF_THE_MAIL}
    # The original may have come while its kind was broken, and then has none of its rules.
    kind = outbox.renderer.find(original.kind)
    if kind and original.named_by is NamedBy.GUESS:
        kind = naming.as_guessed(outbox.renderer, kind)
    if kind and not kind.fault:
        columns |= versions.rules_of(kind)
    job = Job(
        id=job_id,
        copy_of=original.id,
        trigger=trigger,
        request_id=origin.request_id,
        dedupe_key=f"copy:{original.id}:{secrets.token_hex(4)}",
        key_is_derived=False,
        # An inbox hides a second mail with the same Message-ID.
        message_id=_message_id(outbox, job_id, None),
        **columns | _UNTRIED,
    )
    return NewJob(job, fault=scrub(kind.fault) if kind and kind.fault else None)


def set_times(job: Job, now: datetime, due_at: datetime | None) -> None:
    job.created_at = now
    job.due_at = job.next_attempt_at = max(due_at or now, now)
    job.deadline_at = policy.deadline(job.due_at, job.deadline_seconds, job.expires_at)


def store(conn: Connection, outbox: Outbox, new_jobs: Sequence[NewJob], actor: str) -> set[str]:
    """Returns the ids of those that ended at once: stopped, or of a broken kind."""
    if not new_jobs:
        return set()
    rows = batches.parameters((_row(conn, new) for new in new_jobs), by=actor)
    if conn.dialect.name == "sqlite":
        stored = conn.execute(_INSERT, rows).all()
        conn.execute(_FIRST_EVENTS, rows)
    else:
        stored = conn.execute(_INSERT_WITH_EVENTS, rows).all()
    listed = [job_id for job_id, is_listed in stored if is_listed]
    stops, ended = stopped(conn, listed) if listed else {}, set()
    for new in new_jobs:
        job = new.job
        if stop := outbox.allow_list.stop_reason(job.recipient) or stops.get(job.id):
            transitions.cancel(conn, job.id, stop, actor=actor)
        elif new.fault:
            transitions.keep_for_mending(conn, job.id, new.fault, actor=actor)
        if stop or new.fault:
            ended.add(job.id)
    return ended


def _row(conn: Connection, new: NewJob) -> list[Any]:
    """JSON travels as text, which keeps its numbers' form, and a time as SQLite would store it."""
    zone = "" if conn.dialect.name == "sqlite" else "Z"
    row = [new.detail or None, *map(vars(new.job).get, _COLUMNS)]
    for place in _WRITTEN_AS_TEXT:
        if isinstance(value := row[place], datetime):
            row[place] = value.isoformat(" ", "microseconds").replace("+00:00", zone)
        elif value is not None:
            row[place] = exact_json.compact(value)
    return row


def _job(**columns: Any) -> Job:
    """It joins no session, and the constructor would track each column at ten times the cost."""
    job = Job()
    vars(job).update(columns)
    return job


def _new_id() -> str:
    """The time keeps new index entries together; 80 random bits keep each id unguessable."""
    return f"job_{int(time.time() * 1000):012x}{secrets.token_hex(10)}"


def _message_id(outbox: Outbox, job_id: str, sender: str | None) -> str:
    address = split_sender(sender or outbox.default_sender)[1]
    return f"<{job_id}@{address.partition('@')[2]}>"
