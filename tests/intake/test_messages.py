"""Whole mails, from `send_email` to the SMTP server."""

import base64
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from app import InvalidEmail, KeyConflict, send_email
from app.base.vocabulary import SuppressionReason
from app.dashboard import copies
from app.dispatch import actions, due
from app.dispatch.claims import Claims
from app.dispatch.models import ProviderState
from app.outbox.models import Message, MessageChunk, SkippedRequest
from app.outbox.refusals import Refused
from app.outbox.suppressions import suppress
from app.retention.erasure import erase
from app.retention.pruning import prune
from app.runtime.database import database
from app.runtime.installation import runtime
from tests.support.site import LINK
from tests.support.smtp import ACCEPT_THEN_DROP

ANA, LEO, MIA = "ana@example.com", "leo@example.com", "mia@example.com"
PDF = b"%PDF-1.7\r\n.\n" + bytes(range(256)) * 3000
INVOICE = {"filename": "Factura nº 42.pdf", "content": base64.encodebytes(PDF).decode()}
RAW = (
    b"DKIM-Signature: v=1; h=from:to:subject;\r\n\tb=abc\r\n"
    b"From: Shop <shop@acuse.example.com>\r\nTo: Ana <ana@example.com>\r\n"
    b"Subject: =?utf-8?q?Pe=C3=B1a?=\r\nDate: Tue, 29 Dec 2026 10:00:00 +0000\r\n"
    b"Message-ID: <1@laptop>\r\n\r\nca\xc3\xb1a\r\n.\r\n"
)
BINARY = b"Content-Transfer-Encoding: binary\r\n"


def send(site, **fields):
    if "mime" not in fields:
        fields = {"to": ANA, "subject": "Invoice 42", "text": f"Pay at {LINK}"} | fields
    with site.transaction():
        return send_email(**fields)


def by_recipient(smtp):
    return {mail.recipients[0]: mail for mail in smtp.received}


def count(site, model):
    return site.rows(select(func.count()).select_from(model))[0][0]


def send_copy(job_id, actor):
    return copies.send_copy(database.session.connection(), job_id, actor=actor)


def refusal_of(site, action, job):
    with pytest.raises(Refused) as refused, site.transaction():
        action(job.id, actor="cli")
    return refused.value.code


def run_pruning(site):
    prune(site.engine, runtime(site.app).settings)


def test_a_whole_mail_arrives_whole_and_no_copy_shows_the_bcc(site, smtp):
    logo = {"filename": "logo.png", "content": b"\x89PNG", "content_id": "logo"}
    job = send(
        site,
        to=["Peña, Ana <ANA@example.com>"],
        cc=LEO,
        bcc=[MIA, ANA],
        from_="Acme, Inc. <billing@acuse.example.com>",
        reply_to="help@example.org",
        subject="Factura nº 42",
        text="Hola\n.\n",
        html='<img src="cid:logo">',
        headers={"X-Order": "42", "X-Acuse-User": "7"},
        attachments=[INVOICE, logo],
    )
    site.deliver()

    jobs = [job, *job.other_jobs]
    assert [(one.to, one.group_id, one.kind, one.user_id, one.subject) for one in jobs] == [
        (address, job.id, "message", "7", "Factura nº 42") for address in (ANA, LEO, MIA)
    ]
    assert (count(site, Message), len(smtp.received)) == (1, 3)
    for one in jobs:
        mail = by_recipient(smtp)[one.to]
        message = mail.message
        assert (mail.sender, mail.job_id) == ("billing@acuse.example.com", one.id)
        assert (mail.text, mail.html) == ("Hola\n.\n", '<img src="cid:logo">')
        assert message["To"].addresses[0].display_name == "Peña, Ana"
        assert (message["Cc"], message["X-Order"], message["X-Acuse-User"]) == (LEO, "42", None)
        assert message["Message-ID"] == f"<{job.id}@acuse.example.com>"
        assert b"mia@" not in mail.raw
        files = {p.get_filename(): p for p in message.walk() if p.get_filename()}
        assert files["Factura nº 42.pdf"].get_content() == PDF
        assert files["Factura nº 42.pdf"].get_content_type() == "application/pdf"
        assert files["logo.png"]["Content-ID"] == "<logo>"


def test_raw_mime_leaves_as_it_came_but_for_bcc_and_the_context(site, smtp):
    hidden = b"Bcc: mia@example.com,\n leo@example.com\nX-Acuse-Trigger: paid\n"
    job = send(site, mime=b"\xef\xbb\xbf" + hidden + RAW.replace(b"\r\n", b"\n"))
    site.deliver()

    assert (job.subject, job.trigger) == ("Peña", "paid")
    assert {row.recipient: row.listed_as for row in site.jobs()} == {
        ANA: "to",
        MIA: "bcc",
        LEO: "bcc",
    }
    assert [m.raw for m in smtp.received] == [
        f"X-Acuse-Job: {mail.job_id}\r\n".encode() + RAW for mail in smtp.received
    ]
    assert len(smtp.received) == 3


def test_text_that_is_called_binary_may_have_any_line_ends(site, smtp):
    send(site, mime=(BINARY + RAW).replace(b"\r\n", b"\n"))
    site.deliver()

    assert smtp.received[0].raw.endswith(BINARY + RAW)


def test_recipients_are_found_in_groups_and_among_stray_commas(site):
    lists = f'To: Team: {ANA}, "Paz, L" <{LEO}>;, u@example.com,\r\nCc: {MIA} (Paz, M);\r\n\r\n'

    job = send(site, mime=lists.encode())

    assert [one.to for one in (job, *job.other_jobs)] == [ANA, LEO, "u@example.com", MIA]


def test_a_recipient_whom_the_headers_spell_otherwise_is_no_bcc(site):
    headers = f"To: Ana@Bücher.example\r\nCc: {LEO}, ana@bücher.example\r\n\r\n".encode()

    send(site, mime=headers, to=[MIA, f"Leo <{LEO}>", "ana@xn--bcher-kva.example"])

    listed = {job.recipient[:3]: job.listed_as for job in site.jobs()}
    assert listed == {"ana": "to", "leo": "cc", "mia": "bcc"}


def test_an_envelope_overrides_the_headers_and_what_is_missing_is_added(site, smtp):
    job = send(site, mime=b"To: ana@example.com\nSubject: Hi\n\nText", to=[LEO])
    site.deliver()

    (mail,) = smtp.received
    assert (mail.recipients, mail.sender, mail.text) == ([LEO], "mail@acuse.example.com", "Text\n")
    assert mail.message["From"] == "Acuse <mail@acuse.example.com>"
    assert mail.message["Date"].datetime == site.job(job).first_attempt_at.replace(microsecond=0)


@pytest.mark.parametrize("fields", [{}, {"kind": "welcome", "subject": None, "text": None}])
def test_every_attempt_sends_the_same_bytes(site, smtp, fields):
    smtp.on("dot", ACCEPT_THEN_DROP, times=1)
    job = send(site, **fields)
    site.deliver()
    assert site.job(job).reason == "unknown_outcome"
    with site.transaction():
        actions.requeue(job.id, actor="cli")
    site.deliver()

    first, second = smtp.received
    assert first.raw == second.raw


def test_a_kind_takes_attachments_and_gives_each_recipient_their_own_unsubscribe_link(site, smtp):
    site.send("marketing", [ANA, LEO], attachments=[INVOICE])
    site.deliver()

    links = {mail.message["List-Unsubscribe"].strip("<>"): mail for mail in smtp.received}
    assert len(links) == 2
    for link, mail in links.items():
        assert (mail.message["Subject"], mail.message["To"]) == ("News", f"{ANA}, {LEO}")
        assert link in mail.text
        assert [part.get_content() for part in mail.message.iter_attachments()] == [PDF]


def test_a_suppressed_refused_or_malformed_recipient_does_not_stop_the_others(site, smtp):
    smtp.on("rcpt", "550 5.1.1 No such user", to=LEO)
    with site.transaction() as conn:
        suppress(conn, ANA, SuppressionReason.MANUAL, actor="cli")

    job = send(site, to=[ANA, "nobody", LEO, MIA])
    site.deliver()

    assert job.warnings == ("No mail goes to 'nobody'. to: The address has no @.",)
    reasons = {row.recipient: row.reason for row in site.jobs()}
    assert reasons == {ANA: "suppressed", LEO: "bad_address", MIA: None}
    assert [*by_recipient(smtp)] == [MIA]


def test_borrowed_rules_hold(site, smtp):
    site.configure(MAIL_ALLOWED_RECIPIENTS=f"{ANA},{MIA}")
    send(site, kind="marketing", to=[ANA, LEO])
    send(site, kind="reset", to=MIA)
    send(site, send_at="2100-01-01T00:00:00Z")
    site.deliver()

    assert [mail.recipients for mail in smtp.received] == [[MIA], [ANA]]
    assert smtp.received[1].message["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    assert site.jobs(recipient=LEO)[0].reason == "not_allowed"


def test_after_a_minute_equal_text_is_two_mails_but_the_same_message_id_is_one(site):
    text, first = send(site), send(site, mime=RAW, to=[ANA, LEO])
    site.travel(seconds=61)
    assert send(site).id != text.id

    again = send(site, mime=RAW, to=[MIA, LEO])

    assert [(job.to, job.duplicate) for job in (again, *again.other_jobs)] == [
        (MIA, False),
        (LEO, True),
    ]
    assert again.other_jobs[0].id == first.other_jobs[0].id
    assert not send(site, mime=RAW + b"More.\r\n").duplicate


def test_a_given_key_covers_every_recipient_and_a_mail_that_was_built_again(site):
    keyed = b"X-Acuse-Dedupe-Key: invoice-42\r\n" + RAW
    first = send(site, mime=keyed, to=[ANA, LEO])

    again = send(
        site, mime=keyed.replace(b"<1@", b"<2@").replace(b"10:00", b"11:00"), to=[ANA, LEO]
    )
    with pytest.raises(KeyConflict):
        send(site, mime=keyed + b"More.\r\n", to=[MIA, ANA])

    assert [again.id, again.other_jobs[0].id] == [first.id, first.other_jobs[0].id]
    assert (len(site.jobs()), count(site, Message)) == (2, 1)


def test_a_replaced_mail_goes_to_none_of_its_recipients(site, smtp):
    keyed = {"dedupe_key": "invoice-42", "replace": True}
    send(site, to=[ANA, LEO, MIA], subject="Old", **keyed)
    new = send(site, to=[LEO, ANA], subject="New", **keyed)

    again = send(site, to=[LEO, ANA], subject="New", **keyed)
    site.deliver()

    assert (again.id, again.other_jobs[0].duplicate) == (new.id, True)
    arrived = sorted((mail.recipients[0], mail.message["Subject"]) for mail in smtp.received)
    assert arrived == [(ANA, "New"), (LEO, "New")]


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ('"leo@example.org via \\"Acme\\""', 'leo@example.org via "Acme"'),
        ("Team @ Acme", "Team @ Acme"),
        ('"Acme" (Shop), Inc.', '"Acme" (Shop), Inc.'),
    ],
)
def test_a_senders_name_arrives_as_it_was_meant(site, smtp, written, name):
    send(site, from_=f"{written} <shop@acuse.example.com>", reply_to="")
    site.deliver()

    message = smtp.received[0].message
    assert (message["From"].addresses[0].display_name, message["Reply-To"]) == (name, None)


def test_the_same_mail_from_many_threads_is_stored_once(site):
    assert site.app
    with ThreadPoolExecutor(4) as pool:
        jobs = [*pool.map(lambda _: send(site, to=[ANA, LEO], dedupe_key="k"), range(8))]

    assert sum(not job.duplicate for job in jobs) == 1
    assert (len(site.jobs()), count(site, Message)) == (2, 1)


def nested(depth):
    parts = b"".join(
        b"Content-Type: multipart/mixed; boundary=b%d\r\n\r\n--b%d\r\n" % (n, n)
        for n in range(depth)
    )
    return b"To: ana@example.com\r\n" + parts + b"\r\nText\r\n"


REFUSED = [
    ({"subject": "a\nBcc: x@example.com"}, "subject", "line break"),
    ({"to": [ANA, "Leo\r\nX: y <leo@example.com>"]}, "to", "line break"),
    ({"from_": "A\nB <a@acuse.example.com>"}, "from", "line break"),
    ({"reply_to": "A\nB <a@example.com>"}, "reply_to", "line break"),
    ({"headers": {"X-A": "b\r\nBcc: c"}}, "headers.X-A", "line break"),
    ({"headers": {"X-A: b\r\nC": "d"}}, "headers.X-A: b\r\nC", "header's name"),
    ({"attachments": [INVOICE | {"filename": "a\n.pdf"}]}, "attachments.0.filename", "line break"),
    ({"attachments": [INVOICE | {"content": "¡hola!"}]}, "attachments.0.content", "base64"),
    ({"attachments": [INVOICE | {"path": "http://a"}]}, "attachments.0.path", "filename, content"),
    (
        {"attachments": [INVOICE | {"filename": "=?utf-8?q?a=0AB:_c?="}]},
        "attachments",
        "line break",
    ),
    ({"from_": "a@example.com, B <b@acuse.example.com>"}, "from", "more than one @"),
    ({"subject": None, "text": None, "kind": "message"}, "subject", "has no templates"),
    ({"subject": None, "text": None, "kind": ""}, "kind", "no kind ''"),
    ({"headers": {"bcc": MIA}}, "headers.bcc", "cannot be set"),
    ({"headers": {"X-Acuse-Job": "job_1"}}, "headers.X-Acuse-Job", "Acuse's own"),
    ({"headers": {"X-SMTPAPI": f'{{"to": ["{LEO}"]}}'}}, "headers.X-SMTPAPI", "as the mail's"),
    ({"attachments": [INVOICE | {"content": "Thanks"}]}, "attachments.0.content", "base64"),
    ({"from_": "ceo@bank.example"}, "from", "MAIL_SENDER_DOMAINS"),
    ({"variables": {"a": 1}}, "variables", "no template"),
    ({"subject": None}, "subject", "required"),
    ({"text": None}, "text", "required"),
    ({"subject": None, "text": None}, "kind", "required"),
    ({"cc": [f"u{n}@example.com" for n in range(50)]}, "to", "at most 50"),
    ({"text": "x" * 2_000_001}, None, r"MAX_MESSAGE_BYTES \(2,000,000\)"),
    ({"mime": b"From: a@bank.example\r\n" + RAW}, "from", "one address"),
    ({"mime": b"X-A: b\rBcc: c\r\n" + RAW}, None, "X-A holds a line break"),
    ({"mime": b"To: ana@example.com\r\nHello there\r\n"}, None, "Line 2 is no header"),
    ({"mime": b"Content-Type: a/b; name*0*=a; name*=b\r\n" + RAW}, None, "Type cannot be decoded"),
    ({"mime": b"Content-Type: image/png\r\n" + BINARY + RAW + b"a\nb\r\n"}, None, "Use base64"),
    ({"mime": nested(10)}, None, "more than 10 deep"),
    ({"mime": nested(1) + b"--b0\r\n\r\n" * 200}, None, "more than 200 MIME parts"),
    ({"mime": RAW + b"\n" * 1_000_000}, None, "1,000,000 lines"),
    ({"mime": RAW.replace(b"<1@", b"<" + b"1" * 50_000), "to": ANA}, None, "20,000 bytes"),
]


def test_a_refusal_names_its_cause_and_is_recorded_although_the_caller_rolls_back(site):
    site.configure(MAX_MESSAGE_BYTES=2_000_000, MAIL_PROVIDER="sendgrid")
    latest = select(SkippedRequest.cause).filter_by(address=ANA)

    for fields, field, cause in REFUSED:
        with pytest.raises(InvalidEmail, match=cause) as refused:
            send(site, **fields)
        assert refused.value.field == field
        assert re.search(cause, site.rows(latest.order_by(SkippedRequest.last_at))[-1].cause)
    assert (site.jobs(), count(site, Message)) == ([], 0)


def test_more_sender_domains_can_be_allowed(site):
    site.configure(MAIL_SENDER_DOMAINS="@Bücher.example, shop.example")

    assert send(site, from_="info@bücher.example").status == "pending"


def test_a_refused_from_fails_its_job_and_not_the_provider(site, smtp):
    smtp.on("mail", "553 5.7.1 Sender address rejected: not owned by user")
    refused = [send(site, from_="ceo@acuse.example.com") for _ in range(6)]
    site.deliver()

    assert {site.job(job).reason for job in refused} == {"rejected"}
    assert site.rows(select(ProviderState).where(ProviderState.faults_in_a_row > 0)) == []
    ours = site.send()
    site.deliver()
    assert (site.job(ours).status, site.job(ours).last_ending) == ("pending", "provider")


def test_a_refused_from_is_the_callers_under_our_own_envelope_too(site, smtp):
    smtp.on("dot", "554 Message rejected: Email address is not verified.")

    job = send(site, mime=RAW, from_="mail@acuse.example.com")
    site.deliver()

    assert (site.job(job).status, site.job(job).reason) == ("failed", "rejected")


def test_no_link_of_a_mail_is_stored_in_the_clear(site, smtp):
    smtp.on("dot", f"554 5.7.1 Spam link {LINK}")
    job = send(site, subject=f"Open {LINK}", headers={"X-Link": LINK})
    site.deliver()

    stored = [
        site.job(job),
        site.events(job),
        site.rows(select(Message, MessageChunk).join(MessageChunk)),
    ]
    assert LINK[-12:] not in repr(stored)
    assert site.job(job).subject == "Open https://shop.example.com/[hidden]"


def test_a_copy_has_its_own_message_id_and_a_private_mail_has_no_copy(site, smtp):
    job, private = send(site, mime=RAW), send(site, kind="reset", to=LEO)
    site.deliver()

    with site.transaction():
        copy = send_copy(job.id, actor="cli")
    site.deliver()

    message = smtp.received[-1].message
    assert message.get_all("Message-ID") == [f"<{copy.id}@acuse.example.com>"]
    assert (message["Subject"], message["DKIM-Signature"]) == ("Peña", None)
    assert refusal_of(site, send_copy, private) == "link_dead"


def test_the_body_goes_a_week_after_its_last_job_ended_and_the_record_stays(site, smtp):
    smtp.on("rcpt", "552 5.3.4 Too big", to=LEO)
    job = send(site, to=[ANA, LEO], attachments=[INVOICE])
    site.deliver()
    site.travel(days=6)
    with site.transaction():
        actions.requeue(job.other_jobs[0].id, actor="cli")
    site.deliver()

    site.travel(days=6)
    run_pruning(site)
    assert count(site, MessageChunk) > 0
    site.travel(days=2)
    run_pruning(site)

    assert count(site, MessageChunk) == 0
    assert site.rows(select(Message.attachments))[0][0] == [
        {"filename": "Factura nº 42.pdf", "content_type": "application/pdf", "size": len(PDF)}
    ]
    assert refusal_of(site, actions.requeue, job.other_jobs[0]) == "message_gone"
    assert refusal_of(site, send_copy, job) == "message_gone"


def test_the_record_goes_with_its_last_job(site):
    send(site, to=[ANA, LEO])
    site.deliver()
    site.travel(days=401)

    run_pruning(site)

    assert (site.jobs(), count(site, Message)) == ([], 0)


def test_an_erasure_takes_the_body_but_first_lets_it_reach_the_others(site, smtp):
    alone = send(site, subject="For Ana Peña", tags={"who": "Ana"}, attachments=[INVOICE])
    send(site, to=[ANA, LEO], subject=f"About {ANA}")

    with site.transaction() as conn:
        erase(conn, ANA, actor="cli")
    assert count(site, MessageChunk) == 1
    site.deliver()
    run_pruning(site)

    assert ([*by_recipient(smtp)], count(site, MessageChunk)) == ([LEO], 0)
    assert (site.job(alone).subject, site.job(alone).tags) == (None, None)
    assert site.jobs(recipient=LEO)[0].subject == "About [erased]"
    assert "Factura" not in repr(site.rows(select(Message)))


def test_a_worker_holds_few_large_messages_and_small_mail_passes_them(site, monkeypatch):
    monkeypatch.setattr(due, "MOST_BYTES_IN_HAND", 2 * len(PDF))
    large = [send(site, text=str(n), attachments=[INVOICE]).id for n in range(4)]
    small = send(site)
    claims = Claims(runtime(site.app), "worker:a")

    with site.transaction() as conn:
        first = claims.grant(conn, 8)
        claims.in_hand.add(first.assignments)
        second = claims.grant(conn, 8)

    assert ([one.job.id for one in first.assignments], first.ask_again_in) == (large[:2], 0)
    assert [one.job.id for one in second.assignments] == [small.id]
