"""Each system under test: how it enqueues, and how its workers start."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import psutil
import psycopg

from app.runtime.installation import runtime
from tests.bench.with_acuse import KIND, VARIABLES
from tests.support.processes import ROOT
from tests.support.site import Site, migrate


class System:
    """Two processes that share `connections`, on a new database and an empty Redis."""

    name: str
    module: str

    def __init__(self, servers, sink, connections):
        self.postgres, self.redis = servers
        self.connections = connections
        self.workers = []
        self._sink = sink
        self._producer = None

    def __enter__(self):
        with contextlib.ExitStack() as cleanup:
            self.redis.flush()
            self.database_url = self.postgres.create_database()
            cleanup.callback(self.postgres.drop_database, self.database_url)
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            self.site = cleanup.enter_context(
                Site(self.database_url, self.redis.url, self._sink.port, folder)
            )
            threads = max(self.connections // 2, 1)
            self.site.configure(WORKER_CONCURRENCY=threads, **self._sink.settings)
            mail = runtime(self.site.app).outbox.renderer.render(KIND, 1, "es", VARIABLES)
            self.site.settings["BENCH_MAIL"] = json.dumps([mail.subject, mail.text, mail.html])
            self.prepare()
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    def prepare(self):
        pass

    def enqueue(self, recipients):
        """Returns the moment at which the producer began."""
        if self._producer is None:
            self._producer = subprocess.Popen(
                [sys.executable, "-m", self.module],
                cwd=self.site.folder,
                env={"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT)} | self.site.settings,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._cleanup.enter_context((self.site.folder / "producer.log").open("w")),
                text=True,
            )
            self._cleanup.enter_context(self._producer)
        print(*recipients, file=self._producer.stdin, flush=True)
        began = self._producer.stdout.readline()
        assert began, (self.site.folder / "producer.log").read_text()
        return float(began)

    def fill(self, count):
        for start in range(0, count, 500):
            self.enqueue(f"user{n}@example.com" for n in range(start, min(start + 500, count)))

    def start(self):
        self.workers = [self.site.start(*command) for command in self.commands()]

    def kill(self):
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        for worker in self.workers:
            worker.kill()

    def processes(self):
        found = []
        for worker in self.workers:
            with contextlib.suppress(psutil.NoSuchProcess):
                if worker.is_running:
                    parent = psutil.Process(worker.popen.pid)
                    found += [parent, *parent.children(recursive=True)]
        return found

    def megabytes(self):
        total = 0
        for process in self.processes():
            # RQ's and post_office's children come and go.
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_full_info().pss
        return total / 2**20

    def cpu_seconds(self):
        total = 0
        for process in self.processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total

    def flagged(self):
        """The recipients whose mail the system itself says may have gone twice, or not at all."""
        return set()


class Acuse(System):
    name, module = "Acuse", "tests.bench.with_acuse"

    def prepare(self):
        migrate(self.database_url)

    def commands(self):
        return [("acuse", "worker")] * 2

    def flagged(self):
        with psycopg.connect(self.database_url) as conn:
            query = "SELECT recipient FROM jobs WHERE maybe_sent OR doubt_since IS NOT NULL"
            return {to for (to,) in conn.execute(query)}


class AcuseAlone(Acuse):
    name = "Acuse, one process"

    def commands(self):
        self.site.settings["WORKER_CONCURRENCY"] = str(self.connections)
        return [("acuse", "worker")]


class Celery(System):
    name, module = "Celery", "tests.bench.peers.with_celery"

    def commands(self):
        options = [
            "--pool=threads",
            f"--concurrency={self.connections // 2}",
            *("--without-gossip", "--without-mingle", "--without-heartbeat"),
        ]
        return [
            ("celery", f"--app={self.module}", "worker", f"--hostname={name}@bench", *options)
            for name in ("one", "two")
        ]


class PostOffice(System):
    name, module = "post_office", "tests.bench.peers.with_post_office"

    def commands(self):
        return [("python", "-m", self.module, "work", str(self.site.folder / uuid.uuid4().hex))]


class Rq(System):
    """A process is a connection, so the textbook set-up runs two: one a core."""

    name, module = "RQ", "tests.bench.peers.with_rq"

    def commands(self):
        return [("python", "-m", self.module, "work")] * 2


class Bare(System):
    name, module = "smtplib", "tests.bench.peers.bare"

    def fill(self, count):
        self._count = count

    def commands(self):
        return [
            ("python", "-m", self.module, str(first), str(self._count), "2") for first in (0, 1)
        ]


class BareHttp(Bare):
    name, module = "urllib3", "tests.bench.peers.bare_http"
