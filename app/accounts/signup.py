"""A visitor's requests for mail: signup, resend and forgot."""

from contextlib import suppress
from dataclasses import dataclass

from sqlalchemy import Connection
from werkzeug.exceptions import TooManyRequests

from app.accounts import mail
from app.accounts.mail import Occasion
from app.accounts.models import Form, Purpose
from app.accounts.notices import post_notice
from app.accounts.users import find_user, lock_or_add_user, lock_user
from app.outbox.recipients import record_skipped
from app.vocabulary import SkipReason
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
    duplicate: bool


def sign_up(
    conn: Connection, address: str, name: str | None, browser: str, occasion: Occasion
) -> Asked:
    user = lock_or_add_user(conn, address, occasion.locale)
    if user.verified_at:
        job = mail.send(ACCOUNT_EXISTS, user, occasion)
    else:
        job = mail.send_link(conn, user, occasion, name)
    # Only real mail counts, so impatient taps use nothing up.
    if not job.duplicate:
        SIGNUP_MAIL_TO_ADDRESS.count(address)
    return Asked(post_notice(conn, Form.SIGNUP, browser, address, name, job), job.duplicate)


def ask_for_reset(conn: Connection, address: str, browser: str, occasion: Occasion) -> str:
    """Returns the id of a notice that knows of no job."""
    # Every request counts: sparing duplicates would show which addresses get mail.
    FORGOT_FOR_ADDRESS.count(address)
    if user := lock_user(conn, address):
        mail.send_link(conn, user, occasion)
    else:
        reason = SkipReason.NO_ACCOUNT
        record_skipped(conn, address, Purpose.RESET, reason, trigger=occasion.trigger)
    return post_notice(conn, Form.FORGOT, browser, address)


def record_refusal(conn: Connection, form: Form, address: str, trigger: str, client: str) -> None:
    with suppress(TooManyRequests):
        RECORDED_REFUSALS_BY_CLIENT.count(client)
        user = find_user(conn, address)
        if form is Form.FORGOT:
            kind: str = mail.link_purpose(user) if user else Purpose.RESET
        else:
            kind = ACCOUNT_EXISTS if user and user.verified_at else Purpose.VERIFICATION
        record_skipped(conn, address, kind, SkipReason.RATE_LIMITED, trigger=trigger)
