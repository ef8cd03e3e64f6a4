"""One installation of Acuse for a test to drive."""

import contextlib
import threading
import time
from datetime import timedelta

from sqlalchemy import create_engine, select, text
from werkzeug.serving import make_server

from app import create_app, migrations, send_email
from app.base.engines import prepare_engine
from app.base.tables import Base, UtcDateTime
from app.cli import acuse
from app.dispatch.claims import Claims
from app.dispatch.wakeups import wakeups_of
from app.outbox.models import Event, Job
from app.runtime.database import database
from app.runtime.installation import runtime
from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.waiting import TIMEOUT, wait_for
from workers.deliver import TURN_SECONDS, SendingContext, deliver_due, this_thread
from workers.shared_commits import SharedCommits

LINK = "https://shop.example.com/verify/Zk3vQ9pLw2Xr7TbN5yHs8MdC"
CONTENT = {
    "verification": {"secrets": {"link": LINK}},
    "reset": {"secrets": {"link": LINK}},
    "payment_notice": {"variables": {"amount": "19,00 €", "invoice": "42"}},
    "marketing": {"variables": {"subject": "News", "body": "Some news."}},
}


def migrate(url):
    engine = create_engine(url.replace("postgresql://", "postgresql+psycopg://"))
    prepare_engine(engine)
    migrations.upgrade(engine)
    engine.dispose()


class Site:
    def __init__(self, database_url, redis_url, smtp_port, folder):
        self.folder = folder
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.settings = {
            "SECRET_KEY": "a-key-for-tests-long-enough",
            "BASE_URL": self.url,
            "DATABASE_URL": database_url,
            "REDIS_URL": redis_url,
            "MAIL_SERVER": "127.0.0.1",
            "MAIL_PORT": str(smtp_port),
            "MAIL_DEFAULT_SENDER": "Acuse <mail@acuse.example.com>",
            "RETRY_INTERVALS": "60,120,240",
            "WORKER_CONCURRENCY": "2",
        }
        self._app = self._context = None
        self._cleanup = contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    def configure(self, **settings):
        """Change settings, as a restart would. Running servers and processes keep the old ones."""
        self.settings |= {name: str(value) for name, value in settings.items()}
        self._app = self._context = None
        return self

    @property
    def app(self):
        if self._app is None:
            self._app = create_app(self.settings)
            with self._app.app_context():
                self.engine = database.engine
            self._cleanup.callback(self.engine.dispose)
            self._cleanup.callback(wakeups_of(self._app).redis.connection_pool.disconnect)
        return self._app

    @contextlib.contextmanager
    def transaction(self):
        """An app context that commits at the end. Yields the session's connection."""
        with self.app.app_context():
            yield database.session.connection()
            database.session.commit()

    def cli(self, *arguments, input=None):
        return self.app.test_cli_runner().invoke(acuse, arguments, input=input)

    def send(self, kind="welcome", to="ana@example.com", **fields):
        """Queue a mail, with whatever its kind needs filled in."""
        with self.transaction():
            return send_email(kind, to, **CONTENT.get(kind, {}) | fields)

    def rows(self, query):
        with self.transaction() as conn:
            return conn.execute(query).all()

    def job(self, job):
        (row,) = self.rows(select(Job).where(Job.id == getattr(job, "id", job)))
        return row

    def jobs(self, **columns):
        return self.rows(select(Job).filter_by(**columns).order_by(Job.created_at))

    def events(self, job):
        return self.rows(select(Event).filter_by(job_id=getattr(job, "id", job)).order_by(Event.id))

    def wait_for_job(self, job, timeout=TIMEOUT, **columns):
        def matching():
            row = self.job(job)
            return row if all(getattr(row, k) == v for k, v in columns.items()) else None

        return wait_for(matching, timeout, f"a job with {columns}")

    def travel(self, **duration):
        """Let time pass, by moving every stored time back: the database's clock cannot be set."""
        seconds = timedelta(**duration).total_seconds()
        with self.transaction() as conn:
            for table in Base.metadata.sorted_tables:
                times = [c.name for c in table.c if isinstance(c.type, UtcDateTime)]
                if times:
                    changes = (f'"{name}" = {_earlier(conn, name, seconds)}' for name in times)
                    conn.execute(text(f"UPDATE {table.name} SET {', '.join(changes)}"))

    def deliver(self):
        """Run the RQ job's function here, over real SMTP, until nothing is due."""
        with self.app.app_context():
            if self._context is None:
                own = runtime()
                commits = SharedCommits(database.engine, Claims(own, "worker:test"), own.settings)
                threading.Thread(target=commits.run, daemon=True).start()
                self._context = SendingContext(own, commits, threading.Event())
                self._cleanup.callback(self._context.close_connections)
            this_thread.context = self._context
            while True:
                began = time.monotonic()
                deliver_due()
                # On a slow machine its turn can end with mail still due.
                if time.monotonic() - began < TURN_SECONDS:
                    break
            wait_for(self._context.commits.is_idle, what="the outcomes to be written")

    def serve(self):
        """Serve the app at `url` from a thread, for a browser."""
        server = make_server("127.0.0.1", self._port, self.app, threaded=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        self._cleanup.callback(server.shutdown)
        return self.url

    def start(self, *command, **settings):
        process = Process(command, self.settings | settings, self.folder)
        self._cleanup.callback(process.kill)
        return process

    def start_worker(self, **settings):
        return self.start("acuse", "worker", **settings).wait_for_output("worker_started")

    def start_web(self, *options, **settings):
        command = ["gunicorn", "wsgi:app", f"--bind=127.0.0.1:{self._port}", *options]
        return self.start(*command, **settings).wait_for_output("Booting worker")


def _earlier(conn, column, seconds):
    if conn.dialect.name == "postgresql":
        return f"\"{column}\" - interval '{seconds} seconds'"
    whole_seconds = f"datetime(substr(\"{column}\", 1, 19), '{-round(seconds)} seconds')"
    return f'{whole_seconds} || substr("{column}", 20)'
