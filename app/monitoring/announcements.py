"""Tells ALERT_WEBHOOK_URL once when an alert is raised, and once when it clears."""

import html
import http.client
import json
import threading
import time
import urllib.request
from datetime import datetime, timedelta

import structlog
from flask import Flask
from sqlalchemy import ColumnElement, Engine, Executable, delete, or_, select, update

from app import db
from app.dispatch.models import RaisedAlert
from app.dispatch.runtime import database, runtime
from app.monitoring.alerts import Alert, current_alerts
from app.settings import Settings

CHECK_EVERY = 3.0
# A restart, or a second of throttling, wakes nobody.
MUST_LAST = timedelta(seconds=10)
_POST_TIMEOUT = 5
_POST_AGAIN_AFTER = timedelta(seconds=20)

log = structlog.get_logger()


def watch_from_web(app: Flask) -> None:
    """A dead worker cannot say that it is dead, so each web process watches too."""
    settings = runtime(app).settings
    if settings.alert_webhook_url is None:
        return
    with app.app_context():
        engine = database.engine

    def watch() -> None:
        while True:
            time.sleep(CHECK_EVERY)
            try:
                announce(engine, settings)
            except Exception as error:
                log.warning("alert_check_failed", error=str(error))

    threading.Thread(target=watch, name="alerts", daemon=True).start()


def announce(engine: Engine, settings: Settings) -> None:
    url = settings.alert_webhook_url
    if url is None:
        return
    with engine.begin() as conn:
        now = db.now(conn)
        alerts = {alert.name: alert for alert in current_alerts(conn, settings)}
        known = [*conn.execute(select(RaisedAlert))]
        for name in sorted(alerts.keys() - {row.name for row in known}):
            new = {"name": name, "title": alerts[name].title, "since": now, "announced": False}
            conn.execute(db.upsert(conn, RaisedAlert).on_conflict_do_nothing(), new)

    for row in known:
        this = (RaisedAlert.name == row.name) & (RaisedAlert.announced == row.announced)
        alert = alerts.get(row.name)
        if alert is None and row.announced:
            text = f"Cleared ({settings.product_name} mail): {row.title}."
            _post_once(engine, url, text, this, delete(RaisedAlert).where(this))
        elif alert is None:
            with engine.begin() as conn:
                conn.execute(delete(RaisedAlert).where(this, _nobody_is_posting(now)))
        elif not row.announced and now - row.since >= MUST_LAST:
            told = update(RaisedAlert).where(this).values(announced=True, posting_until=None)
            _post_once(engine, url, _raised_text(alert, settings), this, told)


def _nobody_is_posting(now: datetime) -> ColumnElement[bool]:
    return or_(RaisedAlert.posting_until.is_(None), RaisedAlert.posting_until <= now)


def _raised_text(alert: Alert, settings: Settings) -> str:
    return (
        f"Alert ({settings.product_name} mail): {alert.title}.\n"
        f"What happened: {alert.what_happened}\n"
        f"What was tried: {alert.what_was_tried}\n"
        f"What to do: {alert.what_to_do}\n"
        f"{settings.base_url}/ops/"
    )


def _post_once(
    engine: Engine, url: str, text: str, row: ColumnElement[bool], afterwards: Executable
) -> None:
    with engine.begin() as conn:
        now = db.now(conn)
        take = update(RaisedAlert).where(row, _nobody_is_posting(now))
        take = take.values(posting_until=now + _POST_AGAIN_AFTER)
        if conn.execute(take.returning(RaisedAlert.name)).first() is None:
            return
    # Slack reads &, < and > as markup.
    body = json.dumps({"text": html.escape(text, quote=False)}).encode()
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    try:
        urllib.request.urlopen(request, timeout=_POST_TIMEOUT).close()
    except (OSError, http.client.HTTPException) as error:
        # The URL is a secret, and an error's text may quote it.
        status = getattr(error, "code", None)
        log.warning("alert_webhook_failed", error=type(error).__name__, status=status)
        return
    with engine.begin() as conn:
        conn.execute(afterwards)
