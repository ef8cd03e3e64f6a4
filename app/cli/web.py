"""`acuse web`. Waitress reads a whole request before it gives it a thread, so a client that is
slow or idle holds none.
"""

import gc
import logging
import os
import threading
import time

import click
import structlog
from flask import Flask, request_started, request_tearing_down
from waitress.server import create_server

from app.api.reading import largest_mail_body
from app.api.resend.translation import BYTE_LIST_GROWTH
from app.base import memory
from app.monitoring.announcements import watch
from app.wiring.factory import create_app, stop_signals, wait_for_stop

_QUIET_SECONDS = 0.25
# Hosts kill a process 30 s after asking it to stop.
_LONGEST_STOP_SECONDS = 25

log = structlog.get_logger()


@click.command()
@click.option("--host", help="The address to listen on: 0.0.0.0 when PORT is set, else 127.0.0.1.")
@click.option(
    "--port", envvar="PORT", default=8000, type=click.IntRange(1, 65535), help="[default: 8000]"
)
def web(host: str | None, port: int) -> None:
    """Serve the site, the API and the dashboard."""
    memory.give_back_when_freed()
    app, signals = create_app(), stop_signals()
    host = host or ("0.0.0.0" if os.environ.get("PORT") else "127.0.0.1")
    with app.app_context():
        # Waitress refuses in plain text. Up to here, the API does it, and names its limit.
        largest_body = int((BYTE_LIST_GROWTH + 0.5) * largest_mail_body())
    try:
        server = create_server(
            app,
            host=host,
            port=port,
            threads=4,
            connection_limit=900,
            asyncore_use_poll=True,
            # Longer than the 90 s for which Heroku's router reuses a connection.
            channel_timeout=95,
            max_request_header_size=32_000,
            max_request_body_size=largest_body,
            # The rest of a body waits in a temporary file.
            inbuf_overflow=128_000,
            # app/web/proxy.py decides which of them to trust.
            clear_untrusted_proxy_headers=False,
        )
    except (OSError, ValueError) as error:
        raise click.ClickException(f"Cannot listen on {host}:{port}: {error}") from None
    # It warns of each request that waits for a thread.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    requests, serving = _Requests(app), threading.Thread(target=server.run, daemon=True)
    watch(app)
    # What is loaded by now stays for good, so no collection need walk it again.
    gc.freeze()
    serving.start()
    log.info("web_started", host=host, port=port)
    wait_for_stop(signals, unless=lambda: not serving.is_alive())
    if not serving.is_alive():
        raise click.ClickException("The web server has stopped by itself.")
    log.info("web_stopping")
    requests.wait_until_quiet()
    log.info("web_stopped")


class _Requests:
    """Waitress's own way to stop drops the requests that wait for a thread."""

    def __init__(self, app: Flask) -> None:
        self._busy_threads: set[int] = set()
        self._last_ended = 0.0
        request_started.connect(self._began, app)
        request_tearing_down.connect(self._ended, app)

    def _began(self, _app: Flask) -> None:
        self._busy_threads.add(threading.get_ident())

    def _ended(self, _app: Flask, **_error: object) -> None:
        self._last_ended = time.monotonic()
        self._busy_threads.discard(threading.get_ident())

    def wait_until_quiet(self) -> None:
        for _ in range(int(_LONGEST_STOP_SECONDS / _QUIET_SECONDS)):
            time.sleep(_QUIET_SECONDS)
            if not self._busy_threads and time.monotonic() - self._last_ended > _QUIET_SECONDS:
                return
