import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import func, insert, select, text, update

from app.base import db
from app.dispatch.models import ProviderState
from app.feedback.models import ProviderEvent
from app.monitoring.definitions import LACKS_CONTEXT
from app.outbox.audit_log import AuditEntry
from app.outbox.models import Job, MessageChunk, SkippedRequest
from app.retention import own_tables
from app.retention.pruning import prune
from app.runtime.database import database
from app.runtime.installation import runtime
from tests.accounts.visitor import PASSWORD, Visitor
from tests.support.receiver import tell
from tests.support.smtp import Gate
from tests.support.staff import TOO_LARGE, audit_trail, make_staff, staff_client, text_of

ADDRESS, READABLE, NAME = "zoraida@xn--espaa-rta.es", "Zoraida@ESPAÑA.es", "Quintanilla"
TRACES = ("zoraida", "quintanilla", "xn--espaa", "españa", "customer-77")
REFUSAL = f"550 5.1.1 {NAME} <{ADDRESS.upper()}> no such user"


@pytest.fixture
def traces(site, backend, request):
    """What a dump of the whole database still says of the person."""

    def found():
        url = site.settings["DATABASE_URL"]
        if backend == "postgresql":
            dump = request.getfixturevalue("postgres_server").dump(url)
        else:
            with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
                dump = "\n".join(connection.iterdump())
        return [line for line in dump.lower().splitlines() if any(t in line for t in TRACES)]

    return found


def send_personal(site, kind, **fields):
    variables = {"name": NAME, "amount": "1", "invoice": "1"}
    return site.send(kind, READABLE, user_id="customer-77", variables=variables, **fields)


def test_no_trace_of_the_person_is_left_anywhere_in_the_database(site, smtp, traces):
    visitor = Visitor(site)
    visitor.sign_up(ADDRESS, name=NAME)
    site.deliver()
    visitor.post(smtp.received[0].link, name=NAME, password=PASSWORD)
    smtp.on("dot", f"250 Ok: queued as {ADDRESS}")
    site.deliver()
    smtp.on("rcpt", REFUSAL)
    for _ in range(2):
        failed = send_personal(site, "payment_notice", dedupe_key=f"pay:{NAME}", trigger=READABLE)
    send_personal(site, "reset", send_at="2099-01-01T00:00:00Z")
    site.deliver()
    site.send(to="bo@example.com", variables={"by": [{READABLE: f"?from={ADDRESS}"}]})
    with site.transaction() as conn:
        now = db.now(conn)
        lifted = {"action": "lift", "target": READABLE, "detail": ADDRESS.replace("@", "%40")}
        conn.execute(insert(AuditEntry).values(at=now, actor="staff", **lifted))
        state = {"last_job_id": failed.id, "last_error": REFUSAL}
        conn.execute(insert(ProviderState).values(role="fallback", **state))
        report = {"actor": "ses", "provider": "ses", "type": "bounced", "detail": {}}
        for about, reply in ((ADDRESS, NAME), ("bo@example.com", f"forwards to {READABLE}")):
            quoting = {"key": about[:2], "received_at": now, "address": about, "reply": reply}
            conn.execute(insert(ProviderEvent).values(report | quoting))
    assert len(traces()) > 12

    result = site.cli("erase", f" {READABLE} ")

    assert traces() == []
    assert result.stdout.splitlines() == [
        "Erased.",
        "  accounts deleted: 1",
        "  jobs emptied: 4",
        "  of those, cancelled: 2",
        "  requests that made no job, emptied: 1",
        "  suppressions kept, without the address: 1",
        "  other records that quoted the address: 6",
    ]
    assert [(job.status, job.reason) for job in site.jobs(recipient="", secrets=None)] == [
        ("sent", None),
        ("sent", None),
        ("cancelled", "erased"),
        ("cancelled", "erased"),
    ]
    assert site.job(failed).last_error == "550 5.1.1 [erased]"
    assert site.cli("erase", ADDRESS).stdout == "Nothing to erase under that address.\n"
    assert site.send(to=ADDRESS).reason == "suppressed"


def test_no_trace_is_left_in_ready_made_mail_to_them_or_from_them(site, smtp, receiver, traces):
    receiver.add_to(site.configure(MAIL_SENDER_DOMAINS=ADDRESS.partition("@")[2]))
    quoting = {"text": NAME, "tags": {"who": ADDRESS}, "headers": {"X-Who": ADDRESS}}
    site.send(None, [f"{NAME} <{ADDRESS}>", "bo@example.com"], subject=f"For {READABLE}", **quoting)
    # Or ours would be on the sender's domain, which is among the traces.
    quoting["headers"]["Message-ID"] = "<1@example.com>"
    site.send(None, "cy@example.com", subject="Hello", **quoting | {"from": ADDRESS})
    site.deliver()
    tell(site)
    site.cli("export", ADDRESS)
    site.cli("jobs", "list", "--csv", "--to", ADDRESS)
    assert traces()

    site.cli("erase", ADDRESS)

    assert traces() == []


@pytest.mark.parametrize(
    "quoted",
    [
        "42.{}",
        "notify-{}",
        "user_{}",
        "7{}",
        "{}-joined",
        "{}.pdf",
        "{}.gz",
        "{}_2026",
        "to%3Azoraida%40xn--espaa-rta.es",
        "bounce+zoraida=xn--espaa-rta.es",
    ],
)
def test_the_address_goes_from_inside_other_peoples_ids_and_their_mail_still_leaves(
    site, smtp, traces, quoted
):
    quoted = quoted.format(ADDRESS)
    file = {"filename": quoted, "content": "aGk="}
    labels = dict.fromkeys(("dedupe_key", "user_id", "trigger", "subject"), quoted)
    headers = {"Message-ID": f"<42.{ADDRESS}>", "X-Who": quoted}
    job = site.send(
        None, "bo@example.com", text="Hi", attachments=[file], headers=headers, **labels
    )
    with site.transaction() as conn:
        conn.execute(update(Job).values(recipient_name=quoted, request_id=quoted, source=quoted))

    said = site.cli("erase", ADDRESS).stdout

    assert traces() == []
    assert "other records that quoted the address" in said
    site.deliver()
    assert site.job(job).status == "sent"
    assert smtp.received[0].message["Message-ID"] == f"<{job.id}@erased.invalid>"


def test_their_name_and_request_go_from_their_own_jobs(site):
    job = site.send(None, ADDRESS, subject="Hello", text="Hi")
    personal = dict.fromkeys(("recipient_name", "request_id", "subject_digest"), NAME)
    with site.transaction() as conn:
        conn.execute(update(Job).values(personal))
    assert json.loads(site.cli("export", ADDRESS).stdout)["emails"][0]["name"] == NAME

    site.cli("erase", ADDRESS)

    assert [getattr(site.job(job), name) for name in personal] == [None] * 3


def test_no_page_or_export_names_former_staff_or_offers_them_a_test(site, smtp, traces):
    former, admin = staff_client(site, "admin", ADDRESS), staff_client(site)
    other = site.send(to="bo@example.com")
    former.act(f"/ops/jobs/{other.id}/cancel")
    former.act("/ops/jobs/export")
    admin.act("/ops/templates/welcome/test", to=ADDRESS)
    site.deliver()
    assert "zoraida" in admin.get("/ops/templates/welcome").text

    # In a process of its own, which has to import every table by itself.
    assert (
        site.start("acuse", "erase", ADDRESS).wait_for_output("also a member of staff").wait() == 0
    )
    assert f"staff:{ADDRESS}" in {actor for actor, *_ in audit_trail(site)}
    assert site.cli("staff", "remove", ADDRESS).exit_code == 0
    said = text_of(admin.act("/ops/address/erase", email=ADDRESS))

    assert "other records that quoted the address: " in said
    assert traces() == []
    pages = [
        rule.rule
        for rule in site.app.url_map.iter_rules()
        if rule.rule.startswith("/ops") and "GET" in rule.methods and not rule.arguments
    ]
    pages += ["/ops/templates/welcome", *(f"/ops/jobs/{job.id}" for job in site.jobs())]
    shown = {page: admin.get(page).text for page in pages}
    shown["csv"] = admin.act("/ops/jobs/export").text
    shown["bo"] = site.cli("export", "bo@example.com").stdout
    assert {"/ops/audit", "/ops/staff"} <= shown.keys()
    assert [page for page, html in shown.items() if "zoraida" in html.lower()] == []
    assert "Nothing was on record" in text_of(admin.act("/ops/address/erase", email=ADDRESS))


def test_an_export_holds_each_body_that_staff_may_open_and_says_why_not_the_others(site):
    link = "https://shop.example.com/orders/Zk3vQ9pLw2Xr"
    site.send("payment_notice", ADDRESS, subject="Paid", variables={}, html=f"<p>See {link}</p>")
    site.send(None, ADDRESS, subject="Hello", text="Your number is 481516")
    site.send("reset", ADDRESS, subject="Reset", secrets={}, text="Use 481516")

    printed = site.cli("export", ADDRESS).stdout

    opened, *closed = (mail["message"] for mail in json.loads(printed)["emails"])
    assert opened["body"].strip() == "See https://shop.example.com/[hidden]"
    assert [(one["body"], "code" in one["body_left_out"]) for one in closed] == [(None, True)] * 2
    assert ("481516" in printed, "attached files" in printed) == (False, True)


@pytest.mark.parametrize("quoted", ["{}", "user_{}", "42.{}.pdf", "7{}-joined"])
def test_the_address_is_hidden_in_the_body_of_somebody_elses_mail(site, quoted):
    site.send(to=f"j.{ADDRESS}")
    text = f"{quoted.format(READABLE)} paid, and so did cy@example.com. Not j.{ADDRESS}."
    job = site.send("payment_notice", "bo@example.com", subject="Paid", variables={}, text=text)

    site.cli("erase", ADDRESS)

    page = staff_client(site).get(f"/ops/jobs/{job.id}/body").text
    for shown in (page, site.cli("export", "bo@example.com").stdout):
        assert f"{quoted.format('[erased]')} paid, and so did cy@example.com." in shown
        assert f"Not j.{ADDRESS}." in shown


def test_a_body_with_too_many_addresses_to_look_up_shows_none(site):
    text = " ".join(f"user{number}@example.com" for number in range(20_000))
    job = site.send("payment_notice", "bo@example.com", subject="Paid", variables={}, text=text)

    page = staff_client(site).get(f"/ops/jobs/{job.id}/body").text

    assert ("@example.com" in page, "[hidden]" in page) == (False, True)


def test_another_recipients_failed_mail_can_still_be_requeued(site, smtp):
    smtp.on("dot", TOO_LARGE, to="bo@example.com")
    site.send(None, [ADDRESS, "bo@example.com"], subject="Minutes", text="As agreed")
    site.deliver()
    (failed,) = site.jobs(status="failed")

    site.cli("erase", ADDRESS)
    prune(site.engine, runtime(site.app).settings)

    smtp.script.clear()
    assert site.cli("jobs", "requeue", failed.id).exit_code == 0
    site.deliver()
    assert site.job(failed).status == "sent"
    prune(site.engine, runtime(site.app).settings)
    assert site.rows(select(MessageChunk)) == []


def test_a_products_own_tables_join_the_export_and_the_erasure(site, request):
    Visitor(site).sign_up(ADDRESS, name=NAME)
    with site.transaction() as conn:
        conn.execute(text("CREATE TABLE orders (user_id TEXT REFERENCES users (id), item TEXT)"))
        conn.execute(text("INSERT INTO orders SELECT id, 'lamp' FROM users"))

    @request.addfinalizer
    def tidy():
        own_tables.ERASERS.clear()
        own_tables.EXPORTERS.clear()
        with site.transaction() as conn:
            conn.execute(text("DROP TABLE orders"))

    assert "`on_erase`" in site.cli("erase", ADDRESS).stderr
    assert "`on_erase`" in text_of(staff_client(site).act("/ops/address/erase", email=ADDRESS))
    assert site.jobs(recipient="") == []

    def of(person, sql):
        return database.session.execute(text(f"{sql} WHERE user_id = :id"), {"id": person.user_id})

    @own_tables.on_export
    def items(person):
        return of(person, "SELECT item FROM orders").scalars().all()

    @own_tables.on_erase
    def orders(person):
        return of(person, "DELETE FROM orders").rowcount

    assert json.loads(site.cli("export", ADDRESS).stdout)["own_tables"] == {"items": ["lamp"]}
    said = site.cli("erase", ADDRESS).stdout.splitlines()
    assert {"  accounts deleted: 1", "  orders: 1"} <= {*said}


def test_the_figures_stay_the_same(site):
    for address in (ADDRESS, "bo@example.com"):
        for _ in range(3):
            site.send(to=address, user_id="1", trigger="signup")
    site.send("payment_notice", ADDRESS)
    site.deliver()

    def figures():
        statuses = [job["status"] for job in json.loads(site.cli("jobs", "list", "--json").stdout)]
        repeats = site.rows(select(func.sum(SkippedRequest.count)))[0][0]
        return statuses, repeats, site.rows(select(func.count()).where(LACKS_CONTEXT))[0][0]

    assert figures() == (["sent"] * 3, 4, 1)
    site.cli("erase", ADDRESS)
    site.cli("erase", "bo@example.com")
    assert figures() == (["sent"] * 3, 4, 1)


def test_people_with_a_similar_address_are_left_alone(site):
    others = ["mariana@example.com", "j.ana@example.com", "ana@example.com.mx", "a_a@example.com"]
    for address in others:
        site.send(to=address, dedupe_key=f"welcome:{address}", variables={"name": address})
    before = site.jobs()
    make_staff(site, address="x-ana@example.com")
    site.cli("export", "x-ana@example.com")
    quoting = site.send(to="bo@example.com", variables={"name": "550-ANA@example.com. Bye"})

    site.cli("erase", "ana@example.com")

    assert site.jobs()[:-1] == before
    assert audit_trail(site)[0][2] == "x-ana@example.com"
    assert site.job(quoting).variables == {"name": "550-[erased]. Bye"}


def test_someone_who_comes_back_gets_their_mail(site):
    first = site.send(dedupe_key="welcome:1")
    site.deliver()
    site.cli("erase", first.to)

    assert site.send(dedupe_key="welcome:1").status == "pending"


@pytest.mark.parametrize(
    ("step", "reply", "status"),
    [
        ("dot", f"250 Ok: queued as {ADDRESS}", "sent"),
        ("dot", f"451 4.3.0 Later, {NAME}", "cancelled"),
        ("dot", REFUSAL, "cancelled"),
        (
            "dot",
            f"454 4.7.0 Throttling failure: Maximum sending rate exceeded, {ADDRESS}",
            "cancelled",
        ),
        ("rcpt", None, "cancelled"),
    ],
    ids=["accepted", "deferred", "refused", "throttled", "not yet handed over"],
)
def test_a_reply_that_comes_after_the_erasure_leaves_no_trace(
    site, smtp, traces, step, reply, status
):
    smtp.on(step, gate := Gate())
    job = send_personal(site, "reset")
    with ThreadPoolExecutor() as pool:
        delivery = pool.submit(site.deliver)
        assert gate.reached.wait(30)
        said = site.cli("erase", ADDRESS).stdout
        gate.open(reply)
        delivery.result()

    assert ("may still arrive: 1" in said) == (step == "dot")
    assert (site.job(job).status, len(smtp.received)) == (status, status == "sent")
    assert traces() == []


@pytest.mark.backend("sqlite")
def test_what_is_no_address_erases_nothing(site):
    site.send()
    for typed in ("", "%", "@example.com"):
        assert site.cli("erase", typed).exit_code == 2
    assert site.jobs(recipient="") == []
