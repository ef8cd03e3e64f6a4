"""Real workers, and endpoints that hang, fail now and then, or answer without end."""

import contextlib
import json
import re
import signal
import socket
import socketserver
import threading
from pathlib import Path

import pytest

from app import send_email
from tests.support.http_api import Answer
from tests.support.receiver import Receiver
from tests.support.smtp_script import Gate
from tests.support.waiting import wait_for

MAILS = 150


class Flaky(Receiver):
    def answer(self, call):
        return Answer(500) if len(self.calls) % 10 == 0 else super().answer(call)


class _Endless(socketserver.BaseRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):
            heard = b""
            while not heard.endswith(b"}}") and (more := self.request.recv(65536)):
                heard += more
            self.server.heard.update(re.findall(rb"webhook-id: (\S+)", heard))
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            while True:
                self.request.sendall(b"x" * 65536)


@pytest.fixture
def endless(site, receiver):
    """The ids of the events that it has been sent."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Endless) as server:
        server.heard, server.daemon_threads = set(), True
        server.socket.listen(socket.SOMAXCONN)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site.cli("webhook", "add", f"http://127.0.0.1:{server.server_address[1]}")
        yield server.heard
        server.shutdown()


def queue(site, name, count=MAILS):
    with site.transaction():
        for number in range(count):
            send_email("welcome", f"{name}{number}@example.com")


def told(receiver):
    return len({event["id"] for event in receiver.accepted})


def backlogs(site):
    return [row["waiting"] for row in json.loads(site.cli("webhook", "list", "--json").stdout)]


def megabytes(worker):
    status = Path(f"/proc/{worker.popen.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s+(\d+)", status)[1]) / 1024


def test_bad_endpoints_and_a_kill_lose_no_event_and_delay_nobody(site, smtp, receiver, endless):
    def all_but_the_hanging_one_have(count):
        wait_for(lambda: len(smtp.received) == told(receiver) == len(endless) == count, 90)

    with Receiver() as hanging, Flaky() as flaky:
        hanging.script = [gate := Gate()] * 10_000
        for each in (hanging, flaky, receiver):
            each.add_to(site)
        workers = [site.start_worker(), site.start_worker()]
        queue(site, "first")
        all_but_the_hanging_one_have(MAILS)
        warm = sum(map(megabytes, workers))
        queue(site, "second")
        all_but_the_hanging_one_have(2 * MAILS)
        assert sum(map(megabytes, workers)) < warm + 15

        wait_for(lambda: not site.jobs(status="processing"))
        for worker in workers:
            worker.kill()
        # What it heard but never answered does not count as told.
        hanging.script, hanging.accepted = [], []
        gate.opened.set()
        site.travel(seconds=31)
        site.start_worker()

        wait_for(lambda: told(hanging) == told(flaky) == 2 * MAILS, 90)
        wait_for(lambda: not any(backlogs(site)), 90)


@pytest.mark.backend("postgresql")
def test_a_stopping_worker_hands_its_endpoints_on_and_a_burst_sends_what_is_due(site, receiver):
    with Receiver() as hanging:
        hanging.add_to(site).script = [gate := Gate()]
        receiver.add_to(site)
        worker = site.start_worker()
        site.send()
        wait_for(lambda: receiver.accepted and gate.reached.is_set(), 60)
        worker.signal(signal.SIGTERM)
        assert worker.wait() == 0

        site.send(to="bo@example.com")
        assert site.start("acuse", "worker", "--burst").wait() == 0
        gate.opened.set()

    assert (len(receiver.posts), len(hanging.posts), backlogs(site)) == (2, 3, [0, 0])
