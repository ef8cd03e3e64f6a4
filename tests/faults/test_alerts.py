"""Alerts and health tell the truth, whichever part is down."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from redis import Redis
from sqlalchemy import select

from app.dispatch.models import RaisedAlert
from app.monitoring.announcements import CHECK_EVERY
from tests.faults.scenes import PATIENCE, wait_for_sweeps
from tests.faults.visitor import Visitor
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")


@pytest.fixture
def answer_seconds():
    """So slow that the other process makes its own check while this one is posting."""
    return CHECK_EVERY + 0.5


@pytest.fixture
def posted(site, answer_seconds):
    """The texts that the alert webhook has received."""
    texts = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            texts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
            time.sleep(answer_seconds)
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Webhook) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site.configure(ALERT_WEBHOOK_URL=f"http://127.0.0.1:{server.server_port}/hook")
        yield texts
        server.shutdown()


def test_two_web_processes_announce_a_dead_worker_once_and_its_return_once(site, posted):
    def raised():
        return site.rows(select(RaisedAlert.name, RaisedAlert.announced))

    def health():
        reply = Visitor(site).get("/healthz/queue")
        return reply.status, json.loads(reply.text).get("cause")

    # The worker first, or a slow start would itself be announced.
    worker = site.start_worker()
    web = site.start_web("--workers=2")
    wait_for(lambda: health() == (200, None), PATIENCE)
    wait_for(lambda: web.output.count("Booting worker") == 2, PATIENCE)

    worker.kill()
    site.travel(seconds=15)
    assert health() == (503, "No worker is running")
    wait_for(raised, PATIENCE)
    site.travel(seconds=10)
    wait_for(lambda: raised() == [("no_worker", True)], PATIENCE)

    (alert,) = posted
    for part in ("No worker is running", "What happened", "What was tried", "`acuse worker`"):
        assert part in alert

    # Without the webhook's address, so that only the web processes can announce it.
    site.start_worker(ALERT_WEBHOOK_URL="")
    wait_for(lambda: not raised(), PATIENCE)
    assert posted == [alert, "Cleared (Acuse mail): No worker is running."]
    assert health() == (200, None)


def test_three_processes_announce_a_database_outage_once_and_its_end_once(site, postgres, posted):
    # The worker first, or a slow start would itself be announced.
    site.start_worker()
    site.start_web("--workers=2")
    assert Visitor(site).get("/healthz").status == 200
    wait_for_sweeps(site)

    postgres.stop()
    wait_for(lambda: posted, PATIENCE)
    # Until every process has had its own turn to find the database away.
    time.sleep(2 * CHECK_EVERY)
    postgres.start()
    wait_for(lambda: posted[-1].startswith("Cleared"), PATIENCE)

    assert [text.partition("\n")[0] for text in posted] == [
        "Alert (Acuse mail): The database is not answering.",
        "Cleared (Acuse mail): The database is not answering.",
    ]


def test_a_redis_that_answers_but_refuses_writes_shows_in_every_look(site, redis):
    def alerts():
        return [
            each["name"] for each in site.app.test_client().get("/healthz/queue").json["alerts"]
        ]

    site.start_worker()
    with Redis.from_url(site.settings["REDIS_URL"]) as client:
        client.config_set("maxmemory", 1)
        try:
            wait_for(lambda: alerts() == ["redis_down"], PATIENCE)
            site.wait_for_job(site.send(), PATIENCE, status="sent")
            for _ in range(2):
                wait_for_sweeps(site)
                assert alerts() == ["redis_down"]
        finally:
            client.config_set("maxmemory", 0)
    wait_for(lambda: alerts() == [], PATIENCE)
