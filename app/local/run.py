"""Starts every part of local mode, and stops them in the reverse order.

All but redis-server are threads of this process, so none can be left behind.
"""

import json
import logging
import os
import shlex
import shutil
import signal
import socket
import sys
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import click

from app import create_app, migrations
from app.api.smtpd.server import PORT, Smtpd
from app.base.settings import load_settings, settings_found
from app.local import instance
from app.local.demo import send_demo_traffic
from app.local.inbox import Inbox, Mode
from app.local.instance import ADMIN, FOLDER, Keys, ensure_logins
from app.local.letters import Letters
from app.local.pages import create_inbox_app
from app.local.servers import (
    LOOPBACK,
    listen,
    listen_anywhere,
    local_redis,
    serving,
    url_of,
    web_server,
)
from app.runtime.database import database
from app.wiring.factory import stop_signals, wait_for_stop
from app.wiring.own_package import migrations_of

_SAMPLE = {"kind": "welcome", "to": "ana@example.com", "user_id": "42", "trigger": "curl"}


def run(port: int, inbox_port: int, smtp_port: int | None, *, demo: bool) -> None:
    signals = stop_signals(signal.SIGHUP)
    with ExitStack() as running:
        _start(running, port, inbox_port, smtp_port, demo)
        wait_for_stop(signals)
    sys.stderr.flush()
    # Idle threads still wait on sockets; tearing the interpreter down under them can crash.
    os._exit(0)


def _start(
    running: ExitStack, port: int, inbox_port: int, smtp_port: int | None, demo: bool
) -> None:
    site_listener = running.enter_context(listen(port, "--port"))
    inbox_listener = running.enter_context(listen(inbox_port, "--inbox-port"))
    smtp_listener = running.enter_context(_listen_for_mail(smtp_port))
    site_url = url_of(site_listener)
    folder = running.enter_context(instance.exclusive_folder())
    keys = instance.load_keys(folder)
    inbox = Inbox(Letters(folder / "inbox"), listen_anywhere())
    running.callback(inbox.close)

    found = settings_found()
    settings = instance.local_settings(
        found, folder=folder, secret_key=keys.secret_key, site_url=site_url, smtp_port=inbox.port
    )
    # Names a malformed REDIS_URL before it is tried.
    checked = load_settings(settings)
    settings["REDIS_URL"], redis = running.enter_context(
        local_redis(checked.redis_url if "REDIS_URL" in settings else None)
    )

    app = create_app(settings)
    with app.app_context():
        migrations.upgrade(database.engine, migrations_of(checked.app_package))
        keys = instance.save_keys(folder, ensure_logins(database.session.connection(), keys))
        database.session.commit()
    instance.write_env_file(folder / "dev.env", settings)

    # By name, as RQ finds the deliver job: `app` never imports `workers`.
    worker = resolve_name("workers.process:WorkerProcess")(app)
    worker.start()
    # A stopped worker's idle threads would log a traceback when Redis goes.
    running.callback(logging.getLogger("rq.worker").setLevel, logging.CRITICAL)
    running.callback(worker.stop)
    # The worker finishes its mails before it stops, so "slow" must let go of them first.
    running.callback(inbox.switch, Mode.HEALTHY)
    running.enter_context(serving(web_server(create_inbox_app(inbox, app), inbox_listener)))
    running.enter_context(serving(web_server(app, site_listener)))
    running.callback(Smtpd(app, smtp_listener).stop)

    ignored = [name for name in found if name not in instance.TAKEN]
    smtp_port = smtp_listener.getsockname()[1]
    announce = partial(_banner, site_url, url_of(inbox_listener), smtp_port, keys, redis, ignored)

    def run_demo() -> None:
        send_demo_traffic(app, inbox.letters, smtp_port, keys.api_key)
        # Its log has pushed the addresses off the screen.
        announce()

    announce()
    if demo:
        threading.Thread(target=run_demo, daemon=True).start()


def _listen_for_mail(port: int | None) -> socket.socket:
    """Unless a port was asked for, a taken one does not stop the start: the banner names ours."""
    try:
        return listen(port or PORT, "--smtp-port")
    except click.ClickException:
        if port:
            raise
        return listen_anywhere()


def _banner(
    site_url: str, inbox_url: str, smtp_port: int, keys: Keys, redis: str, ignored: list[str]
) -> None:
    rows = {
        "Site": f"{site_url}/",
        "Dashboard": f"{site_url}/ops/  (log in as {ADMIN}, password {keys.admin_password})",
        "Inbox": f"{inbox_url}/",
        "Redis": redis,
        "Data": f"{FOLDER}/, kept between runs",
        "Ignored": ", ".join(ignored),
    }
    lines = [
        "",
        click.style("Acuse is running. No mail leaves this machine.", bold=True),
        "",
        *(f"  {label:<11}{text}" for label, text in rows.items() if text),
        "",
        "Point your app's mailer at it, with a From on example.com or in MAIL_SENDER_DOMAINS:",
        f"  SMTP       host {LOOPBACK}, port {smtp_port}, user acuse, password {keys.api_key}",
        f"  Resend     base URL {site_url}/resend, with that password as the API key",
        "",
        "Or send a mail through the API:",
        f"  curl {site_url}/api/v1/emails -H 'Authorization: Bearer {keys.api_key}' "
        f"-H 'Content-Type: application/json' -d '{json.dumps(_SAMPLE)}'",
        "",
        "Run other commands against it, from this folder:",
        f"  {_own_command()} --env-file {FOLDER}/dev.env jobs list",
        "",
        "Press Ctrl-C to stop.",
        "",
    ]
    click.echo("\n".join(lines))


def _own_command() -> str:
    """bin/dev does not put .venv on PATH, so a bare `acuse` may not be found."""
    program = Path(sys.argv[0]).absolute()
    if shutil.which("acuse") == str(program):
        return "acuse"
    is_near = program.is_relative_to(Path.cwd())
    return shlex.quote(str(program.relative_to(Path.cwd()) if is_near else program))
