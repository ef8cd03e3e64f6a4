"""Turns drafts into jobs, one for each recipient, in the caller's transaction."""

import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, select

from app.addresses.normal_form import hash_of_normal
from app.base import db
from app.base.setting_types import split_sender
from app.base.vocabulary import NamedBy, Reason, SkipReason
from app.intake import new_jobs, new_messages, versions
from app.intake.drafts import Draft, Outbox
from app.intake.email_request import KeyConflict
from app.intake.new_jobs import NewJob
from app.outbox import dedupe, schedule, transitions
from app.outbox.job_json import JobView, iso
from app.outbox.models import Job
from app.outbox.recipients import record_skipped, remember_recipients
from app.outbox.suppressions import stop_reason
from app.providers.replies.scrubbing import scrub


@dataclass(frozen=True)
class Origin:
    """Where a request came from."""

    actor: str = "app"
    request_id: str | None = None
    # A person asking again: a held key is never a conflict, and a waiting retry is hurried.
    by_person: bool = False

    @property
    def source(self) -> str | None:
        return self.actor.removeprefix("api:") if self.actor.startswith("api:") else None

    @property
    def is_staff(self) -> bool:
        return self.actor.startswith("staff:")


def accept(
    conn: Connection, outbox: Outbox, drafts: Sequence[Draft], origin: Origin
) -> list[JobView | KeyConflict]:
    """For each draft its first recipient's job, or the conflict for which nothing was written."""
    return _Intake(conn, outbox, origin).accept(drafts)


def copy(conn: Connection, outbox: Outbox, job: Job, trigger: str, origin: Origin) -> JobView:
    """A new job for the very mail of one that has ended."""
    return _Intake(conn, outbox, origin).copy(job, trigger)


def _new_ids(count: int) -> Iterator[str]:
    """The time keeps new index entries together; 80 random bits keep each id unguessable."""
    start, random = f"job_{int(time.time() * 1000):012x}", secrets.token_hex(10 * count)
    return (start + random[at : at + 20] for at in range(0, len(random), 20))


class _Intake:
    """Collects new jobs, so that a batch is stored in a few statements."""

    # The database's time, which comes with the first keys.
    _now: datetime

    def __init__(self, conn: Connection, outbox: Outbox, origin: Origin) -> None:
        self._conn = conn
        self._outbox = outbox
        self._origin = origin
        # The latest job of each key that this transaction has locked.
        self._latest: dict[str, str] = {}
        self._fingerprints: dict[str, list[str]] = {}
        self._unstored: list[NewJob] = []
        self._unstored_messages: dict[str, Draft] = {}
        # What is wrong with the kind of a new job.
        self._faults: dict[str, str | None] = {}
        # What answers each new job: itself, or the holder of its key.
        self._answers: dict[str, JobView] = {}

    def accept(self, drafts: Sequence[Draft]) -> list[JobView | KeyConflict]:
        ids = _new_ids(sum(len(draft.recipients) for draft in drafts))
        groups = [self._jobs_of(draft, ids) for draft in drafts]
        self._now = self._lock_keys([jobs[0] for jobs in groups])
        if any(self._latest[jobs[0].dedupe_key] != jobs[0].id for jobs in groups):
            # The jobs will be stored in several steps. New addresses must be locked in one order.
            remember_recipients(self._conn, [job.recipient for jobs in groups for job in jobs])
        conflicts = [self._admit(draft, jobs) for draft, jobs in zip(drafts, groups, strict=True)]
        self._store()
        return [
            conflict or self._answer(draft, jobs)
            for draft, jobs, conflict in zip(drafts, groups, conflicts, strict=True)
        ]

    def copy(self, job: Job, trigger: str) -> JobView:
        (job_id,) = _new_ids(1)
        same = {name: getattr(job, name) for name in new_jobs.COLUMNS}
        anew: dict[str, Any] = {
            "id": job_id,
            "copy_of": job.id,
            "trigger": trigger,
            "request_id": self._origin.request_id,
            "dedupe_key": f"copy:{job.id}:{secrets.token_hex(4)}",
            "key_is_derived": False,
            # An inbox hides a second mail with the same Message-ID.
            "message_id": self._message_id(job_id, None),
            "due_at": None,
        }
        # The original may have come while its kind was broken, and then has none of its rules.
        kind = self._outbox.renderer.find(job.kind)
        if kind and kind.fault:
            self._faults[job_id] = scrub(kind.fault)
        elif kind:
            anew |= versions.rules_of(kind)
        self._unstored.append(NewJob(**same | anew))
        self._now = self._lock_keys(self._unstored)
        self._store()
        return self._answers[job_id]

    def _message_id(self, job_id: str, sender: str | None) -> str:
        address = split_sender(sender or self._outbox.default_sender)[1]
        return f"<{job_id}@{address.partition('@')[2]}>"

    def _jobs_of(self, draft: Draft, ids: Iterator[str]) -> list[NewJob]:
        request, kind, message = draft.request, draft.kind, draft.message
        sealed = self._outbox.vault.seal(request.secrets) if request.secrets else None
        given_id = message and message.head.get("Message-ID")
        jobs: list[NewJob] = []
        for address, listed_as in draft.recipients.items():
            job_id, hashed = next(ids), hash_of_normal(address)
            content: list[Any] = [kind.name, address, draft.locale, request.variables]
            content += [request.secrets, request.send_at and iso(request.send_at)]
            if message and request.dedupe_key:
                content += [message.digest, [*draft.recipients]]
            elif message:
                # A relay never swallows mail: with no Message-ID, equal text is two mails.
                content += [message.digest, given_id or ("" if draft.version else job_id)]
            fingerprints = self._fingerprints[job_id] = self._outbox.vault.fingerprints(content)
            if request.dedupe_key:
                key = request.dedupe_key + (f":{hashed[:12]}" if jobs else "")
            else:
                key = dedupe.derive_key(self._conn, kind.name, fingerprints)
            jobs.append(
                NewJob(
                    id=job_id,
                    kind=kind.name,
                    template_version=draft.version,
                    locale=draft.locale,
                    recipient=address,
                    address_hash=hashed,
                    variables=request.variables,
                    secrets=sealed,
                    has_secrets=bool(sealed),
                    message_id=given_id or self._message_id(job_id, draft.sender or kind.sender),
                    subject=draft.subject,
                    tags=request.tags or None,
                    listed_as=listed_as if message else None,
                    message_size=len(message.mime) if message else None,
                    user_id=request.user_id,
                    trigger=request.trigger,
                    request_id=self._origin.request_id,
                    source=self._origin.source,
                    named_by=NamedBy.CALLER if request.kind else NamedBy.NONE,
                    dedupe_key=key,
                    key_is_derived=request.dedupe_key is None,
                    fingerprint=fingerprints[0],
                    **versions.rules_of(kind),
                    due_at=request.send_at,
                    expires_at=request.expires_at,
                )
            )
        return jobs

    def _lock_keys(self, jobs: Sequence[NewJob]) -> datetime:
        wanted = {job.dedupe_key: job.id for job in reversed(jobs)}
        latest, now = dedupe.lock_keys(self._conn, wanted)
        self._latest |= latest
        return now

    def _admit(self, draft: Draft, jobs: list[NewJob]) -> KeyConflict | None:
        """The first recipient's key alone can conflict, so that a mail is taken whole or not."""
        holder_id = self._latest[jobs[0].dedupe_key]
        try:
            new = jobs[:1] if self._take_key(draft, jobs[0], may_conflict=True) else []
        except KeyConflict as conflict:
            return conflict
        if others := jobs[1:]:
            self._lock_keys(others)
            new += [job for job in others if self._take_key(draft, job, may_conflict=False)]
        if draft.request.replace and draft.request.dedupe_key and holder_id != jobs[0].id:
            self._supersede_the_rest(holder_id, jobs)
        if new and draft.message:
            self._unstored_messages[new[0].id] = draft
            for job in new:
                job.group_id, job.message_id = new[0].id, new[0].message_id
        versions.note_use(self._conn, self._outbox, draft)
        self._faults |= {job.id: draft.fault for job in new}
        self._unstored += new
        return None

    def _take_key(self, draft: Draft, job: NewJob, *, may_conflict: bool) -> bool:
        """False when the key's holder answers for the job."""
        conn, request, actor = self._conn, draft.request, self._origin.actor
        if self._latest[job.dedupe_key] == job.id:
            return True
        self._store()
        if latest := db.fetch_first(conn, select(Job).filter_by(id=self._latest[job.dedupe_key])):
            is_repeat = self._origin.by_person or latest.fingerprint in self._fingerprints[job.id]
            # The same content that may arrive, or has, is a repeat even so: the caller is retrying.
            never_left = latest.reason is not None and not latest.maybe_sent
            replaces = request.replace and (not is_repeat or never_left)
            if dedupe.holds_key(latest, self._now) and not replaces:
                if is_repeat:
                    self._answers[job.id] = self._count_duplicate(job, latest)
                    return False
                if may_conflict:
                    raise KeyConflict(latest.id)
            # Without its key it cannot be requeued, and these leave nothing to look into.
            if request.replace or latest.reason in (Reason.EXHAUSTED, Reason.EXPIRED):
                transitions.cancel_open(conn, Job.id == latest.id, Reason.SUPERSEDED, actor=actor)
            if request.replace == "after_cooldown":
                self._wait_out_cooldown(job, transitions.lock_job(conn, latest.id))
        dedupe.pass_key(conn, job.dedupe_key, job.id)
        self._latest[job.dedupe_key] = job.id
        return True

    def _supersede_the_rest(self, holder_id: str, jobs: list[NewJob]) -> None:
        """A replaced mail's other recipients have keys of their own, which `jobs` may not take."""
        if group_id := self._conn.scalar(select(Job.group_id).filter_by(id=holder_id)):
            kept = [self._answers[job.id].id for job in jobs if job.id in self._answers]
            rest = (Job.group_id == group_id) & Job.copy_of.is_(None) & Job.id.not_in(kept)
            transitions.cancel_open(self._conn, rest, Reason.SUPERSEDED, actor=self._origin.actor)

    def _count_duplicate(self, job: NewJob, holder: Job) -> JobView:
        conn, why = self._conn, SkipReason.DUPLICATE
        # A member of staff is told that the mail exists. Their click was no request to count.
        if not self._origin.is_staff:
            record_skipped(
                conn, job.recipient, job.kind, why, trigger=job.trigger, job_id=holder.id
            )
        if self._origin.by_person and schedule.hurry(
            conn, holder, self._now, actor=self._origin.actor
        ):
            holder = transitions.lock_job(conn, holder.id)
        return JobView.of(holder, duplicate=True)

    def _wait_out_cooldown(self, job: NewJob, replaced: Job) -> None:
        """One mail in each cooldown, with the newest link, however often a person clicks."""
        cooldown = timedelta(seconds=job.cooldown_seconds or 0)
        if replaced.sent_at or replaced.handing_over or replaced.maybe_sent:
            free_at = (replaced.sent_at or replaced.handed_over_at or self._now) + cooldown
        else:
            # It never left, and may itself have been waiting for a cooldown to end.
            free_at = min(replaced.due_at, self._now + cooldown)
        if job.expires_at is None or free_at < job.expires_at:
            job.due_at = max(job.due_at or free_at, free_at)

    def _store(self) -> None:
        conn, actor = self._conn, self._origin.actor
        new_messages.store(conn, self._outbox.vault, self._unstored_messages, self._now)
        stored = new_jobs.store(conn, self._unstored, actor, self._now)
        for job, (view, is_listed) in zip(self._unstored, stored, strict=True):
            if stop := stop_reason(conn, self._outbox.allow_list, job, is_listed=is_listed):
                transitions.cancel(conn, job.id, stop, actor=actor)
                view = JobView.of(transitions.lock_job(conn, job.id))
            elif fault := self._faults.get(job.id):
                transitions.keep_for_mending(conn, job.id, fault, actor=actor)
                view = JobView.of(transitions.lock_job(conn, job.id))
            self._answers[job.id] = view
        self._unstored, self._unstored_messages = [], {}

    def _answer(self, draft: Draft, jobs: list[NewJob]) -> JobView:
        first, *others = (self._answers[job.id] for job in jobs)
        other_jobs = tuple(others) if draft.message else None
        if other_jobs is None and not draft.warnings:
            return first
        return replace(first, other_jobs=other_jobs, warnings=tuple(draft.warnings))
