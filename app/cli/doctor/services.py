"""The doctor's checks of the settings, the database and Redis."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from redis import RedisError
from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from app import migrations
from app.base.engines import cause_of
from app.base.settings import Settings
from app.content.filters import one_line
from app.dispatch.heartbeats import live_workers
from app.dispatch.wakeups import connect
from app.monitoring.alerts import DATABASE_FULL, NO_SMTPD, current_alerts
from app.providers.replies.scrubbing import scrub
from app.wiring.own_package import migrations_of

# Starts the text of a check that neither passed nor failed.
COULD_NOT_TELL = "Could not tell"
_REDIS_TIMEOUT = 5


class Level(StrEnum):
    OK = "ok"
    # Worth knowing, but no fault of the settings: it leaves the exit status alone.
    NOTE = "note"
    FAIL = "FAIL"


@dataclass(frozen=True)
class Finding:
    level: Level
    subject: str
    text: str
    remedy: str = ""


def check_settings(settings: Settings) -> Iterator[Finding]:
    yield Finding(Level.OK, "Settings", f"All are well formed. Links begin {settings.base_url}.")
    if not (settings.is_loopback or settings.base_url.startswith("https://")):
        text = "BASE_URL is not https, so links and cookies travel unencrypted."
        yield Finding(Level.NOTE, "Settings", text)
    if settings.mail_allowed_recipients:
        text = "MAIL_ALLOWED_RECIPIENTS is set: mail to anyone else is cancelled."
        yield Finding(Level.NOTE, "Settings", text)


def check_database(
    engine: Engine, settings: Settings, check_rows: Callable[[Connection], Iterator[Finding]]
) -> Iterator[Finding]:
    try:
        with engine.connect() as conn:
            if not migrations.is_up_to_date(conn, migrations_of(settings.app_package)):
                text = "It answers, but its tables are missing or belong to another version."
                remedy = "Run `acuse db upgrade`, or check DATABASE_URL."
                yield Finding(Level.FAIL, "Database", text, remedy)
                return
            name = "SQLite" if conn.dialect.name == "sqlite" else "PostgreSQL"
            yield Finding(Level.OK, "Database", f"{name} answers, and is up to date.")
            yield from _queue_notes(conn, settings)
            yield from check_rows(conn)
    except DBAPIError as error:
        cause = scrub(cause_of(error), [engine.url.password or ""])
        yield Finding(Level.FAIL, "Database", cause, "Check DATABASE_URL, and that it is running.")


def _queue_notes(conn: Connection, settings: Settings) -> Iterator[Finding]:
    if workers := live_workers(conn):
        threads = sum(worker.threads for worker in workers)
        yield Finding(Level.OK, "Workers", f"Alive: {len(workers)}. Sending threads: {threads}.")
    for alert in current_alerts(conn, settings):
        text = f"{alert.title}. {alert.what_happened.strip()}"
        level = Level.FAIL if alert in (DATABASE_FULL, NO_SMTPD) else Level.NOTE
        yield Finding(level, "Alert", text, alert.what_to_do)


def check_redis(settings: Settings) -> Finding:
    redis = connect(settings.redis_url, timeout=_REDIS_TIMEOUT, connections=1)
    try:
        # A write, because a replica or a full Redis still answers a ping.
        redis.set("acuse:doctor", 1, ex=1)
    except RedisError as error:
        password = redis.connection_pool.connection_kwargs.get("password")
        remedy = "Check REDIS_URL, and that it is running."
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            remedy = "For a self-signed one, as Heroku's is, set REDIS_TLS_VERIFY=false."
        return Finding(Level.FAIL, "Redis", one_line(scrub(str(error), [password or ""])), remedy)
    finally:
        redis.connection_pool.disconnect()
    return Finding(Level.OK, "Redis", "It answers, and takes writes.")
