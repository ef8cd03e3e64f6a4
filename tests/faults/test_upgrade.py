"""From each release to this version. The release, installed apart, writes the data itself."""

import base64
import contextlib
import itertools
import json
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy import DateTime, MetaData, select, text

from tests.faults.reckoning import SENT_ONCE, reckon
from tests.faults.release import LAST, RELEASES, Release
from tests.faults.scenes import PATIENCE, made_by
from tests.faults.visitor import Visitor
from tests.support.ports import free_port
from tests.support.site import CONTENT, LINK, _earlier
from tests.support.smtp import Gate
from tests.support.smtpd import SENDER, letter, logged_in
from tests.support.waiting import wait_for

PASSWORD = "correct horse battery"
STAFF = "admin@staff.example.com"
WEBHOOK_LOGIN = "hooks:correct horse"
KEPT_TABLES = ("jobs", "events", "users", "links", "staff", "suppressions", "skipped_requests")
# Migrated for jobs with a stored message. The API's answers and the mail show what they mean.
MIGRATED_COLUMNS = ("template_version", "locale")
FILES = [{"filename": "42.pdf", "content": base64.b64encode(b"%PDF").decode()}]
WHOLE = {"kind": None, "subject": "Hello", "text": "A whole mail", "attachments": FILES}


@pytest.fixture
def commit():
    return LAST


@pytest.fixture
def database_url(empty_database_url):
    return empty_database_url


@pytest.fixture
def release(site, commit):
    """The release at work: its web and worker, and a program that holds one of its keys."""
    site.configure(MAIL_PROVIDER="postmark", MAIL_WEBHOOK_SECRET=WEBHOOK_LOGIN)
    site.configure(RATELIMIT_ENABLED="false", MAIL_TIMEOUT=300, RETRY_INTERVALS=3600)
    release = Release(site, commit)
    release.cli("db", "upgrade")
    release.worker = release.start_worker()
    release.key = release.cli("api-key", "create", "shop")
    release.program = Program(site, release.key)
    release.web = release.start_web()
    return release


class Program(Visitor):
    def ask(self, name, kind="welcome", **fields):
        mail = {"kind": kind, "to": f"{name}@example.com", **CONTENT.get(kind, {}), **fields}
        return self.post_json("/api/v1/emails", mail)

    def send(self, name, kind="welcome", status=202, **fields):
        reply = self.ask(name, kind, **fields)
        assert reply.status == status, reply.text
        return json.loads(reply.text)["id"]

    def job(self, id):
        return json.loads(self.get(f"/api/v1/emails/{id}").text)

    def wait_for(self, id, **fields):
        wait_for(lambda: fields.items() <= self.job(id).items(), PATIENCE, f"a job with {fields}")
        return id


@pytest.mark.parametrize("commit", RELEASES)
def test_what_a_release_stored_and_issued_opens_whole(site, smtp, release, redis_server, commit):
    program = release.program
    people = let_people_use(site, smtp, release)
    jobs = make_jobs_in_every_status(site, smtp, program)
    release.worker.kill()
    jobs["queued"] = program.send("queued", dedupe_key="order-17")
    with_files = ["invoice", "whole"] if commit == LAST else []
    if with_files:
        jobs["invoice"] = program.send("invoice", "payment_notice", attachments=FILES)
        jobs["whole"] = program.send("whole", **WHOLE)
    rq_jobs = [b"rq:job:" + id for id in redis_server.client.lrange("rq:queue:emails", 0, -1)]
    answers = {id: program.job(id) for id in jobs.values()}
    release.web.kill()
    tables = MetaData()
    with site.transaction() as conn:
        tables.reflect(conn, only=KEPT_TABLES)
    stored = rows_of(site, tables)

    assert site.cli("db", "upgrade").exit_code == 0

    assert all(stored.values())
    assert rows_of(site, tables) == stored
    site.serve()
    assert len({answer["status"] for answer in answers.values()}) == 5
    for id, answer in answers.items():
        assert as_far_as_in(answer, program.job(id)) == answer
    for job in site.jobs():
        for path in (f"/ops/jobs/{job.id}", f"/ops/address?email={job.recipient}"):
            page = people.staff.get(path)
            assert (page.status, job.recipient in page.text) == (200, True), path
    for path in ("/ops/", "/ops/jobs", "/ops/review", "/ops/suppressions", "/ops/audit"):
        page = people.staff.get(path)
        assert (page.status, page.url) == (200, site.url + path)

    # The feed starts with the release's history.
    feed = json.loads(program.get("/api/v1/events").text)["events"]
    told = {(event["data"]["email_id"], event["type"]) for event in feed}
    outcomes = {"reader": "sent", "delivered": "delivered", "gone": "failed", "listed": "cancelled"}
    assert {(jobs[name], f"email.{type}") for name, type in outcomes.items()} <= told

    # Sessions, passwords and links.
    assert people.member.get("/account").url.endswith("/account")
    for form, address in (("/login", "member@example.com"), ("/ops/login", STAFF)):
        assert "login" not in Visitor(site).open_form(form)(email=address, password=PASSWORD).url
    assert "/account" in Visitor(site).open_form(people.link)(name="N", password=PASSWORD).url
    (newsletter,) = smtp.wait_for_mail(to="reader@example.com")
    unsubscribe = newsletter.message["List-Unsubscribe"].strip("<> ")
    assert Visitor(site).post(unsubscribe, b"List-Unsubscribe=One-Click").status == 200
    news = program.send("reader", "marketing", dedupe_key="the next issue")
    assert program.job(news)["reason"] == "unsubscribed"

    # Dedupe keys, given and derived, and suppressions.
    assert program.send("queued", status=200, dedupe_key="order-17") == jobs["queued"]
    assert program.send("delivered", status=200) == jobs["delivered"]
    for name in ("gone", "listed"):
        assert program.job(program.send(name, "reset"))["reason"] == "suppressed"

    # What was left to send.
    smtp.clear()
    assert program.post_json(f"/api/v1/emails/{jobs['rejected']}/requeue", {}).status == 200
    site.travel(minutes=70)
    site.start("acuse", "worker")
    for name in ("queued", "scheduled", "retrying", "processing", "rejected", *with_files):
        program.wait_for(jobs[name], status="sent")
        assert len(smtp.wait_for_mail(to=f"{name}@example.com")) == 1
    assert smtp.wait_for_mail(to="rejected@example.com")[0].link == LINK
    for name in with_files:
        assert files_in(smtp.wait_for_mail(to=f"{name}@example.com")[0]) == [b"%PDF"]
    # RQ deletes a job that has run, and keeps one that has failed.
    assert rq_jobs
    wait_for(lambda: not redis_server.client.exists(*rq_jobs), PATIENCE, "the RQ jobs to run")


def let_people_use(site, smtp, release):
    release.cli("staff", "add", STAFF, "--role=admin", "--password-stdin", input=PASSWORD)
    staff, member = Visitor(site), Visitor(site)
    staff.open_form("/ops/login")(email=STAFF, password=PASSWORD)
    links = []
    for visitor, address in ((member, "member@example.com"), (Visitor(site), "new@example.com")):
        visitor.open_form("/signup")(email=address)
        links.append(smtp.wait_for_mail(to=address, timeout=PATIENCE)[0].link)
    member.open_form(links[0])(name="Ana", password=PASSWORD)
    Visitor(site).open_form("/forgot")(email="nobody@example.com")
    release.cli("suppressions", "add", "listed@example.com")
    return SimpleNamespace(staff=staff, member=member, link=links[1])


def make_jobs_in_every_status(site, smtp, program):
    smtp.on("rcpt", "550 5.1.1 No such user", to="gone@example.com")
    smtp.on("rcpt", "451 4.3.0 Try again later", to="retrying@example.com")
    smtp.on("dot", "552 5.3.4 Message too large", to="rejected@example.com")
    in_hand = smtp.on("data", Gate(), to="processing@example.com")
    later = (datetime.now(UTC) + timedelta(minutes=30)).isoformat()
    send, when = program.send, program.wait_for
    jobs = {
        "delivered": when(send("delivered"), status="sent"),
        "reader": when(send("reader", "marketing", locale="es"), status="sent"),
        "gone": when(send("gone"), reason="bad_address"),
        "rejected": when(send("rejected", "verification"), reason="rejected"),
        "retrying": when(send("retrying", user_id="7", trigger="t"), status="pending", attempts=1),
        "listed": when(send("listed"), reason="suppressed"),
        "scheduled": send("scheduled", "payment_notice", send_at=later),
        "cancelled": send("cancelled", send_at=later),
        "processing": send("processing"),
    }
    assert in_hand.reached.wait(PATIENCE)
    program.post_json(f"/api/v1/emails/{jobs['cancelled']}/cancel", {})
    report = {"RecordType": "Delivery", "Recipient": "delivered@example.com"}
    report |= {"MessageID": "1", "Metadata": {"job-id": jobs["delivered"]}}
    login = "Basic " + base64.b64encode(WEBHOOK_LOGIN.encode()).decode()
    Visitor(site).post("/webhooks/postmark", json.dumps(report).encode(), Authorization=login)
    when(jobs["delivered"], delivery="delivered")
    return jobs


def rows_of(site, tables):
    """Only the columns that `tables` has."""
    return {
        name: site.rows(
            select(*(column for column in table.c if column.name not in MIGRATED_COLUMNS)).order_by(
                *table.primary_key
            )
        )
        for name, table in tables.tables.items()
    }


def files_in(mail):
    return [part.get_content() for part in mail.message.iter_attachments()]


def as_far_as_in(old, new):
    """`new`, without the fields that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_far_as_in(old[name], new[name]) for name in new if name in old}
    if isinstance(old, list) and isinstance(new, list):
        return [as_far_as_in(*pair) for pair in itertools.zip_longest(old, new)]
    return new


def test_the_release_keeps_taking_and_sending_mail_during_and_after_the_upgrade(
    site, smtp, release, backend, database_url
):
    def more_mail_arrives():
        smtp.wait_for_mail(len(smtp.received) + 10, timeout=PATIENCE)

    # A domain of its own: after 5 s it counts as slow, and that would hold the other mail back.
    at_dot = smtp.on("dot", Gate(), to="ana@held.example.com")
    in_hand = release.program.send("ana", to="ana@held.example.com")
    assert at_dot.reached.wait(PATIENCE)

    port = free_port()
    door = release.start("acuse", "smtpd", f"--port={port}").wait_for_output("smtpd_started")

    with steady_requests(release, port) as accepted, contextlib.ExitStack() as backup:
        more_mail_arrives()
        if backend == "postgresql":
            reader = backup.enter_context(psycopg.connect(database_url))
            reader.execute("SELECT FROM jobs")
        upgrade = site.start("acuse", "db", "upgrade")
        if backend == "postgresql":
            waiting = "SELECT FROM pg_locks WHERE mode = 'AccessExclusiveLock' AND NOT granted"
            wait_for(lambda: reader.execute(waiting).rowcount or not upgrade.is_running, PATIENCE)
            # A migration that waits for the backup must not make all mail wait with it.
            more_mail_arrives()
        backup.close()
        assert upgrade.wait(2 * PATIENCE) == 0, upgrade.output
        at_dot.open()
        more_mail_arrives()
        # The release's worker must send these whole, or leave them to a worker that knows how.
        for kind in ("welcome", *CONTENT):
            site.send(kind, f"new.web.{kind}@example.com")
        site.send(None, "ready.made@example.com", subject="Hello", text="From the new web process")
        site.send(None, "guessed@example.com", subject="Your sign-in code", text="It is 123456")
        site.send("payment_notice", "new.invoice@example.com", attachments=FILES)
        more_mail_arrives()

        new_worker = site.start_worker()
        release.worker.signal(signal.SIGTERM)
        assert release.worker.wait() == 0
        # The release's web process may refuse what it can no longer store, but not drop it.
        invoice = release.program.ask("old.invoice", "payment_notice", attachments=FILES)
        more_mail_arrives()

    found = reckon(site, smtp, asked_for=[SimpleNamespace(id=id) for id in accepted])
    assert len(found.jobs) == len(accepted) + len(CONTENT) + 5 + (invoice.status == 202)
    for mail in smtp.received:
        if re.match(r"(old.invoice|new.invoice|whole)", mail.message["To"]):
            assert files_in(mail) == [b"%PDF"]
    assert {found.fate(job) for job in site.jobs()} == {SENT_ONCE}
    assert made_by(site.events(in_hand)[-1], release.worker)
    assert made_by(site.events(site.jobs()[-1])[-1], new_worker)
    for process in (door, release.worker, new_worker):
        assert "Traceback" not in process.output
    assert release.web.output.count("Traceback") <= 2 * (invoice.status != 202)


@contextlib.contextmanager
def steady_requests(release, smtp_port):
    """Every one must be accepted. Yields the list of their jobs' ids."""
    done, accepted = threading.Event(), []

    def by_smtp(number):
        with logged_in(smtp_port, release.key) as client:
            client.mail(SENDER)
            client.rcpt("ana@example.com")
            code, reply = client.data(letter(number))
        assert code == 250, reply
        return re.search(r"job_\w+", reply.decode())[0]

    def repeat(send):
        for number in itertools.count():
            accepted.append(send(number))
            if done.wait(0.05):
                return

    ways = (
        lambda number: release.program.send(f"ana{number}"),
        lambda number: release.program.send(f"whole{number}", **WHOLE),
        by_smtp,
    )
    with ThreadPoolExecutor() as threads:
        callers = [threads.submit(repeat, way) for way in ways]
        try:
            yield accepted
        finally:
            done.set()
            for caller in callers:
                caller.result()


@pytest.mark.parametrize("commit", RELEASES)
def test_a_releases_rollups_give_the_same_figures_and_its_staff_sessions_end_on_time(
    site, smtp, release
):
    program, staff = release.program, let_people_use(site, smtp, release).staff
    program.wait_for(program.send("ana"), status="sent")
    program.send("ana", status=200)
    release.worker.kill()
    tables = MetaData()
    with site.transaction() as conn:
        tables.reflect(conn)
        for table in tables.tables.values():
            for name in (each.name for each in table.c if isinstance(each.type, DateTime)):
                earlier = _earlier(conn, name, 11 * 3600)
                conn.execute(text(f'UPDATE {table.name} SET "{name}" = {earlier}'))
    worker = release.start_worker()
    wait_for(lambda: site.rows(select(tables.tables["rollups"])), PATIENCE, "a rollup")
    worker.kill()
    release.web.kill()
    before = json.loads(release.cli("stats", "--json"))

    assert site.cli("db", "upgrade").exit_code == 0

    after = json.loads(site.cli("stats", "--json").output)
    assert (after["kinds"], after["duplicates_avoided"]) == (before["kinds"], 1)
    site.serve()
    assert "login" not in staff.get("/ops/").url
    site.travel(hours=1)
    assert "login" in staff.get("/ops/").url
