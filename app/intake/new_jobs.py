"""The jobs that a draft would make, and how they are stored."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert

from app.addresses.normal_form import hash_of_normal
from app.base.setting_types import split_sender
from app.base.vocabulary import EventType, NamedBy, Status
from app.intake import identity, naming, versions
from app.intake.context import Origin
from app.intake.drafts import Draft, Outbox
from app.outbox import policy, transitions
from app.outbox.events import NewEvent, append
from app.outbox.models import Job
from app.outbox.suppressions import stopped
from app.providers.replies.scrubbing import scrub

_INSERT = insert(Job)
_MOST_WARNINGS_KEPT = 20
_UNTRIED = {"status": Status.PENDING, "attempts": 0, "retries_used": 0, "maybe_sent": False}
_COPIED = """
    kind named_by template_version locale recipient recipient_name address_hash variables secrets
    has_secrets subject subject_digest tags group_id listed_as message_size user_id source
    fingerprint priority cooldown_seconds deadline_seconds resend_unknown unsubscribable expires_at
""".split()  # noqa: SIM905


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
        "group_id": None,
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
        job = Job(
            id=job_id,
            recipient=address,
            recipient_name=draft.names.get(address),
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
    job_id, columns = _new_id(), {name: getattr(original, name) for name in _COPIED}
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
    jobs = [new.job for new in new_jobs]
    rows = [{name: value for name, value in vars(job).items() if name[0] != "_"} for job in jobs]
    conn.execute(_INSERT, rows)
    queued = [
        NewEvent(new.job.id, new.job.created_at, EventType.QUEUED, actor, detail=new.detail)
        for new in new_jobs
    ]
    append(conn, queued)
    stops = stopped(conn, [job.id for job in jobs])
    ended = set()
    for new, job in zip(new_jobs, jobs, strict=True):
        if stop := outbox.allow_list.stop_reason(job.recipient) or stops.get(job.id):
            transitions.cancel(conn, job.id, stop, actor=actor)
        elif new.fault:
            transitions.keep_for_mending(conn, job.id, new.fault, actor=actor)
        if stop or new.fault:
            ended.add(job.id)
    return ended


def _new_id() -> str:
    """The time keeps new index entries together; 80 random bits keep each id unguessable."""
    return f"job_{int(time.time() * 1000):012x}{secrets.token_hex(10)}"


def _message_id(outbox: Outbox, job_id: str, sender: str | None) -> str:
    address = split_sender(sender or outbox.default_sender)[1]
    return f"<{job_id}@{address.partition('@')[2]}>"
