"""What a process starts with: the application, built from its settings, and its signals."""

import os
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from flask import Flask
from sqlalchemy import make_url

from app.base.logs import configure_logs
from app.base.settings import Settings, SettingsError, load_settings
from app.dispatch import wakeups
from app.runtime import installation

_SIGNAL_TICK = 0.1
# Set by hosts that give each process a disk of its own, and throw it away at a restart:
# Heroku and Dokku, Render, Fly, Railway and Cloud Run.
_THROW_AWAY_HOSTS = ("DYNO", "RENDER", "FLY_APP_NAME", "RAILWAY_SERVICE_ID", "K_SERVICE")


def create_app(settings: Mapping[str, Any] | None = None) -> Flask:
    """Reads the environment and `.env` or, when `settings` is given, that mapping instead."""
    # Imported here, so that a worker process does not carry the pages in its memory.
    from app.wiring.website import build_website

    return build_website(_start(settings))


def create_worker_app() -> Flask:
    """The outbox and its settings, with no routes."""
    app = Flask("app", static_folder=None)
    settings = _start(None)
    installation.init_app(app, settings)
    wakeups.init_app(app, settings.redis_url)
    return app


def stop_signals(*more: int) -> SimpleQueue[int]:
    """SimpleQueue.put is safe in a signal handler, and a repeated signal changes nothing."""
    signals: SimpleQueue[int] = SimpleQueue()
    for number in (signal.SIGTERM, signal.SIGINT, *more):
        signal.signal(number, lambda received, _frame: signals.put(received))
    return signals


def wait_for_stop(signals: SimpleQueue[int], unless: Callable[[], bool] = lambda: False) -> None:
    """In short waits. A signal that another thread gets, or that comes as a wait begins, does not
    end that wait, and its handler runs only afterwards.
    """
    while not unless():
        with suppress(Empty):
            signals.get(timeout=_SIGNAL_TICK)
            return


def _start(given: Mapping[str, Any] | None) -> Settings:
    settings = load_settings(given)
    _refuse_throw_away_sqlite(settings, os.environ if given is None else given)
    configure_logs(settings.log_format)
    return settings


def _refuse_throw_away_sqlite(settings: Settings, environment: Mapping[str, Any]) -> None:
    url = make_url(settings.database_url)
    sign = next((name for name in _THROW_AWAY_HOSTS if environment.get(name)), None)
    if sign is None or url.get_backend_name() != "sqlite":
        return
    # A mounted volume outlives the process. Heroku has none, though it mounts the app's folder.
    folders = set(Path(str(url.database)).resolve().parents) - {Path("/"), Path("/tmp")}
    if sign == "DYNO" or not any(folder.is_mount() for folder in folders):
        raise SettingsError(
            f"DATABASE_URL: SQLite would lose mail on this host ({sign} is set), whose disk is "
            "thrown away and is not shared with the worker. Use PostgreSQL."
        )
