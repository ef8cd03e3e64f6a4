"""The Procfile under honcho, with app.json's settings, as Heroku would run it."""

import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from app import create_app
from app.api.keys import create_key
from app.base.settings import NAMES
from app.cli import acuse
from tests.support.forms import Visitor
from tests.support.processes import PROGRAMS, ROOT
from tests.support.redis import RedisServer
from tests.support.waiting import wait_for

APP_JSON = json.loads((ROOT / "app.json").read_text())
SMALLEST_PLAN = 20
CLIENTS, ROUNDS, BATCH = 16, 2, 10


@pytest.mark.parametrize(
    "provider",
    [
        {"MAIL_SERVER": "smtp.example.com", "MAIL_USERNAME": "user", "MAIL_PASSWORD": "password"},
        {"MAIL_TRANSPORT": "http", "MAIL_PROVIDER": "resend", "MAIL_API_KEY": "re_123"},
    ],
)
def test_app_json_asks_for_all_that_a_public_site_needs(provider):
    asked = APP_JSON["env"]
    given = {name: one.get("value") for name, one in asked.items() if one.get("required", True)}
    typed = {
        "SECRET_KEY": "f" * 64,
        "BASE_URL": "https://app.example.com",
        "MAIL_DEFAULT_SENDER": "mail@example.com",
    }
    from_addons = {"DATABASE_URL": "postgres://u:p@127.0.0.1/d", "REDIS_URL": "rediss://127.0.0.1"}

    assert {name for name, value in given.items() if value is None} == typed.keys()
    assert provider.keys() <= asked.keys()
    assert asked.keys() <= set(NAMES)
    assert create_app(given | typed | provider | from_addons).config["SESSION_COOKIE_SECURE"]


def test_the_docs_list_every_command_and_no_other():
    def names(group, words=()):
        for name in group.list_commands(None):
            command = group.get_command(None, name)
            if hasattr(command, "commands"):
                yield from names(command, (*words, name))
            else:
                yield " ".join((*words, name))

    docs = (ROOT / "docs/reference.md").read_text()

    assert sorted(re.findall(r"(?m)^\| `acuse((?: [a-z][a-z-]*)+)", docs)) == sorted(
        f" {name}" for name in names(acuse)
    )


@pytest.fixture
def own_redis():
    """Not the shared one, whose count would include other tests' clients."""
    with RedisServer() as redis:
        yield redis


@pytest.mark.backend("postgresql")
def test_web_and_worker_under_load_fit_the_smallest_plans(
    site, smtp, postgres_server, own_redis, record_property
):
    database_url = postgres_server.create_database()
    del site.settings["WORKER_CONCURRENCY"], site.settings["RETRY_INTERVALS"]
    site.configure(
        DATABASE_URL=database_url.replace("postgresql://", "postgres://"),
        REDIS_URL=own_redis.url,
        PATH=f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
    )
    # Given only PORT, the web process would leave loopback.
    procfile = (ROOT / "Procfile").read_text().replace("acuse web", "acuse web --host=127.0.0.1")
    (site.folder / "Procfile").write_text(procfile)
    honcho = ["honcho", "start", f"--port={urlsplit(site.url).port}"]
    release = site.start(*honcho, "release")
    assert release.wait(120) == 0, release.output
    with site.transaction() as conn:
        key = create_key(conn, "load")
    api = Visitor(Authorization=f"Bearer {key}", Content_Type="application/json")
    site.engine.dispose()

    def load(client):
        visitor = Visitor(X_Forwarded_For=f"127.0.1.{client}")
        for round in range(ROUNDS):
            visitor.submit(f"{site.url}/signup", email=f"new{client}.{round}@example.com")
            batch = [
                {"kind": "welcome", "to": f"old{client}.{round}.{number}@example.com"}
                for number in range(BATCH)
            ]
            api.fetch(f"{site.url}/api/v1/emails/batch", json.dumps({"emails": batch}).encode())

    peaks = {"postgresql": 0, "redis": 0}

    def all_has_arrived():
        peaks["postgresql"] = max(
            peaks["postgresql"], postgres_server.connection_count(database_url)
        )
        # Less this test's own client.
        peaks["redis"] = max(peaks["redis"], len(own_redis.client.client_list()) - 1)
        for client in clients:
            if client.done():
                client.result()
        return len(smtp.received) >= CLIENTS * ROUNDS * (BATCH + 1)

    dynos = site.start(*honcho, "web", "worker")
    try:
        api.wait_until_served(f"{site.url}/healthz/queue")
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(load, client) for client in range(CLIENTS)]
            wait_for(all_has_arrived, 180)
        link = smtp.wait_for_mail(to="new0.0@example.com")[0].link
        Visitor().fetch(link)
    finally:
        # honcho gives each process a group of its own, which only it knows.
        dynos.signal(signal.SIGTERM)
        dynos.wait()

    record_property("connections", peaks)
    assert 3 <= peaks["postgresql"] <= SMALLEST_PLAN
    assert 8 <= peaks["redis"] <= SMALLEST_PLAN
    assert len({mail.job_id for mail in smtp.received}) == len(smtp.received)
    assert "web_stopped" in dynos.output
    assert "worker_stopped" in dynos.output
    assert link.rpartition("/")[2] not in dynos.output
