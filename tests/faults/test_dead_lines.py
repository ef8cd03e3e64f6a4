"""The open database connections stay up but forward nothing, while new ones work."""

import contextlib
import signal
import smtplib
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from app import send_email
from app.base import dead_lines
from app.base.engines import DATABASE_AWAY
from app.runtime.database import database
from tests.faults.reckoning import SENT_ONCE, reckon
from tests.faults.scenes import PATIENCE, hold_at
from tests.faults.visitor import Visitor
from tests.support.dead_line import Proxy
from tests.support.pgbouncer import pgbouncer
from tests.support.ports import free_port
from tests.support.smtpd import SENDER, letter, logged_in

pytestmark = pytest.mark.backend("postgresql")


@pytest.fixture
def proxy(database_url, site):
    with Proxy(database_url) as proxy:
        yield proxy


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(dead_lines, "PATIENCE", 1.0)
    monkeypatch.setattr(dead_lines, "_TICK", 0.1)


@pytest.fixture(params=["direct", "pooled"])
def url(request, database_url):
    pooled = request.param == "pooled"
    with pgbouncer(database_url, 3) if pooled else contextlib.nullcontext(database_url) as url:
        yield url


def test_the_worker_the_web_and_smtpd_all_recover_and_then_stop_on_sigterm(site, smtp, proxy):
    key, port = site.cli("api-key", "create", "shop").stdout.strip(), free_port()
    worker = site.start_worker(DATABASE_URL=proxy.url)
    web = site.start_web(DATABASE_URL=proxy.url)
    smtpd = site.start("acuse", "smtpd", f"--port={port}", DATABASE_URL=proxy.url)
    smtpd.wait_for_output("smtpd_started")

    def by_api(number):
        mail = {"kind": "welcome", "to": f"api{number}@example.com"}
        return Visitor(site, key).post_json("/api/v1/emails", mail).status == 202

    def by_smtp(number):
        with contextlib.suppress(smtplib.SMTPException), logged_in(port, key) as mailer:
            return not mailer.sendmail(SENDER, [f"smtp{number}@example.com"], letter(number))

    assert by_api(1)
    assert by_smtp(1)
    smtp.wait_for_mail(2, timeout=PATIENCE)
    in_flight, at_dot = hold_at(site, smtp, "dot")

    proxy.go_dead()
    at_dot.open()
    with ThreadPoolExecutor() as clients:
        # A client may be told to try again, once.
        assert all(clients.map(lambda door: door(2) or door(2), (by_api, by_smtp)))

    smtp.wait_for_mail(5, timeout=PATIENCE)
    found = reckon(site, smtp)
    assert [found.fate(job) for job in site.jobs()] == [SENT_ONCE] * 5
    assert site.job(in_flight).attempts == 1
    assert "database_connection_cut" in worker.output

    proxy.go_dead()
    with ThreadPoolExecutor() as clients:
        clients.submit(by_smtp, 3)
        for process in (worker, web, smtpd):
            process.signal(signal.SIGTERM)
        assert [process.wait(PATIENCE) for process in (worker, web, smtpd)] == [0, 0, 0]


def test_a_wait_on_a_dead_line_ends_as_an_outage(site, url, impatient):
    with Proxy(url) as proxy, site.configure(DATABASE_URL=proxy.url).app.app_context():
        database.session.execute(text("SELECT 1"))
        proxy.go_dead()

        with pytest.raises(DATABASE_AWAY):
            database.session.commit()

        database.session.rollback()
        assert site.jobs() == []


def test_the_transaction_behind_a_dead_line_does_not_keep_its_locks(site, proxy, impatient):
    with site.configure(DATABASE_URL=proxy.url).app.app_context():
        send_email("welcome", "ana@example.com", dedupe_key="one")
        proxy.go_dead()
        with pytest.raises(DATABASE_AWAY):
            database.session.commit()

    assert not site.send(dedupe_key="one").duplicate


def test_a_long_statement_is_left_alone(site, url, impatient):
    site.configure(DATABASE_URL=url)

    assert site.rows(text("SELECT 1 FROM pg_sleep(3.5)")) == [(1,)]
