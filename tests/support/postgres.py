"""A throw-away PostgreSQL cluster."""

import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
from psycopg.sql import SQL, Identifier

from tests.support.ports import free_port
from tests.support.requirements import need
from tests.support.waiting import wait_for

# Under the plain C locale, lower() and ILIKE would know only ASCII, unlike in production.
LOCALE = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
# The application name of a connection that is the suite's own, and not the product's.
OWN_CONNECTION = "suite"


def account_for(folder):
    """Popen's options for a server that keeps its files in `folder` and refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    os.chown(folder, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


class PostgresServer:
    """Call `start()` or use it in a `with`. Data and port outlive `stop()`, until `close()`."""

    def __init__(self, fsync=False):
        self._programs = Path(need("initdb")).resolve().parent
        self.port = free_port()
        self._fsync = fsync
        self._process = None
        self._folder = Path(tempfile.mkdtemp(prefix="acuse-postgres-"))
        self._data = self._folder / "data"
        self._log = self._folder / "log"
        self._account = account_for(self._folder)

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *error):
        self.close()

    def start(self):
        if self._process:
            return self
        if not self._data.exists():
            options = ["--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync"]
            if self._launch("initdb", *options, f"--locale={LOCALE}").wait():
                raise RuntimeError(f"initdb failed:\n{self._log.read_text()}")
        self._process = self._launch(
            "postgres",
            f"--port={self.port}",
            "--listen_addresses=127.0.0.1",
            "--unix_socket_directories=",
            "--max_connections=200",
            f"--fsync={'on' if self._fsync else 'off'}",
        )
        wait_for(self._is_ready, timeout=60, what="PostgreSQL to accept connections")
        return self

    def stop(self, immediate=False):
        """End every connection. `immediate` is a crash: the next start replays the log."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if immediate else signal.SIGINT)
            self._process.wait(timeout=60)
            self._process = None

    def restart(self, immediate=False):
        self.stop(immediate)
        self.start()

    def close(self):
        self.stop(immediate=True)
        shutil.rmtree(self._folder, ignore_errors=True)

    def create_database(self, template=None):
        """Return a new database's URL. `template` is the URL of one that nobody is connected to."""
        name = f"test_{uuid.uuid4().hex}"
        source = _database_name(template or "template0")
        self._execute(
            SQL("CREATE DATABASE {} TEMPLATE {}").format(Identifier(name), Identifier(source))
        )
        return self._url(name)

    def drop_database(self, url):
        name = Identifier(_database_name(url))
        self._execute(SQL("DROP DATABASE IF EXISTS {} WITH (FORCE)").format(name))

    def dump(self, url):
        command = [self._programs / "pg_dump", "--encoding=UTF8", self._url(_database_name(url))]
        return subprocess.check_output(command, encoding="utf-8")

    def connection_count(self, url):
        (count,) = self._execute(
            "SELECT count(*) FROM pg_stat_activity"
            " WHERE datname = %s AND backend_type = 'client backend' AND application_name != %s",
            [_database_name(url), OWN_CONNECTION],
        )
        return count

    def _url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def _execute(self, statement, parameters=None):
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchone() if cursor.description else None

    def _launch(self, program, *arguments):
        with self._log.open("a") as log:
            return subprocess.Popen(
                [self._programs / program, "-D", self._data, *arguments],
                cwd=self._folder,
                env=os.environ | {"LC_ALL": LOCALE},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                **self._account,
            )

    def _is_ready(self):
        if self._process.poll() is not None:
            raise RuntimeError(f"PostgreSQL did not start:\n{self._log.read_text()}")
        try:
            return self._execute("SELECT 1")
        except psycopg.OperationalError:
            return False


def _database_name(url):
    return urlsplit(url).path.lstrip("/")
