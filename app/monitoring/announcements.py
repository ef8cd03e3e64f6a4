"""Tells ALERT_WEBHOOK_URL once when an alert is raised, and once when it clears."""

import html
import json
import re
import threading
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from math import inf

import structlog
from flask import Flask
from redis import Redis, RedisError
from sqlalchemy import ColumnElement, Engine, Executable, delete, or_, select, update

from app.base import db, http
from app.base.settings import Settings
from app.dispatch.models import RaisedAlert
from app.dispatch.wakeups import wakeups_of
from app.monitoring.alerts import DATABASE_DOWN, DATABASE_FULL, current_alerts
from app.monitoring.definitions import Alert
from app.monitoring.room import has_room
from app.runtime.database import database
from app.runtime.installation import runtime

CHECK_EVERY = 3.0
# A restart, or a second of throttling, wakes nobody.
MUST_LAST = timedelta(seconds=10)
_POST_TIMEOUT = 5
_POST_AGAIN_AFTER = timedelta(seconds=20)
_TELLER = "acuse:alert:database_down"
_DISCORD = re.compile(
    r"^(https://(?:\w+\.)?discord(?:app)?\.com/api(?:/v\d+)?/webhooks/\d+/[\w-]+)/?(?=\?|$)"
)

log = structlog.get_logger()


def watch(app: Flask) -> None:
    """Run in every process: a dead worker cannot say that it is dead."""
    own = runtime(app)
    if own.settings.alert_webhook_url is None:
        return
    with app.app_context():
        engine = database.engine
    outage = DatabaseOutage(wakeups_of(app).redis, own.settings)

    def check() -> None:
        outage.asked()
        with engine.connect() as conn:
            outage.alert = DATABASE_DOWN if has_room(conn) else DATABASE_FULL
        if outage.alert is DATABASE_DOWN:
            announce(engine, own.settings, outage.answered)

    def repeat(action: Callable[[], None]) -> None:
        while True:
            time.sleep(CHECK_EVERY)
            try:
                action()
            except Exception as error:
                log.warning("alert_check_failed", error=str(error).partition("\n")[0])

    # Two threads, because a database that hangs keeps the first one waiting.
    for action in (check, outage.announce):
        threading.Thread(target=repeat, args=[action], name="alerts", daemon=True).start()


class DatabaseOutage:
    """The alerts that no row can keep. Redis picks the process that tells of them."""

    def __init__(self, redis: Redis, settings: Settings) -> None:
        self._redis, self._settings = redis, settings
        self._unanswered_since = inf
        self._is_told = False
        self.alert = self._told_of = DATABASE_DOWN

    def asked(self) -> None:
        self._unanswered_since = min(self._unanswered_since, time.monotonic())

    def answered(self) -> None:
        self._unanswered_since = inf

    def announce(self) -> None:
        if self._is_told and self._unanswered_since == inf:
            # The key is left to run out: another process may not have seen the outage end yet.
            self._is_told = not _post(self._settings, _cleared(self._told_of.title, self._settings))
        elif time.monotonic() - self._unanswered_since >= MUST_LAST.total_seconds():
            is_teller = self._take_turn()
            if is_teller and not self._is_told:
                self._told_of = self.alert
                self._is_told = _post(self._settings, _raised(self._told_of, self._settings))

    def _take_turn(self) -> bool:
        try:
            # The process that has told renews the key; any other takes it only once it is free.
            return bool(self._redis.set(_TELLER, 1, ex=_POST_AGAIN_AFTER, nx=not self._is_told))
        except RedisError:
            # Each process then tells: twice is better than never.
            return True


def announce(
    engine: Engine, settings: Settings, answered: Callable[[], None] = lambda: None
) -> None:
    with engine.begin() as conn:
        now = db.now(conn)
        alerts = {alert.name: alert for alert in current_alerts(conn, settings)}
        known = [*conn.execute(select(RaisedAlert))]
        for name in sorted(alerts.keys() - {row.name for row in known}):
            new = {"name": name, "title": alerts[name].title, "since": now, "announced": False}
            conn.execute(db.upsert(conn, RaisedAlert).on_conflict_do_nothing(), new)
    answered()

    for row in known:
        this = (RaisedAlert.name == row.name) & (RaisedAlert.announced == row.announced)
        alert = alerts.get(row.name)
        if alert is None and row.announced:
            text = _cleared(row.title, settings)
            _post_once(engine, settings, text, this, delete(RaisedAlert).where(this))
        elif alert is None:
            with engine.begin() as conn:
                conn.execute(delete(RaisedAlert).where(this, _nobody_is_posting(now)))
        elif not row.announced and now - row.since >= MUST_LAST:
            told = update(RaisedAlert).where(this).values(announced=True, posting_until=None)
            _post_once(engine, settings, _raised(alert, settings), this, told)


def _nobody_is_posting(now: datetime) -> ColumnElement[bool]:
    return or_(RaisedAlert.posting_until.is_(None), RaisedAlert.posting_until <= now)


def _cleared(title: str, settings: Settings) -> str:
    return f"Cleared ({settings.product_name} mail): {title}."


def _raised(alert: Alert, settings: Settings) -> str:
    return (
        f"Alert ({settings.product_name} mail): {alert.title}.\n"
        f"What happened: {alert.what_happened}\n"
        f"What was tried: {alert.what_was_tried}\n"
        f"What to do: {alert.what_to_do}\n"
        f"{settings.base_url}/ops/"
    )


def _post_once(
    engine: Engine, settings: Settings, text: str, row: ColumnElement[bool], afterwards: Executable
) -> None:
    with engine.begin() as conn:
        now = db.now(conn)
        take = update(RaisedAlert).where(row, _nobody_is_posting(now))
        take = take.values(posting_until=now + _POST_AGAIN_AFTER)
        if conn.execute(take.returning(RaisedAlert.name)).first() is None:
            return
    if _post(settings, text):
        with engine.begin() as conn:
            conn.execute(afterwards)


def slack_compatible(url: str) -> str:
    """Discord takes Slack's format only under a path of its own."""
    return _DISCORD.sub(r"\1/slack", url)


def _post(settings: Settings, text: str) -> bool:
    # Slack reads &, < and > as markup.
    body = json.dumps({"text": html.escape(text, quote=False)}).encode()
    url = slack_compatible(settings.alert_webhook_url or "")
    try:
        status = http.fetch(url, _POST_TIMEOUT, {"Content-Type": "application/json"}, body).status
    except OSError as error:
        # The URL is a secret, and an error's text may quote it.
        log.warning("alert_webhook_failed", error=type(error).__name__)
        return False
    if status // 100 != 2:
        log.warning("alert_webhook_failed", status=status)
    return status // 100 == 2
