"""A visitor's requests for mail: signup, resend and forgot."""

from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection, select, update
from werkzeug.exceptions import TooManyRequests

from app.accounts import mail, notices
from app.accounts.mail import Occasion
from app.accounts.models import Form, Link, Notice, Purpose
from app.accounts.notices import NoticeRow
from app.accounts.users import find_user, lock_or_add_user, lock_user
from app.base.vocabulary import Reason, SkipReason, Status
from app.outbox import transitions
from app.outbox.dedupe import latest_job_id
from app.outbox.job_json import find_job
from app.outbox.models import Job
from app.outbox.recipients import record_skipped
from app.web.limits import Limit

ACCOUNT_EXISTS = "account_exists"
# A client may be a whole office behind one address.
MAIL_BY_CLIENT = Limit("mail", "60/minute;600/hour")
SIGNUP_MAIL_TO_ADDRESS = Limit("signup-to", "6/hour;20/day")
FORGOT_FOR_ADDRESS = Limit("forgot-for", "10/hour;30/day")
# Refusals are written down for support, but a flood must not fill the database.
RECORDED_REFUSALS_BY_CLIENT = Limit("refused", "600/hour")


@dataclass(frozen=True)
class Asked:
    notice_id: str
    # It came within the cooldown of an earlier mail.
    too_soon: bool


def sign_up(
    conn: Connection, address: str, name: str | None, browser: str, occasion: Occasion
) -> Asked:
    user = lock_or_add_user(conn, address, occasion.locale)
    kind = ACCOUNT_EXISTS if user.verified_at else Purpose.VERIFICATION
    earlier = find_job(conn, latest_job_id(conn, mail.dedupe_key(kind, user, occasion)) or "")
    if user.verified_at:
        job = mail.send(ACCOUNT_EXISTS, user, occasion)
    else:
        job = mail.send_link(conn, user, occasion, name)
    # Impatient taps use nothing up, and a mail that we could not send hands its turn on.
    if not job.duplicate and not (earlier and notices.was_not_sent(earlier)):
        SIGNUP_MAIL_TO_ADDRESS.count(address)
    notice = notices.post_signup_notice(conn, browser, address, name, job)
    if job.duplicate:
        conn.execute(update(Link).where(Link.job_id.in_(_own_jobs(conn, notice))).values(name=name))
    return Asked(notice.id, job.duplicate and job.status is Status.SENT)


def withdraw(conn: Connection, notice: NoticeRow) -> None:
    """The visitor has corrected this signup's address, so its unsent mail must not go."""
    lock_user(conn, notice.address)
    transitions.cancel_open(
        conn, Job.id.in_(_own_jobs(conn, notice)), Reason.SUPERSEDED, actor="app"
    )


def _own_jobs(conn: Connection, notice: NoticeRow) -> list[str]:
    """The mail that nobody else asked for. A stranger must not rename or cancel the owner's."""
    others = select(Notice.job_ids).where(Notice.address == notice.address, Notice.id != notice.id)
    own = set(notice.job_ids).difference(*conn.scalars(others))
    return [*conn.scalars(select(Job.id).where(Job.id.in_(own), Job.trigger != mail.SUPPORT))]


def ask_for_reset(conn: Connection, address: str, browser: str, occasion: Occasion) -> Asked:
    """The answer depends on this browser's own requests alone, never on the account."""
    # Every request counts: sparing duplicates would show which addresses get mail.
    FORGOT_FOR_ADDRESS.count(address)
    if user := lock_user(conn, address):
        mail.send_link(conn, user, occasion)
    else:
        reason = SkipReason.NO_ACCOUNT
        record_skipped(conn, address, Purpose.RESET, reason, trigger=occasion.trigger)
    return Asked(*notices.post_forgot_notice(conn, browser, address))


def record_refusal(conn: Connection, form: Form, address: str, trigger: str, client: str) -> None:
    with suppress(TooManyRequests):
        RECORDED_REFUSALS_BY_CLIENT.count(client)
        user = find_user(conn, address)
        if form is Form.FORGOT:
            kind: str = mail.link_purpose(user) if user else Purpose.RESET
        else:
            kind = ACCOUNT_EXISTS if user and user.verified_at else Purpose.VERIFICATION
        record_skipped(conn, address, kind, SkipReason.RATE_LIMITED, trigger=trigger)
