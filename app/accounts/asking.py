"""Asking for a mail: signup, resend and forgot. Each is one transaction, committed here."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from app.accounts import mail, rates
from app.accounts.mail import Occasion
from app.accounts.models import Form, Purpose
from app.accounts.notices import post_notice
from app.accounts.rates import Rate, TooOften
from app.accounts.users import find_user, lock_or_add_user, lock_user
from app.dispatch.runtime import database
from app.outbox.recipients import record_skipped
from app.vocabulary import SkipReason

ACCOUNT_EXISTS = "account_exists"
# Far longer than queueing a mail takes, so the time does not tell whether one was queued.
FORGOT_TAKES_SECONDS = 0.2


@dataclass(frozen=True)
class Asked:
    notice_id: str
    duplicate: bool


def sign_up(address: str, name: str | None, browser: str, occasion: Occasion) -> Asked:
    with _within_limits(Form.SIGNUP, address, occasion):
        conn = database.session.connection()
        user = lock_or_add_user(conn, address, occasion.locale)
        if user.verified_at:
            job = mail.send(ACCOUNT_EXISTS, user, occasion)
        else:
            job = mail.send_link(user, occasion, name)
        # Only real mail counts, so impatient taps use nothing up.
        if not job.duplicate:
            rates.count(Rate.SIGNUP_MAIL_TO_ADDRESS, address)
        return Asked(post_notice(conn, Form.SIGNUP, browser, address, name, job), job.duplicate)


def ask_for_reset(address: str, browser: str, occasion: Occasion) -> str:
    """Returns the id of a notice that knows of no job."""
    ready_at = time.monotonic() + FORGOT_TAKES_SECONDS
    with _within_limits(Form.FORGOT, address, occasion):
        # Every request counts: sparing duplicates would show which addresses get mail.
        rates.count(Rate.FORGOT_FOR_ADDRESS, address)
        conn = database.session.connection()
        if user := lock_user(conn, address):
            mail.send_link(user, occasion)
        else:
            reason = SkipReason.NO_ACCOUNT
            record_skipped(conn, address, Purpose.RESET, reason, trigger=occasion.trigger)
        notice_id = post_notice(conn, Form.FORGOT, browser, address)
    time.sleep(max(ready_at - time.monotonic(), 0))
    return notice_id


@contextmanager
def _within_limits(form: Form, address: str, occasion: Occasion) -> Iterator[None]:
    """Commit the block. After TooOften, keep only a record of the refusal."""
    try:
        rates.count(Rate.MAIL_BY_CLIENT, rates.client())
        yield
    except TooOften:
        database.session.rollback()
        with suppress(TooOften):
            rates.count(Rate.RECORDED_REFUSALS_BY_CLIENT, rates.client())
            _record_refusal(form, address, occasion)
        raise
    database.session.commit()


def _record_refusal(form: Form, address: str, occasion: Occasion) -> None:
    conn = database.session.connection()
    user = find_user(conn, address)
    if form is Form.FORGOT:
        kind: str = mail.link_purpose(user) if user else Purpose.RESET
    else:
        kind = ACCOUNT_EXISTS if user and user.verified_at else Purpose.VERIFICATION
    record_skipped(conn, address, kind, SkipReason.RATE_LIMITED, trigger=occasion.trigger)
    database.session.commit()
