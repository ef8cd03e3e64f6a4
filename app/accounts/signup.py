"""A visitor's requests for mail: signup, resend and forgot."""

from dataclasses import dataclass

from sqlalchemy import Connection, select, update
from werkzeug.exceptions import TooManyRequests

from app.accounts import links, mail, notices
from app.accounts.mail import Occasion
from app.accounts.models import Form, Link, Notice, Purpose
from app.accounts.notices import NoticeRow, jobs_asked_for
from app.accounts.stages import Stage, stage_of
from app.accounts.users import UserRow, find_user, lock_or_add_user, lock_user
from app.base import db
from app.base.vocabulary import Reason, SkipReason, Status
from app.outbox.dedupe import holds_key, latest_job_id
from app.outbox.job_json import find_job
from app.outbox.models import Job
from app.outbox.recipients import record_skipped
from app.web.limits import Limit

ACCOUNT_EXISTS = "account_exists"
# A client may be a whole office behind one address.
MAIL_BY_CLIENT = Limit("mail", "60/minute;600/hour")
SIGNUP_MAIL_TO_ADDRESS = Limit("signup-to", "6/hour;20/day")
FORGOT_MAIL_TO_ADDRESS = Limit("forgot-for", "10/hour;30/day")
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
    _count_new_mail(conn, SIGNUP_MAIL_TO_ADDRESS, _kind_for(Form.SIGNUP, user), user, occasion)
    if user.verified_at:
        job = mail.send(ACCOUNT_EXISTS, user, occasion)
    else:
        job = mail.send_link(conn, user, occasion, name)
    notice = notices.post_signup_notice(conn, browser, address, name, job)
    if job.duplicate:
        conn.execute(update(Link).where(Link.job_id.in_(_own_jobs(conn, notice))).values(name=name))
    return Asked(notice.id, job.duplicate and (job.status is Status.SENT or job.maybe_sent))


def _count_new_mail(
    conn: Connection, limit: Limit, kind: str, user: UserRow, occasion: Occasion
) -> None:
    """Impatient taps use nothing up, and a mail that we could not send hands its turn on."""
    last = find_job(conn, latest_job_id(conn, mail.dedupe_key(kind, user, occasion)) or "")
    if not (last and (holds_key(last, db.now(conn)) or stage_of(conn, last) is Stage.NOT_SENT)):
        limit.count(user.address)


def withdraw(conn: Connection, notice: NoticeRow) -> None:
    """The visitor has corrected this signup's address, which may well be a stranger's."""
    if user := lock_user(conn, notice.address):
        # A link that another browser asked for too stays live, without this visitor's name.
        named = update(Link).where(Link.user_id == user.id, Link.name == notice.name)
        conn.execute(named.values(name=None))
    links.end_mail(conn, _own_jobs(conn, notice), Reason.SUPERSEDED)
    theirs = update(Notice).filter_by(address=notice.address, browser=notice.browser)
    conn.execute(theirs.values(job_ids=[], name=None))


def _own_jobs(conn: Connection, notice: NoticeRow) -> list[str]:
    """The mail that nobody else asked for. A stranger must not rename or cancel the owner's."""
    own = jobs_asked_for(conn, notice) - jobs_asked_for(conn, notice, by_others=True)
    return [*conn.scalars(select(Job.id).where(Job.id.in_(own), Job.trigger != mail.SUPPORT))]


def ask_for_reset(conn: Connection, address: str, browser: str, occasion: Occasion) -> Asked:
    """The answer depends on this browser's own requests alone, never on the account."""
    user, job_ids = lock_user(conn, address), []
    kind = _kind_for(Form.FORGOT, user)
    if user is None:
        record_skipped(conn, address, kind, SkipReason.NO_ACCOUNT, trigger=occasion.trigger)
    else:
        try:
            _count_new_mail(conn, FORGOT_MAIL_TO_ADDRESS, kind, user, occasion)
        except TooManyRequests:
            # Only an account can reach this limit, so support is told of it and the visitor not.
            record_skipped(conn, address, kind, SkipReason.RATE_LIMITED, trigger=occasion.trigger)
        else:
            signup = {"address": address, "browser": browser, "form": Form.SIGNUP}
            own_name = conn.scalar(select(Notice.name).filter_by(**signup))
            job = mail.send_link(conn, user, occasion, own_name or links.typed_name(conn, user.id))
            # A verification carries a signup on, and is confirmed or withdrawn with it.
            job_ids = [job.id] if kind == Purpose.VERIFICATION else []
    return Asked(*notices.post_forgot_notice(conn, browser, address, job_ids))


def record_refusal(conn: Connection, form: Form, address: str, trigger: str, client: str) -> None:
    if not RECORDED_REFUSALS_BY_CLIENT.take(client):
        kind = _kind_for(form, find_user(conn, address))
        record_skipped(conn, address, kind, SkipReason.RATE_LIMITED, trigger=trigger)


def _kind_for(form: Form, user: UserRow | None) -> str:
    if form is Form.FORGOT:
        return mail.link_purpose(user) if user else Purpose.RESET
    return ACCOUNT_EXISTS if user and user.verified_at else Purpose.VERIFICATION
