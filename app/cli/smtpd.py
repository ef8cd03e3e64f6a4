"""`acuse smtpd`"""

import socket
import threading
import time

import click
import structlog
from flask import Flask

from app.api.errors import DATABASE_NOT_READY
from app.api.smtpd.server import PORT, Smtpd
from app.base import memory
from app.base.engines import cause_of
from app.dispatch import heartbeats
from app.runtime.database import database
from app.wiring.factory import create_app, stop_signals, wait_for_stop

_BEAT_SECONDS = 3

log = structlog.get_logger()


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=PORT, show_default=True, type=click.IntRange(0, 65535))
@click.option("--retire", is_flag=True, help="Clear the alert no_smtpd, and do not listen.")
def smtpd(host: str, port: int, retire: bool) -> None:
    """Take mail over SMTP. A client logs in with an API key as its password."""
    memory.give_back_when_freed()
    app = create_app()
    if retire:
        with app.app_context(), database.engine.begin() as conn:
            heartbeats.sign_off(conn, heartbeats.SMTPD)
        click.echo("The SMTP door is no longer watched, until one runs again.")
        return
    signals = stop_signals()
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise click.ClickException(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    server = Smtpd(app, listener)
    threading.Thread(target=_keep_beating, args=[app], name="heartbeat", daemon=True).start()
    log.info("smtpd_started", host=host, port=listener.getsockname()[1])
    wait_for_stop(signals)
    log.info("smtpd_stopping")
    server.stop()
    log.info("smtpd_stopped")


def _keep_beating(app: Flask) -> None:
    while True:
        try:
            with app.app_context(), database.engine.begin() as conn:
                heartbeats.beat_for_smtpd(conn)
        except DATABASE_NOT_READY as error:
            log.warning("database_unavailable", error=cause_of(error))
        time.sleep(_BEAT_SECONDS)
