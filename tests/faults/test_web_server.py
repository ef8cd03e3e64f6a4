"""The Procfile's web command, with clients that are slow, idle or still waiting at a stop."""

import http.client
import json
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import psycopg
import pytest

from app.api.keys import create_key
from tests.faults.scenes import PATIENCE
from tests.faults.visitor import Visitor
from tests.support.processes import ROOT
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def key(site):
    with site.transaction() as conn:
        return create_key(conn, "shop")


def start_web(site, **settings):
    command = re.search(r"(?m)^web: (.*)", (ROOT / "Procfile").read_text())[1].split()
    port = str(urlsplit(site.url).port)
    web = site.start(*command, "--host=127.0.0.1", PORT=port, **settings)
    return web.wait_for_output("web_started")


def connect(site):
    return closing(http.client.HTTPConnection(urlsplit(site.url).netloc, timeout=PATIENCE))


def mail(name):
    return json.dumps({"kind": "welcome", "to": f"{name}@example.com"}).encode()


def test_stalled_posts_and_idle_connections_keep_nobody_waiting(site, key, record_property):
    start_web(site)
    with ExitStack() as clients:
        stalled = [clients.enter_context(connect(site)) for _ in range(50)]
        for number, client in enumerate(stalled):
            body = mail(f"slow{number}")
            headers = JSON | {"Authorization": f"Bearer {key}", "Content-Length": len(body)}
            client.request("POST", "/api/v1/emails", body[:10], headers)
        for _ in range(200):
            clients.enter_context(socket.create_connection(("127.0.0.1", stalled[0].port)))

        began = time.monotonic()
        reply = Visitor(site).open_form("/signup")(email="ana@example.com")
        record_property("signup_seconds", time.monotonic() - began)

        assert (reply.status, Visitor(site).get("/healthz").status) == (200, 200)
        assert [job.recipient for job in site.jobs()] == ["ana@example.com"]
        # None of them was dropped or timed out to make room: each can still finish.
        for number, client in enumerate(stalled):
            client.send(mail(f"slow{number}")[10:])
            assert client.getresponse().status == 202


def test_a_stop_answers_the_requests_under_way_and_those_that_wait_for_a_thread(
    site, key, database_url
):
    web = start_web(site)
    with ExitStack() as clients, psycopg.connect(database_url) as holder:
        holder.execute("LOCK TABLE jobs")
        waiting = [clients.enter_context(connect(site)) for _ in range(10)]
        for number, client in enumerate(waiting):
            headers = JSON | {"Authorization": f"Bearer {key}"}
            client.request("POST", "/api/v1/emails", mail(f"user{number}"), headers)
        blocked = "SELECT FROM pg_locks WHERE NOT granted"
        wait_for(lambda: holder.execute(blocked).rowcount, PATIENCE)

        web.signal(signal.SIGTERM)
        web.wait_for_output("web_stopping").signal(signal.SIGTERM)
        time.sleep(1)  # Longer than the quiet that a stop waits for.
        holder.rollback()

        assert [client.getresponse().status for client in waiting] == [202] * 10
    assert (web.wait(), len(site.jobs())) == (0, 10)


def test_a_body_over_the_limit_is_refused_by_name_and_a_huge_one_before_it_is_read(site, key):
    start_web(site, MAX_MESSAGE_BYTES="2000")

    over = Visitor(site, key).post("/api/v1/emails", b" " * 1_500_000, **JSON)
    with connect(site) as client:
        client.request("POST", "/api/v1/emails", b"", {"Content-Length": 10**10})
        huge = client.getresponse()

    assert (over.status, json.loads(over.text)["error"]["code"]) == (413, "too_large")
    assert huge.status == 413


def test_the_proxys_headers_reach_the_app_and_no_path_reaches_the_log(site):
    web = start_web(site, BASE_URL="https://app.example.com")
    token = "0123456789abcdef" * 2

    def status(scheme):
        with connect(site) as client:
            client.request("GET", f"/verify/{token}", headers={"X-Forwarded-Proto": scheme})
            return client.getresponse().status

    with ThreadPoolExecutor() as threads:
        plain, secure = threads.map(status, ["http", "https"])

    assert (plain, secure != 302) == (302, True)
    assert token not in web.output


def test_a_port_that_is_taken_is_named(site):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        web = site.start("acuse", "web", f"--port={port}")

        assert web.wait() == 1
    assert web.output.startswith(f"Error: Cannot listen on 127.0.0.1:{port}: ")
