"""Turns a request into a job, in the caller's transaction."""

import secrets
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, select

from app import db
from app.addresses.normal_form import address_hash
from app.content.kinds import Kind
from app.content.rendering import Renderer, RenderError
from app.outbox import dedupe, new_jobs, policy, schedule, transitions
from app.outbox.email_request import EmailRequest, InvalidEmail, KeyConflict
from app.outbox.job_json import JobView, iso
from app.outbox.models import Job
from app.outbox.recipients import record_skipped
from app.outbox.suppressions import AllowList, stop_reason
from app.outbox.vault import Vault
from app.settings import split_sender
from app.vocabulary import Reason, SkipReason, Status


@dataclass(frozen=True)
class Outbox:
    """What the outbox needs from the settings."""

    renderer: Renderer
    vault: Vault
    allow_list: AllowList
    default_sender: str


@dataclass(frozen=True)
class Origin:
    """Where a request came from."""

    actor: str = "app"
    request_id: str | None = None
    copy_of: str | None = None
    # A person asking again: a held key is never a conflict, and a waiting retry is hurried.
    by_person: bool = False


def accept(conn: Connection, outbox: Outbox, request: EmailRequest, origin: Origin) -> JobView:
    """Raises InvalidEmail before it writes anything, and KeyConflict after only counting it."""
    kind, locale = _check_against_kind(outbox.renderer, request)
    now = db.now(conn)
    if request.expires_at and request.expires_at <= max(now, request.send_at or now):
        message = "expires_at must be in the future, and later than send_at."
        raise InvalidEmail("invalid_field", message, "expires_at")

    send_at = request.send_at and iso(request.send_at)
    content = [kind.name, request.to, locale, request.variables, request.secrets, send_at]
    fingerprints = outbox.vault.fingerprints(content)
    key = request.dedupe_key or dedupe.derive_key(conn, kind.name, fingerprints)
    job_id = _new_job_id(now)

    latest_id = dedupe.lock_key(conn, key, job_id)
    if latest_id != job_id:
        latest = db.fetch(conn, select(Job).where(Job.id == latest_id))[0]
        is_repeat = origin.by_person or latest.fingerprint in fingerprints
        # The same content that may arrive, or has, is a repeat even so: the caller is retrying.
        never_left = latest.reason is not None and not latest.maybe_sent
        replaces = request.replace and (not is_repeat or never_left)
        if dedupe.holds_key(latest, now) and not replaces:
            return _answer_held_key(conn, latest, request, origin, now, is_repeat=is_repeat)
        if request.replace:
            transitions.cancel_open(
                conn, Job.id == latest.id, Reason.SUPERSEDED, actor=origin.actor
            )
        dedupe.pass_key(conn, key, job_id)

    identity = {"id": job_id, "dedupe_key": key, "fingerprint": fingerprints[0], "locale": locale}
    columns = identity | _columns(outbox, kind, request, origin, job_id, now)
    job, may_be_listed = new_jobs.store(conn, columns, origin.actor)

    if stop := stop_reason(conn, outbox.allow_list, job, is_listed=may_be_listed):
        transitions.cancel(conn, job.id, stop, actor=origin.actor)
        job = transitions.lock_job(conn, job.id)
    return JobView.of(job)


def _new_job_id(now: datetime) -> str:
    # The time keeps new index entries together; 80 random bits keep the id unguessable.
    return f"job_{int(now.timestamp() * 1000):012x}{secrets.token_hex(10)}"


def _check_against_kind(renderer: Renderer, request: EmailRequest) -> tuple[Kind, str]:
    kind = renderer.kinds.get(request.kind)
    if kind is None:
        known = ", ".join(sorted(renderer.kinds))
        message = f"There is no kind {request.kind!r}. The kinds are: {known}."
        raise InvalidEmail("unknown_kind", message, "kind")
    for name in kind.secrets:
        if name in request.variables:
            message = f"{name} is a secret: pass it in secrets, where it is stored encrypted."
            raise InvalidEmail("invalid_field", message, f"variables.{name}")
    for name in request.secrets:
        if name not in kind.secrets:
            message = f"The kind {kind.name} has no secret called {name[:80]!r}."
            raise InvalidEmail("invalid_field", message, f"secrets.{name[:80]}")

    locale = renderer.pick_locale(kind.name, kind.version, request.locale)
    try:
        renderer.check(kind.name, kind.version, locale, request.variables | request.secrets)
    except RenderError as error:
        if error.variable is None:
            raise InvalidEmail("render_error", str(error), "variables") from None
        field = f"{'secrets' if error.variable in kind.secrets else 'variables'}.{error.variable}"
        raise InvalidEmail("bad_variable", f"{field}: {error}", field) from None
    return kind, locale


def _answer_held_key(
    conn: Connection,
    holder: Job,
    request: EmailRequest,
    origin: Origin,
    now: datetime,
    *,
    is_repeat: bool,
) -> JobView:
    reason = SkipReason.DUPLICATE if is_repeat else SkipReason.KEY_CONFLICT
    record_skipped(
        conn, request.to, request.kind, reason, trigger=request.trigger, job_id=holder.id
    )
    if not is_repeat:
        raise KeyConflict(holder.id)
    if origin.by_person and schedule.hurry(conn, holder, now, actor=origin.actor):
        holder = transitions.lock_job(conn, holder.id)
    return JobView.of(holder, duplicate=True)


def _columns(
    outbox: Outbox, kind: Kind, request: EmailRequest, origin: Origin, job_id: str, now: datetime
) -> dict[str, Any]:
    due_at = max(now, request.send_at or now)
    sender_domain = split_sender(kind.sender or outbox.default_sender)[1].split("@")[1]
    return {
        "kind": kind.name,
        "template_version": kind.version,
        "recipient": request.to,
        "address_hash": address_hash(request.to),
        "variables": request.variables,
        "secrets": outbox.vault.seal(request.secrets) if request.secrets else None,
        "has_secrets": bool(request.secrets),
        "message_id": f"<{job_id}@{sender_domain}>",
        "user_id": request.user_id,
        "trigger": request.trigger,
        "request_id": origin.request_id,
        "copy_of": origin.copy_of,
        "key_is_derived": request.dedupe_key is None,
        "priority": int(kind.priority),
        "cooldown_seconds": kind.cooldown_seconds,
        "deadline_seconds": kind.deadline_seconds,
        "resend_unknown": kind.resend_unknown,
        "unsubscribable": kind.unsubscribable,
        "status": Status.PENDING,
        "attempts": 0,
        "retries_used": 0,
        "maybe_sent": False,
        "handing_over": False,
        "created_at": now,
        "due_at": due_at,
        "next_attempt_at": due_at,
        "deadline_at": policy.deadline(due_at, kind.deadline_seconds, request.expires_at),
        "expires_at": request.expires_at,
    }
