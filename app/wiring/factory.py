"""What a process starts with: the application, built from its settings, and its signals."""

import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from flask import Flask

from app.base.logs import configure_logs
from app.base.settings import Settings, load_settings
from app.dispatch import wakeups
from app.runtime import installation

_SIGNAL_TICK = 0.1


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
    configure_logs(settings.log_format)
    return settings
