"""`acuse smtpd`"""

import socket

import click
import structlog

from app.api.smtpd.server import PORT, Smtpd
from app.base import memory
from app.wiring.factory import create_app, stop_signals, wait_for_stop

log = structlog.get_logger()


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=PORT, show_default=True, type=click.IntRange(0, 65535))
def smtpd(host: str, port: int) -> None:
    """Take mail over SMTP. A client logs in with an API key as its password."""
    memory.give_back_when_freed()
    app = create_app()
    signals = stop_signals()
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise click.ClickException(f"Cannot listen on {host}:{port}: {error.strerror}.") from None
    server = Smtpd(app, listener)
    log.info("smtpd_started", host=host, port=listener.getsockname()[1])
    wait_for_stop(signals)
    log.info("smtpd_stopping")
    server.stop()
    log.info("smtpd_stopped")
