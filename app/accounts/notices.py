"""What a browser is told about the mail it asked for: never the kind, nor why one was stopped."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import Any

from sqlalchemy import Connection, Row, select, update

from app.accounts.models import Form, Link, Notice
from app.base import db
from app.base.vocabulary import Delivery, Ending, Reason, Status
from app.outbox.job_json import JobView, find_job
from app.outbox.models import Job
from app.outbox.states import is_probably_delivered, state_of
from app.web.logins import new_token, token_in

NoticeRow = Row[*tuple[Any, ...]]

NOTICE_LASTS = timedelta(days=7)
POLLED_FOR = timedelta(minutes=30)
# Untried for this long, a mail is late: the provider is blocked, or no worker runs.
LATE_AFTER = timedelta(seconds=30)
FORGOT_COOLDOWN = timedelta(minutes=1)
_JOBS_KEPT = 50
# A stopped mail must read like a refused one. Every other reason says nothing of the address.
_ABOUT_THE_ADDRESS = (
    Reason.BAD_ADDRESS,
    Reason.REJECTED,
    Reason.SUPPRESSED,
    Reason.UNSUBSCRIBED,
    Reason.NOT_ALLOWED,
)


class Stage(StrEnum):
    QUEUED = auto()
    SENT = auto()
    DELIVERED = auto()
    DELAYED = auto()
    UNDELIVERABLE = auto()
    NOT_SENT = auto()
    CONFIRMED = auto()


_POLL_SECONDS = {
    Stage.QUEUED: 1,
    Stage.DELAYED: 3,
    Stage.SENT: 5,
    Stage.DELIVERED: 5,
    # Support may requeue it.
    Stage.UNDELIVERABLE: 10,
    Stage.NOT_SENT: 10,
}


@dataclass(frozen=True)
class Progress:
    stage: Stage
    # None when it is no longer polled.
    poll_seconds: int | None = None
    # Seconds until a resend would make a new mail.
    cooldown: int = 0

    @property
    def mark(self) -> str:
        """Differs whenever the page must be redrawn."""
        return f"{self.stage}-{self.poll_seconds or 0}"


def post_signup_notice(
    conn: Connection, browser: str, address: str, name: str | None, job: JobView
) -> NoticeRow:
    now = db.now(conn)
    notice = _lock_or_add(conn, Form.SIGNUP, browser, address, name, now)
    earlier = notice.job_ids
    lapsed = notice.asked_at <= now - NOTICE_LASTS
    if job.id in earlier and job.status is not Status.PENDING and not lapsed:
        return notice
    # Signing up again after confirming starts afresh, like any other signup.
    kept = [] if _was_confirmed(conn, earlier) else earlier
    job_ids = [*dict.fromkeys([*kept, job.id])][-_JOBS_KEPT:]
    renewed = update(Notice).where(Notice.id == notice.id).values(job_ids=job_ids, asked_at=now)
    return conn.execute(renewed.returning(Notice.__table__)).one()


def post_forgot_notice(conn: Connection, browser: str, address: str) -> tuple[str, bool]:
    """It knows of no job. Returns its id, and whether this browser has only just asked."""
    now = db.now(conn)
    notice = _lock_or_add(conn, Form.FORGOT, browser, address, None, now - FORGOT_COOLDOWN)
    too_soon = notice.asked_at > now - FORGOT_COOLDOWN
    if not too_soon:
        conn.execute(update(Notice).where(Notice.id == notice.id).values(asked_at=now))
    return notice.id, too_soon


def forgot_cooldown(conn: Connection, notice: NoticeRow) -> int:
    return max(math.ceil((notice.asked_at + FORGOT_COOLDOWN - db.now(conn)).total_seconds()), 0)


def _lock_or_add(
    conn: Connection, form: Form, browser: str, address: str, name: str | None, asked_at: datetime
) -> NoticeRow:
    """The same notice each time this browser asks."""
    fields = {"address": address, "browser": browser, "form": form}
    return conn.execute(
        db.upsert(conn, Notice)
        .values(id=new_token(), name=name, job_ids=[], asked_at=asked_at, **fields)
        .on_conflict_do_update(index_elements=[*fields], set_={"name": name})
        .returning(Notice.__table__)
    ).one()


def find_notice(conn: Connection, form: Form, browser: str, notice_id: str) -> NoticeRow | None:
    return conn.execute(
        select(Notice).where(
            Notice.id == token_in(notice_id),
            Notice.form == form,
            Notice.browser == browser,
            Notice.asked_at > db.now(conn) - NOTICE_LASTS,
        )
    ).first()


def progress_of(conn: Connection, notice: NoticeRow) -> Progress:
    # Read before the links: confirming cancels the job, which must never be seen alone.
    job = find_job(conn, notice.job_ids[-1])
    if _was_confirmed(conn, notice.job_ids):
        return Progress(Stage.CONFIRMED)
    if job is None:
        return Progress(Stage.UNDELIVERABLE)
    now = db.now(conn)
    waited = now - notice.asked_at
    stage = _stage_of(job, waited)
    cooldown = 0
    if job.sent_at:
        # Never from before this browser asked: that would tell of someone else's request.
        since = (now - max(job.sent_at, notice.asked_at)).total_seconds()
        cooldown = max(math.ceil((job.cooldown_seconds or 0) - since), 0)
    return Progress(stage, _POLL_SECONDS[stage] if waited < POLLED_FOR else None, cooldown)


def _was_confirmed(conn: Connection, job_ids: list[str]) -> bool:
    used = select(Link.job_id).where(Link.job_id.in_(job_ids), Link.used_at.is_not(None))
    return conn.execute(used).first() is not None


def _stage_of(job: Job, waited: timedelta) -> Stage:
    state = state_of(job)
    if state in (Delivery.DELIVERED, Delivery.COMPLAINED):
        return Stage.DELIVERED
    # Kinds differ in what follows an unknown outcome, so the page must not.
    # `no_longer_needed`: an earlier mail reached them, and was used from another signup.
    if is_probably_delivered(job) or state in (Status.SENT, Reason.NO_LONGER_NEEDED):
        return Stage.SENT
    if state in (Status.PENDING, Status.PROCESSING):
        return Stage.DELAYED if job.last_ending or waited >= LATE_AFTER else Stage.QUEUED
    # A mail that was dismissed has lost its first reason, but not its last ending.
    if job.delivery or job.reason in _ABOUT_THE_ADDRESS or job.last_ending is Ending.RECIPIENT:
        return Stage.UNDELIVERABLE
    return Stage.NOT_SENT


def was_not_sent(job: Job) -> bool:
    """It has ended, through no fault of its address, and nothing left."""
    return _stage_of(job, timedelta(0)) is Stage.NOT_SENT
