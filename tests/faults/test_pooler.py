"""Every process works through PgBouncer in transaction mode, with no setting."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from sqlalchemy import text

from app.base.engines import is_pooled
from tests.faults.holds import MARK
from tests.faults.reckoning import SENT_ONCE, reckon
from tests.faults.scenes import PATIENCE, hold_at, prove_threads_work
from tests.faults.visitor import Visitor
from tests.support.pgbouncer import answers, pgbouncer
from tests.support.ports import free_port
from tests.support.smtpd import SENDER, letter, logged_in
from tests.support.staff import staff_client
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")

FEED = "/api/v1/events?limit=100"
SESSION_STATE = """
    SELECT name FROM pg_settings WHERE source = 'session' AND name != 'client_encoding'
    UNION ALL SELECT statement FROM pg_prepared_statements
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
    UNION ALL SELECT pg_listening_channels()
"""


@pytest.fixture
def pooled(site, database_url):
    """One session for all: each client meets what any other left, and none can hold two."""
    with pgbouncer(database_url, sessions=1) as url:
        site.configure(DATABASE_URL=url)
        yield url


def test_requests_and_mail_all_pass_and_leave_nothing_on_the_session(site, smtp, pooled, receiver):
    assert site.cli("db", "upgrade").exit_code == 0
    receiver.add_to(site)
    key = site.cli("api-key", "create", "shop").stdout.strip()
    site.start("acuse", "worker")
    smtpd = site.start("acuse", "smtpd", f"--port={(smtpd_port := free_port())}")
    site.start_web("--workers=2", "--threads=3", RATELIMIT_ENABLED="false")
    smtpd.wait_for_output("smtpd_started")

    def use(number):
        program = Visitor(site, key)
        mail = {"kind": "welcome", "to": f"api{number}@example.com"}
        queued = program.post_json("/api/v1/emails", mail)
        looked_up = program.get(f"/api/v1/emails/{json.loads(queued.text).get('id')}")
        signed_up = Visitor(site).open_form("/signup")(email=f"form{number}@example.com")
        with logged_in(smtpd_port, key) as mailer:
            mailer.sendmail(SENDER, [f"smtp{number}@example.com"], letter(number))
        return queued.status, looked_up.status, signed_up.status, program.get(FEED).status

    with ThreadPoolExecutor(6) as visitors:
        assert set(visitors.map(use, range(20))) == {(202, 200, 200, 200)}

    found = reckon(site, smtp)
    assert [found.fate(job) for job in site.jobs()] == [SENT_ONCE] * 60
    feed = json.loads(Visitor(site, key).get(FEED).text)["events"]
    assert sorted(event["data"]["email_id"] for event in feed) == sorted(found.jobs)
    wait_for(lambda: receiver.types == ["email.sent"] * 60, PATIENCE, "each webhook, once")
    staff = staff_client(site)
    for page in ("/ops/", "/ops/jobs?q=api", f"/ops/jobs/{min(found.jobs)}", "/healthz/queue"):
        assert staff.get(page).status_code == 200, page
    with psycopg.connect(pooled) as another_client:
        assert another_client.execute(SESSION_STATE).fetchall() == []


def test_a_worker_frozen_inside_a_transaction_gives_the_session_back(site, smtp, pooled, holds):
    holds.before_commit(MARK)
    job = site.send()
    frozen = site.start_worker(LEASE_SECONDS="2")
    holds.wait_until_reached()

    frozen.signal(signal.SIGSTOP)
    site.start("acuse", "worker")
    holds.release()

    smtp.wait_for_mail(timeout=PATIENCE)
    assert reckon(site, smtp).fate(job) == SENT_ONCE


def test_a_250_is_kept_while_postgresql_is_down_behind_the_pooler(site, smtp, postgres, pooled):
    worker = site.start_worker()
    job, at_dot = hold_at(site, smtp, "dot")

    postgres.stop()
    at_dot.open()
    worker.wait_for_output('"sent"')
    postgres.start()

    wait_for(lambda: answers(pooled), PATIENCE, "the pooler to find PostgreSQL again")
    prove_threads_work(site, smtp, 2)
    assert (reckon(site, smtp).fate(job), site.job(job).attempts) == (SENT_ONCE, 1)


def test_only_a_direct_connection_prepares_statements(site, database_url):
    def look():
        with site.transaction() as conn:
            for _ in range(10):
                prepared = conn.scalar(text("SELECT count(*) FROM pg_prepared_statements"))
            return is_pooled(conn), prepared > 0

    assert look() == (False, True)
    with pgbouncer(database_url, sessions=1) as url:
        site.configure(DATABASE_URL=url)
        assert look() == (True, False)
