"""Writes a past straight into the tables: a test cannot wait thirty days for one."""

import random
from datetime import timedelta
from secrets import token_hex

from sqlalchemy import insert

from app.base import db
from app.monitoring.history import history
from app.monitoring.rollups import roll_up
from app.monitoring.windows import WINDOWS
from app.outbox.models import Job, SkippedRequest
from app.runtime.installation import runtime

MINUTE, HOUR, DAY = 60, 3600, 86400
PRIORITIES = {"verification": 0, "reset": 0, "welcome": 1, "payment_notice": 1, "marketing": 2}


class Past:
    """Times are in seconds: `ago` before now, and the others after the mail fell due."""

    def __init__(self, site):
        self._site = site
        self._jobs, self._skipped = [], []
        with site.transaction() as conn:
            self.now = db.now(conn)

    def job(self, name, kind, ago, *, waited=None, sent=None, failed=None, delay=0, **columns):
        due_at = self.now - timedelta(seconds=ago - delay)

        def after(seconds):
            return None if seconds is None else due_at + timedelta(seconds=seconds)

        status = "sent" if sent is not None else "failed" if failed is not None else "pending"
        row = {
            "id": f"job_{name}",
            "kind": kind,
            "template_version": 1,
            "locale": "en",
            "recipient": f"{name}@example.com",
            "address_hash": token_hex(8),
            "variables": {},
            "has_secrets": False,
            "message_id": f"<{name}@example.com>",
            "user_id": "7",
            "trigger": "signup",
            "source": None,
            "delivery": None,
            "dedupe_key": name,
            "key_is_derived": False,
            "fingerprint": name,
            "priority": PRIORITIES[kind],
            "deadline_seconds": 3 * DAY,
            "resend_unknown": False,
            "unsubscribable": False,
            "status": status,
            "reason": "exhausted" if status == "failed" else None,
            "attempts": int(waited is not None),
            "maybe_sent": False,
            "last_error": "451 4.3.0 Try again later" if status == "failed" else None,
            "created_at": after(-delay),
            "due_at": due_at,
            "next_attempt_at": due_at if status == "pending" else None,
            "deadline_at": after(40 * DAY),
            "first_attempt_at": after(waited),
            "sent_at": after(sent),
            "ended_at": after(failed if sent is None else sent),
        }
        self._jobs.append(row | columns)

    def skipped(self, name, kind, ago, count, reason="duplicate"):
        at = self.now - timedelta(seconds=ago)
        self._skipped.append(
            {
                "address": f"{name}@example.com",
                "minute": at.replace(second=0, microsecond=0),
                "kind": kind,
                "reason": reason,
                "job_id": f"job_{name}",
                "count": count,
                "last_at": at,
            }
        )

    def write(self):
        with self._site.transaction() as conn:
            for table, rows in ((Job, self._jobs), (SkippedRequest, self._skipped)):
                if rows:
                    conn.execute(insert(table), rows)
        return self


def worked_history(site):
    """Small enough to work every figure out: tests/reports/test_figures.py does."""
    past = Past(site)
    # In the last hour.
    past.job("ana", "verification", 10 * MINUTE, waited=0.1, sent=0.5)
    past.job("ben", "verification", 20 * MINUTE, waited=0.3, sent=62, attempts=2)
    past.job("cai", "welcome", 30 * MINUTE, waited=2, sent=3, user_id=None)
    past.job("dee", "welcome", 50 * MINUTE, waited=4, failed=7 * MINUTE, attempts=4)
    past.job("eli", "reset", 90)
    past.job("fay", "marketing", 5 * MINUTE, delay=DAY, trigger=None)
    # Asked for two days ago, and scheduled for 40 minutes ago: its queue time runs from then.
    past.job("gus", "marketing", 2 * DAY, delay=2 * DAY - 40 * MINUTE, waited=9, sent=10)
    # First attempted five hours ago, and sent half an hour ago.
    past.job("hal", "welcome", 5 * HOUR, waited=1, sent=4.5 * HOUR, attempts=3)
    # Earlier.
    past.job("ida", "welcome", 8 * HOUR, waited=0.2, failed=1, reason="bad_address")
    past.job("jon", "marketing", 3 * DAY, user_id=None, trigger=None)
    past.job("kim", "payment_notice", 4 * DAY, waited=30, failed=DAY, attempts=12)
    past.job("lea", "payment_notice", 20 * DAY, waited=600, sent=601)
    past.job("max", "welcome", 31 * DAY, waited=5, failed=HOUR, attempts=4, user_id=None)
    past.skipped("ana", "verification", 9 * MINUTE, 3)
    past.skipped("lea", "payment_notice", 3 * HOUR, 2)
    past.skipped("lea", "payment_notice", 19 * DAY, 1)
    past.skipped("cai", "welcome", 9 * MINUTE, 5, reason="key_conflict")
    past.skipped("ben", "verification", 9 * MINUTE, 7, reason="rate_limited")
    return past.write()


def random_history(site, count, seconds, seed=1):
    past, dice = Past(site), random.Random(seed)
    for number in range(count):
        name, kind = f"n{seed}x{number}", dice.choice([*PRIORITIES])
        ago, waited = dice.uniform(0, seconds), round(dice.lognormvariate(-2, 2), 3)
        attempts = dice.choice([1, 1, 1, 2])
        sent = waited + 0.2 + (attempts - 1) * dice.randrange(2 * HOUR)
        context = {"user_id": None} if dice.random() < 0.1 else {}
        if sent < ago:
            past.job(name, kind, ago, waited=waited, sent=sent, attempts=attempts, **context)
        if dice.random() < 0.1:
            past.skipped(name, kind, ago, dice.randint(1, 3))
    return past.write()


def roll_up_everything(site):
    settings = runtime(site.app).settings
    while roll_up(site.engine, settings):
        pass


def histories(site, now=None):
    with site.transaction() as conn:
        now = now or db.now(conn)
        return {name: history(conn, window, now) for name, window in WINDOWS.items()}
