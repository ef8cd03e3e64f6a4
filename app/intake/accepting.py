"""Turns drafts into jobs, in the caller's transaction: lock their keys, decide, then write."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection, select

from app.base import db
from app.base.vocabulary import Reason, SkipReason
from app.intake import new_jobs, new_messages, versions
from app.intake.context import Door, Origin
from app.intake.deciding import Decisions
from app.intake.drafts import Draft, Outbox
from app.intake.email_request import KeyConflict
from app.outbox import dedupe, schedule, transitions
from app.outbox.job_json import JobView
from app.outbox.models import Job
from app.outbox.recipients import Skipped, count_skipped


def accept(
    conn: Connection, outbox: Outbox, drafts: Sequence[Draft], origin: Origin
) -> list[JobView | KeyConflict]:
    """For each draft its first recipient's job, or the conflict for which nothing was written."""
    mails = [(draft, new_jobs.jobs_of(conn, outbox, draft, origin)) for draft in drafts]

    wanted = {key: new.job.id for _, jobs in mails for new in jobs for key in new.keys}
    locked, now = dedupe.lock_keys(conn, wanted)
    used = {key: job_id for key, job_id in locked.items() if job_id != wanted[key]}
    # A job that may be replaced must not start to leave while we decide when its successor is due.
    may_replace = origin.door is Door.SMTP or any(draft.request.replace for draft in drafts)
    earlier = _jobs_by_id(conn, used.values(), lock=may_replace)

    decided = Decisions(outbox, origin, {key: earlier[id] for key, id in used.items()}, now)
    answers = [decided.decide(draft, jobs) for draft, jobs in mails]

    for draft in decided.taken.values():
        versions.note_use(conn, outbox, draft)
    new_messages.store(conn, outbox.vault, decided.taken, now)
    ended = new_jobs.store(conn, outbox, decided.new, origin.actor)
    dedupe.pass_keys(conn, locked, {key: job.id for key, job in decided.latest.items()})
    _supersede(conn, decided, origin)
    hurried = _count_repeats(conn, decided, origin, now)

    changed = _jobs_by_id(conn, ended | hurried | decided.superseded)
    return [
        answer if isinstance(answer, KeyConflict) else _view(draft, answer, changed)
        for draft, answer in zip(drafts, answers, strict=True)
    ]


def copy(conn: Connection, outbox: Outbox, job: Job, trigger: str, origin: Origin) -> JobView:
    """A new job for the very mail of one that has ended."""
    new = new_jobs.copy_of(outbox, job, trigger, origin)
    _, now = dedupe.lock_keys(conn, {new.job.dedupe_key: new.job.id})
    new_jobs.set_times(new.job, now, None)
    new_jobs.store(conn, outbox, [new], origin.actor)
    return JobView.of(transitions.lock_job(conn, new.job.id))


def _jobs_by_id(conn: Connection, ids: Collection[str], *, lock: bool = False) -> dict[str, Job]:
    if not ids:
        return {}
    query = select(Job).where(Job.id.in_({*ids})).order_by(Job.id)
    return {job.id: job for job in db.fetch(conn, db.locking(conn, query) if lock else query)}


def _supersede(conn: Connection, decided: Decisions, origin: Origin) -> None:
    if decided.superseded or decided.superseded_groups:
        their_others = Job.group_id.in_(decided.superseded_groups) & Job.copy_of.is_(None)
        replaced = Job.id.in_(decided.superseded) | their_others
        transitions.cancel_open(conn, replaced, Reason.SUPERSEDED, actor=origin.actor)


def _count_repeats(conn: Connection, decided: Decisions, origin: Origin, now: datetime) -> set[str]:
    """Returns the jobs whose waiting retry a person's repeat made due."""
    # A member of staff is told that the mail exists. Their click was no request to count.
    if decided.repeats and not origin.actor.startswith("staff:"):
        skipped = [
            Skipped(job.recipient, job.kind, SkipReason.DUPLICATE, holder.id, job.trigger)
            for job, holder in decided.repeats
        ]
        count_skipped(conn, skipped, now)
    holders = [holder for _, holder in decided.repeats if origin.by_person]
    return {job.id for job in holders if schedule.hurry(conn, job, now, actor=origin.actor)}


def _view(draft: Draft, answer: list[tuple[Job, bool]], changed: Mapping[str, Job]) -> JobView:
    first, *others = (
        JobView.of(changed.get(job.id, job), duplicate=is_repeat) for job, is_repeat in answer
    )
    if draft.message:
        first = replace(first, other_jobs=tuple(others))
    return replace(first, warnings=tuple(draft.warnings)) if draft.warnings else first
