import os
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select, update

from app.feedback.returned.reading import read
from app.feedback.sources import would_hear_of_bounce
from app.mime.headers import Unreadable
from app.outbox.models import Job, Suppression
from app.runtime.installation import runtime
from tests.api.calls import client_with, key_for
from tests.feedback.returned import BODY, DEAD, free_text, multipart, notification, quote, sent
from tests.support.outside_cases import outside_cases

ANA, BO = "ana@example.com", "bo@example.org"
NOTHING = {"job_id": None, "report": None}
sqlite = pytest.mark.backend("sqlite")


@pytest.fixture
def post(site):
    api = client_with(site, key_for(site, "send"))

    def post(mail):
        reply = api.post("/api/v1/bounces", data=mail, content_type="message/rfc822")
        assert reply.status_code == 200, reply.text
        return reply.json

    return post


def stopped(site):
    return [tuple(row) for row in site.rows(select(Suppression.address, Suppression.scope))]


def reports(site, job):
    return [event for event in site.events(job) if event.actor == "returned_mail"]


def test_a_bounce_reaches_the_timeline_and_suppresses_once(site, post):
    job = sent(site)
    bounce = notification(job)

    assert post(bounce) == {"job_id": job.id, "report": "bounced"}
    assert stopped(site) == [(ANA, "all")]
    site.cli("suppressions", "remove", ANA)
    saved = b"From MAILER-DAEMON Thu Jan  1 00:00:00 2026\r\n" + bounce.replace(b"\n", b"\r\n")
    assert post(saved) == {"job_id": job.id, "report": "bounced"}

    (event,) = reports(site, job)
    assert (event.reply, event.detail["hard"]) == (f"smtp; {DEAD.format(to=ANA)}", True)
    assert (site.job(job).delivery, stopped(site)) == ("bounced", [])
    feed = client_with(site, key_for(site, "admin", "office")).get("/api/v1/events").text
    assert feed.count('"email.bounced"') == 1


def passed_on(job):
    inner = notification(job)
    return b"From: postmaster@example.net\nContent-Type: message/rfc822\n\n" + inner


def forwarded(job):
    inner = free_text(job, f"<{{to}}>:\n{DEAD}").decode().replace("\n", "\n> ")
    return f"From: {BO}\nSubject: Fwd: failure notice\n\nSee below.\n\n> {inner}".encode()


def in_html(job):
    return (
        f"From: postmaster@example.net\nReferences: {job.message_id}\nContent-Type: text/html\n\n"
        f"<style>.spam {{}}</style><p>Not delivered to <b>{ANA}</b>:<br>User unknown</p>"
    ).encode()


def by_outlook(job):
    return (
        "From: staff@example.net\nSubject: complaint about message from 192.0.2.7\n"
        "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: message/rfc822\n\n"
        f"X-HmXmrOriginalRecipient: {job.recipient}\n{quote(job)}\n--B--\n"
    ).encode()


def named_first(job):
    return (
        f"From: postmaster@example.net\n\nAbout this mail:\n\n  Message-id: {job.message_id}\n"
        f"  Subject: Your code is 481516\n\n  Recipient address: {ANA}\n  Reason: unknown user\n"
    ).encode()


def disposition(job):
    return multipart("disposition-notification", "", quote(job))


def feedback(type):
    return lambda job: multipart("feedback-report", f"Feedback-Type: {type}\n", quote(job))


def saying(words, **head):
    return lambda job: free_text(job, words, **head)


def replying(reply, action="failed", **more):
    return lambda job: notification(job, reply, action, **more)


GONE = "This mailbox no longer exists: user unknown."
FORMS = {
    "a full mailbox": (replying("552 5.2.2 Mailbox full"), "bounced", None),
    "a filter": (replying("550 5.7.1 Message refused as spam"), "bounced", None),
    "given up": (replying("450 4.1.1 User unknown"), "bounced", None),
    "a delay": (replying("450 4.1.1 User unknown", "delayed"), "deferred", None),
    "a delivery": (replying("250 2.0.0 Ok", "delivered"), "delivered", None),
    "a relay": (replying("250 2.0.0 Ok", "relayed"), None, None),
    "an address that it was forwarded to": (replying(DEAD, failed=BO), "bounced", None),
    "free text": (saying(f"<{{to}}>:\nRemote host said: {DEAD}"), "bounced", "all"),
    "free text with no code": (saying("{to}\n\nbecause: No such user"), "bounced", "all"),
    "free text with no reason": (saying("Could not reach {to}."), "bounced", None),
    "a subject like a reason": (saying("{to}\nSubject: user unknown\nSorry"), "bounced", None),
    "a subject in German": (saying("{to}\nBetreff: Ihr Code 481516"), "bounced", None),
    "a warning": (saying("THIS IS A WARNING ONLY.\n\n{to}: User unknown"), "deferred", None),
    "a postponement": (saying("{to}: full. We will continue to try."), "deferred", None),
    "the reason after the mail's id": (named_first, "bounced", "all"),
    "lines that end in CR": (lambda job: notification(job).replace(b"\n", b"\r"), "bounced", "all"),
    "an abuse report that is only a subject": (by_outlook, "complained", "marketing"),
    "HTML alone": (in_html, "bounced", "all"),
    "passed on by a gateway": (passed_on, "bounced", "all"),
    "forwarded by a person": (forwarded, "bounced", "all"),
    "with a large file": (lambda job: notification(job) + b"QUJD\n" * 10**6, "bounced", "all"),
    "an abuse report": (feedback("abuse"), "complained", "marketing"),
    "a DMARC report": (feedback("auth-failure"), None, None),
    "a read receipt": (
        lambda job: disposition(job).replace(b"MAILER-DAEMON", b"ana"),
        None,
        None,
    ),
    "refused by the mailbox's own filter": (disposition, "bounced", None),
    "from a gateway's own name": (
        saying(GONE, sender="gw@example.net\nReturn-Path: <>", subject="Mail not delivered"),
        "bounced",
        "all",
    ),
    "an auto-reply": (saying(GONE, sender=ANA, subject="Away"), None, None),
    "a postmaster's auto-reply": (saying(GONE, subject="Automatic reply: Hi"), None, None),
    "a reply about a parcel": (saying(GONE, sender=ANA, subject="Delivery failed"), None, None),
    "nested too deeply": (
        lambda job: b"".join(
            b"From: <>\nContent-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n)
            for n in range(50)
        ),
        None,
        None,
    ),
}


@sqlite
@pytest.mark.parametrize(("write", "report", "scope"), FORMS.values(), ids=FORMS)
def test_each_form_is_read_and_only_the_reason_is_stored(site, post, write, report, scope):
    job = sent(site)

    assert post(write(job)) == ({"job_id": job.id, "report": report} if report else NOTHING)

    assert stopped(site) == ([(ANA, scope)] if scope else [])
    assert [event.type for event in reports(site, job)] == [report] * bool(report)
    stored = " ".join(event.reply or "" for event in reports(site, job))
    assert (BODY[:12] in stored, "481516" in stored) == (False, False)


def test_a_made_up_bounce_suppresses_nobody(site, post):
    job, waiting = sent(site), site.job(site.send(to=BO))

    assert post(notification(job, quoted="Message-ID: <guess@acuse.example.com>\n")) == NOTHING
    assert post(notification(job, quoted=f"X-Acuse-Job: job_{0:032}\n")) == NOTHING
    assert post(notification(waiting)) == NOTHING
    assert post(notification(job, failed=BO))["job_id"] == job.id

    assert (stopped(site), site.job(waiting).status) == ([], "pending")


def test_recipients_of_one_message_are_told_apart(site, post):
    site.send(None, [ANA, BO], subject="Minutes", text="As agreed")
    site.deliver()
    (ana,), (bo,) = site.jobs(recipient=ANA), site.jobs(recipient=BO)

    assert post(notification(ana, failed="cy@example.com")) == NOTHING
    assert post(notification(ana))["job_id"] == ana.id
    assert stopped(site) == [(ANA, "all")]
    assert post(notification(bo, quoted=f"X-Acuse-Job: {bo.id}\n"))["job_id"] == bo.id


def test_the_return_path_names_the_job_in_a_bounce_that_quotes_nothing(site, smtp, post):
    job = sent(site.configure(MAIL_RETURN_PATH="bounces@acuse.example.com"))
    (mail,) = smtp.received

    assert mail.sender == f"bounces+{job.id}@acuse.example.com"
    assert "mail@acuse.example.com" in mail.message["From"]
    assert post(notification(job, quoted="", to=mail.sender))["job_id"] == job.id
    assert stopped(site) == [(ANA, "all")]


@sqlite
def test_a_refusal_of_our_return_path_is_no_dead_address_but_a_colleagues_is(site, post):
    job, colleague = sent(site), sent(site, "cy@acuse.example.com")

    post(notification(job, f"550 5.1.1 <bounces+{job.id}@back.example.com>: User unknown"))
    post(notification(colleague, "550 5.1.1 No such user at acuse.example.com"))

    assert stopped(site) == [("cy@acuse.example.com", "all")]


def test_a_bounce_after_an_erasure_suppresses_without_the_address(site, post):
    job = sent(site)
    site.cli("erase", ANA)

    assert post(notification(job))["report"] == "bounced"

    assert (stopped(site), reports(site, job)[0].reply) == ([(None, "all")], None)


@sqlite
def test_it_is_known_whether_we_would_hear_of_a_bounce(site, post):
    job = sent(site)

    def would_hear(**settings):
        with site.configure(**settings).transaction() as conn:
            return would_hear_of_bounce(conn, runtime().settings, job)

    assert not would_hear()
    assert would_hear(BOUNCE_MAILBOX_URL="imaps://box:secret@127.0.0.1/INBOX")
    assert not would_hear(BOUNCE_MAILBOX_URL="", MAIL_PROVIDER="postmark")
    assert would_hear(MAIL_WEBHOOK_SECRET="a-secret")
    post(notification(job))
    assert would_hear(MAIL_WEBHOOK_SECRET="")


@sqlite
def test_another_content_type_is_refused_by_name(site):
    reply = client_with(site, key_for(site, "send")).post("/api/v1/bounces", json={})

    assert (reply.status_code, "message/rfc822" in reply.text) == (415, True)


PIECES = [
    *(b"\n", b"\n\n", b" ", b"--B\n", b"Action:", b"failed", b"From: mailer-daemon\n", b"550 "),
    *(b"Content-Type: multipart/report; boundary=B\n", b"Message-ID:", b"Status: 5.1.1", b"a@b.c"),
]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=4), max_size=30))
def test_any_bytes_are_read_or_called_unreadable(pieces):
    try:
        returned = read(b"".join(pieces))
    except Unreadable:
        return
    report = returned and returned.report_on("job", "a@b.c")
    assert report is None or report.job_id == "job"


@sqlite
def test_real_returned_mail_is_read_rightly(site, post):
    cases = [case for case in outside_cases("returned.jsonl") if case["message_id"]]
    site.configure(API_RATE_LIMIT="10000/second")
    counts = Counter()
    for case in cases:
        job = sent(site, "someone@example.com")
        given = {"message_id": f"<{case['message_id']}>", "recipient": case["to"].lower()}
        with site.transaction() as conn:
            conn.execute(update(Job).values(message_id=""))
            conn.execute(update(Job).filter_by(id=job.id).values(group_id=job.id, **given))
        said = post(Path(os.environ["CASES_DIR"], "returned", case["file"]).read_bytes())
        counts["right"] += said["job_id"] == job.id and case["report"] in (None, said["report"])
        counts[case["dead"]] += 1
        counts[case["dead"], "stopped"] += "all" in dict(stopped(site)).values()
        site.cli("suppressions", "remove", "someone@example.com")
        site.travel(days=2)

    print(len(cases), counts)
    assert counts["right"] >= 0.95 * len(cases)
    assert counts[True, "stopped"] >= 0.9 * counts[True]
    assert counts[False, "stopped"] <= 0.01 * counts[False]
