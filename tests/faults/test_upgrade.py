"""A rolling deploy from the release to this version. The release's own code writes the data."""

import base64
import contextlib
import itertools
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import psycopg
import pytest
from sqlalchemy import MetaData, select

from tests.faults.reckoning import SENT_ONCE, reckon
from tests.faults.release import Release, check_out
from tests.faults.scenes import PATIENCE, made_by
from tests.faults.visitor import Visitor
from tests.support.site import CONTENT, LINK
from tests.support.smtp import Gate
from tests.support.waiting import wait_for

PASSWORD = "correct horse battery"
STAFF = "admin@staff.example.com"
WEBHOOK_LOGIN = "hooks:correct horse"
KEPT_TABLES = ("jobs", "events", "users", "links", "staff", "suppressions", "skipped_requests")


@pytest.fixture(scope="module")
def release_folder(tmp_path_factory):
    return check_out(tmp_path_factory.mktemp("release"))


@pytest.fixture
def database_url(empty_database_url):
    return empty_database_url


@pytest.fixture
def release(site, release_folder):
    """The release at work: its web and worker, and a program that holds one of its keys."""
    site.configure(MAIL_PROVIDER="postmark", MAIL_WEBHOOK_SECRET=WEBHOOK_LOGIN)
    site.configure(RATELIMIT_ENABLED="false", MAIL_TIMEOUT=300, RETRY_INTERVALS=3600)
    release = Release(site, release_folder)
    release.cli("db", "upgrade")
    release.worker = release.start_worker()
    release.program = Program(site, release.cli("api-key", "create", "shop"))
    release.web = release.start_web()
    return release


class Program(Visitor):
    def send(self, name, kind="welcome", status=202, **fields):
        mail = {"kind": kind, "to": f"{name}@example.com", **CONTENT.get(kind, {}), **fields}
        reply = self.post_json("/api/v1/emails", mail)
        assert reply.status == status, reply.text
        return json.loads(reply.text)["id"]

    def job(self, id):
        return json.loads(self.get(f"/api/v1/emails/{id}").text)

    def wait_for(self, id, **fields):
        wait_for(lambda: fields.items() <= self.job(id).items(), PATIENCE, f"a job with {fields}")
        return id


def test_what_the_release_stored_and_issued_opens_whole(site, smtp, release, redis_server):
    program = release.program
    people = let_people_use(site, smtp, release)
    jobs = make_jobs_in_every_status(site, smtp, program)
    release.worker.kill()
    jobs["queued"] = program.send("queued", dedupe_key="order-17")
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
    for name in ("queued", "scheduled", "retrying", "processing", "rejected"):
        program.wait_for(jobs[name], status="sent")
        assert len(smtp.wait_for_mail(to=f"{name}@example.com")) == 1
    assert smtp.wait_for_mail(to="rejected@example.com")[0].link == LINK
    # RQ deletes a job that has run, and keeps one that has failed.
    assert rq_jobs
    wait_for(lambda: not redis_server.client.exists(*rq_jobs), PATIENCE, "the RQ jobs to run")


def let_people_use(site, smtp, release):
    release.cli("staff", "add", STAFF, "--role=admin", "--password-stdin", input=PASSWORD.encode())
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
        name: site.rows(select(table).order_by(*table.primary_key))
        for name, table in tables.tables.items()
    }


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

    at_dot = smtp.on("dot", Gate(), to="in.hand@example.com")
    in_hand = release.program.send("in.hand")
    assert at_dot.reached.wait(PATIENCE)

    with steady_requests(release.program), contextlib.ExitStack() as backup:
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
        # The release's worker must send these, or leave them to a worker that knows how.
        for kind in ("welcome", *CONTENT):
            site.send(kind, f"new.web.{kind}@example.com")
        site.send(None, "ready.made@example.com", subject="Hello", text="From the new web process")
        more_mail_arrives()

        new_worker = site.start_worker()
        release.worker.signal(signal.SIGTERM)
        assert release.worker.wait() == 0
        more_mail_arrives()

    found = reckon(site, smtp)
    assert {found.fate(job) for job in site.jobs()} == {SENT_ONCE}
    assert made_by(site.events(in_hand)[-1], release.worker)
    assert made_by(site.events(site.jobs()[-1])[-1], new_worker)
    for process in (release.web, release.worker, new_worker):
        assert "Traceback" not in process.output


@contextlib.contextmanager
def steady_requests(program):
    """Every one must be accepted."""
    done = threading.Event()

    def ask(caller):
        for number in itertools.count():
            program.send(f"{caller}{number}")
            if done.wait(0.02):
                return

    with ThreadPoolExecutor() as threads:
        callers = [threads.submit(ask, name) for name in ("ana", "bo")]
        try:
            yield
        finally:
            done.set()
            for caller in callers:
                caller.result()


def test_the_releases_worker_leaves_alone_what_it_cannot_send_whole(site, smtp, release):
    assert site.cli("db", "upgrade").exit_code == 0
    files = [{"filename": "42.pdf", "content": b"%PDF"}]
    notice = site.send("payment_notice", attachments=files)
    whole = site.send(None, subject="Hello", text="Hello")

    site.wait_for_job(site.send(to="later@example.com"), PATIENCE, status="sent")

    assert [site.job(job).attempts for job in (notice, whole)] == [0, 0]
    site.deliver()
    assert (site.job(notice).template_version, site.jobs(template_version=1)[0].id) == (
        1,
        notice.id,
    )
    assert [len([*mail.message.iter_attachments()]) for mail in smtp.received[1:]] in (
        [0, 1],
        [1, 0],
    )
