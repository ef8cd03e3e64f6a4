"""Starts every part of local mode, and stops them in the reverse order.

All but redis-server are threads of this process, so none can be left behind.
"""

import os
import signal
import sys
import threading
from contextlib import ExitStack
from pkgutil import resolve_name
from queue import SimpleQueue

from app import create_app, migrations
from app.dispatch.runtime import database
from app.local import environment, instance
from app.local.banner import print_banner
from app.local.demo import send_demo_traffic
from app.local.inbox import Inbox, Mode
from app.local.logins import ensure_logins
from app.local.mailbox import Mailbox
from app.local.pages import create_inbox_app
from app.local.redis_choice import local_redis
from app.local.servers import listen, listen_anywhere, serving, url_of, web_server
from app.settings import load_settings, settings_found


def run(port: int, inbox_port: int, *, demo: bool) -> None:
    # SimpleQueue.put is safe in a signal handler, and a repeated signal changes nothing.
    signals: SimpleQueue[int] = SimpleQueue()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _frame: signals.put(received))
    with ExitStack() as running:
        _start(running, port, inbox_port, demo)
        signals.get()
    sys.stderr.flush()
    # Idle threads still wait on sockets; tearing the interpreter down under them can crash.
    os._exit(0)


def _start(running: ExitStack, port: int, inbox_port: int, demo: bool) -> None:
    site_listener = running.enter_context(listen(port, "--port"))
    inbox_listener = running.enter_context(listen(inbox_port, "--inbox-port"))
    site_url = url_of(site_listener)
    folder = running.enter_context(instance.exclusive_folder())
    keys = instance.load_keys(folder)
    inbox = Inbox(Mailbox(folder / "inbox"), listen_anywhere())
    running.callback(inbox.close)

    found = settings_found()
    settings = environment.local_settings(
        found, folder=folder, secret_key=keys.secret_key, site_url=site_url, smtp_port=inbox.port
    )
    # Names a malformed REDIS_URL before it is tried.
    checked = load_settings(settings)
    redis = running.enter_context(
        local_redis(checked.redis_url if "REDIS_URL" in settings else None)
    )
    settings["REDIS_URL"] = redis.url

    app = create_app(settings)
    with app.app_context():
        migrations.upgrade(database.engine)
        keys = instance.save_keys(folder, ensure_logins(keys))
    environment.write_env_file(folder / "dev.env", settings)

    # By name, as RQ finds the deliver job: `app` never imports `workers`.
    worker = resolve_name("workers.process:WorkerProcess")(app)
    worker.start()
    running.callback(worker.stop)
    # The worker finishes its mails before it stops, so "slow" must let go of them first.
    running.callback(inbox.switch, Mode.HEALTHY)
    running.enter_context(serving(web_server(create_inbox_app(inbox, site_url), inbox_listener)))
    running.enter_context(serving(web_server(app, site_listener)))

    def announce() -> None:
        print_banner(site_url, url_of(inbox_listener), keys, redis, environment.ignored(found))

    def run_demo() -> None:
        send_demo_traffic(app, inbox.mailbox)
        # Its log has pushed the addresses off the screen.
        announce()

    announce()
    if demo:
        threading.Thread(target=run_demo, daemon=True).start()
