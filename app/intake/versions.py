"""Jobs and the template versions that they are pinned to: edits, moves and mended kinds."""

from typing import Any

from sqlalchemy import Connection, insert, select, update

from app.base import db
from app.base.vocabulary import EventType, Reason, Status
from app.content.kinds import Kind
from app.content.rendering import Renderer, RenderError
from app.intake.drafts import Draft, Outbox, subject_to_show
from app.outbox import policy, transitions
from app.outbox.events import NewEvent, append
from app.outbox.job_json import find_job
from app.outbox.models import Job, UsedTemplate
from app.outbox.refusals import Refused, requeue_refusal, wrong_status
from app.outbox.vault import SecretsUnreadable


def rules_of(kind: Kind) -> dict[str, Any]:
    """The columns in which a job keeps its kind's rules."""
    return {
        "priority": int(kind.priority),
        "cooldown_seconds": kind.cooldown_seconds,
        "deadline_seconds": kind.deadline_seconds,
        "resend_unknown": kind.resend_unknown,
        "unsubscribable": kind.unsubscribable,
    }


def note_use(conn: Connection, outbox: Outbox, draft: Draft) -> None:
    """Remember the text that mail was asked for with, so that a later edit can be told."""
    if draft.fault or not draft.version:
        return
    place = (draft.kind.name, draft.version, draft.locale)
    used = (*place, outbox.renderer.digest(*place))
    if used in outbox.noted_templates:
        return
    row = dict(zip(("kind", "version", "locale", "digest"), used, strict=True))
    if conn.execute(select(UsedTemplate.id).filter_by(**row).limit(1)).first():
        outbox.noted_templates.add(used)
    else:
        # Not marked as noted yet: the caller may roll back.
        conn.execute(insert(UsedTemplate), row)


def edited(conn: Connection, renderer: Renderer) -> list[UsedTemplate]:
    """The used texts that the folders no longer hold."""
    found = []
    for used in db.fetch(conn, select(UsedTemplate).order_by(UsedTemplate.id)):
        kind = renderer.kinds.get(used.kind)
        is_there = kind and not kind.fault and used.locale in kind.versions.get(used.version, ())
        if is_there and used.digest != renderer.digest(used.kind, used.version, used.locale):
            found.append(used)
    return found


def accept_edits(conn: Connection, renderer: Renderer, kind: str) -> int:
    edits = [used for used in edited(conn, renderer) if used.kind == kind]
    for used in edits:
        digest = renderer.digest(used.kind, used.version, used.locale)
        conn.execute(update(UsedTemplate).filter_by(id=used.id).values(digest=digest))
    return len(edits)


def move(conn: Connection, outbox: Outbox, job: Job, version: int, *, actor: str) -> None:
    """Pin a locked job that is pending or failed to another version."""
    if job.status not in (Status.PENDING, Status.FAILED):
        raise wrong_status(job)
    if job.status is Status.PENDING and (job.maybe_sent or job.doubt_since):
        raise Refused("maybe_sent", "It may have arrived, so its retry must be the same mail.")
    conn.execute(update(Job).filter_by(id=job.id).values(_pinned(outbox, job, version)))
    detail = {"from_version": job.template_version, "version": version}
    append(conn, [NewEvent(job.id, db.now(conn), EventType.MOVED, actor, detail=detail)])


def requeue(conn: Connection, outbox: Outbox, job_id: str, *, actor: str) -> Job:
    """A job that came while its kind was broken also takes the mended kind's rules and version."""
    job = find_job(conn, job_id)
    if not job or job.attempts or job.reason is not Reason.RENDER_ERROR:
        return transitions.requeue(conn, job_id, actor=actor)
    if refusal := requeue_refusal(conn, job):
        raise refusal
    columns = _as_mended(conn, outbox, job)
    job = transitions.requeue(conn, job_id, actor=actor)
    conn.execute(update(Job).filter_by(id=job.id).values(columns))
    return job


def _as_mended(conn: Connection, outbox: Outbox, job: Job) -> dict[str, Any]:
    outbox.renderer.refresh()
    kind = outbox.renderer.find(job.kind)
    if kind is None or kind.fault:
        raise Refused("render_error", f"Its kind, {job.kind}, must be mended first.")
    due_at = max(job.due_at, db.now(conn))
    deadline = policy.deadline(due_at, kind.deadline_seconds, job.expires_at)
    columns = rules_of(kind) | {"next_attempt_at": due_at, "deadline_at": deadline}
    if not job.template_version:
        return columns
    # While the current version is broken, a job that was moved off it stays where it is.
    is_broken = kind.name in outbox.renderer.faults()
    return columns | _pinned(outbox, job, job.template_version if is_broken else kind.version)


def _pinned(outbox: Outbox, job: Job, version: int) -> dict[str, Any]:
    try:
        secrets = outbox.vault.open(job.secrets)
        locale = outbox.renderer.pick_locale(job.kind, version, job.locale)
        values = job.variables | secrets
        trial = outbox.renderer.check(job.kind, version, locale, values, job.created_at)
    except SecretsUnreadable as error:
        raise Refused("link_dead", str(error)) from None
    except RenderError as error:
        raise Refused("render_error", f"Version {version} cannot render it: {error}.") from None
    subject = subject_to_show(trial.subject, secrets)
    return {"template_version": version, "locale": locale, "subject": subject}
