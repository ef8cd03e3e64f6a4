"""What one browser has asked for one address, and how far its signup has come."""

import math
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, Row, select, update

from app.accounts.models import Form, Link, Notice, Purpose, User
from app.accounts.stages import NOTICE_LASTS, Progress, Stage, progress_of_job
from app.base import db
from app.base.vocabulary import Status
from app.outbox.dedupe import left_at
from app.outbox.job_json import JobView, find_job
from app.providers.replies.table import FULL_MAILBOX_RULES
from app.web.logins import new_token, token_in

NoticeRow = Row[*tuple[Any, ...]]

FORGOT_COOLDOWN = timedelta(minutes=1)
_JOBS_KEPT = 50


def post_signup_notice(
    conn: Connection, browser: str, address: str, name: str | None, job: JobView
) -> NoticeRow:
    now = db.now(conn)
    notice = _lock_or_add(conn, Form.SIGNUP, browser, address, name, now)
    lapsed = notice.asked_at <= now - NOTICE_LASTS
    if job.id in notice.job_ids and job.status is not Status.PENDING and not lapsed:
        return notice
    return _renew(conn, notice, [job.id], now)


def post_forgot_notice(
    conn: Connection, browser: str, address: str, job_ids: list[str]
) -> tuple[str, bool]:
    """Its page shows nothing of the jobs. Returns its id, and whether it was only just asked."""
    now = db.now(conn)
    notice = _lock_or_add(conn, Form.FORGOT, browser, address, None, now - FORGOT_COOLDOWN)
    too_soon = notice.asked_at > now - FORGOT_COOLDOWN
    _renew(conn, notice, job_ids, notice.asked_at if too_soon else now)
    return notice.id, too_soon


def forgot_cooldown(conn: Connection, notice: NoticeRow) -> int:
    return _seconds_until(notice.asked_at + FORGOT_COOLDOWN, db.now(conn))


def _seconds_until(moment: datetime, now: datetime) -> int:
    return max(math.ceil((moment - now).total_seconds()), 0)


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


def _renew(conn: Connection, notice: NoticeRow, new_ids: list[str], at: datetime) -> NoticeRow:
    job_ids = [*dict.fromkeys([*notice.job_ids, *new_ids])][-_JOBS_KEPT:]
    renewed = update(Notice).where(Notice.id == notice.id).values(job_ids=job_ids, asked_at=at)
    return conn.execute(renewed.returning(Notice.__table__)).one()


def find_notice(conn: Connection, form: Form, browser: str, notice_id: str) -> NoticeRow | None:
    return conn.execute(
        select(Notice).where(
            Notice.id == token_in(notice_id),
            Notice.form == form,
            Notice.browser == browser,
            Notice.asked_at > db.now(conn) - NOTICE_LASTS,
        )
    ).first()


def jobs_asked_for(conn: Connection, notice: NoticeRow, *, by_others: bool = False) -> set[str]:
    """At either form, for the notice's address: by its browser, or by all others."""
    whose = Notice.browser != notice.browser if by_others else Notice.browser == notice.browser
    lists = conn.scalars(select(Notice.job_ids).where(Notice.address == notice.address, whose))
    return {job_id for job_ids in lists for job_id in job_ids}


def progress_of(conn: Connection, notice: NoticeRow) -> Progress:
    if not notice.job_ids:
        return Progress(Stage.WITHDRAWN)
    # Read before the links: confirming cancels the job, which must never be seen alone.
    job = find_job(conn, notice.job_ids[-1])
    if _was_confirmed(conn, notice):
        return Progress(Stage.CONFIRMED)
    if job is None:
        return Progress(Stage.UNDELIVERABLE)
    now = db.now(conn)
    progress = progress_of_job(conn, job, now - notice.asked_at)
    if left := left_at(job):
        # Never from before this browser asked: that would tell of someone else's request.
        free_at = max(left, notice.asked_at) + timedelta(seconds=job.cooldown_seconds or 0)
        return replace(progress, cooldown=_seconds_until(free_at, now))
    return replace(progress, is_mailbox_full=job.last_rule in FULL_MAILBOX_RULES)


def _was_confirmed(conn: Connection, notice: NoticeRow) -> bool:
    """By a link that this browser asked for or used. Any other would reveal the account."""
    is_its_own = Link.job_id.in_(jobs_asked_for(conn, notice)) | (Link.used_by == notice.browser)
    used = (
        select(Link.job_id)
        .join(User, User.id == Link.user_id)
        .where(User.address == notice.address, Link.purpose == Purpose.VERIFICATION, is_its_own)
        # Signing up again after confirming starts afresh, like any other signup.
        .where(Link.used_at >= notice.asked_at)
    )
    return conn.execute(used).first() is not None
