"""Resend's SDKs and django-anymail, with only the base URL changed."""

import base64
import json
import random
from datetime import UTC, datetime, timedelta
from email.message import MIMEPart

import pytest
import resend
from anymail.exceptions import AnymailAPIError
from anymail.message import AnymailMessage
from django.conf import settings as django_settings
from django.core.mail import get_connection

from tests.api.calls import key_for
from tests.support.requirements import run_node

pytestmark = pytest.mark.backend("sqlite")

SENDER = "Tienda Ñandú <mail@acuse.example.com>"
ANA = "Ana Muñoz <ana@example.com>"
SUBJECT = "Tu factura nº 42 — 19,90 € 🧾"
TEXT = "Hola,\n.\n" + "x" * 5000 + "\nAdiós\n"
HTML = '<p>Hola <img src="cid:logo"></p>\n'
PDF_NAME = "factura año 2027.pdf"
PDF = b"%PDF-1.7\r\n" + random.Random(1).randbytes(50_000)
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
INVITATION = "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nSUMMARY:Café\r\nEND:VCALENDAR\r\n".encode()
CALENDAR = "text/calendar; charset=utf-8; method=REQUEST"
PLAIN = {"from": SENDER, "to": "ana@example.com", "subject": "Hi", "text": "Hello"}


@pytest.fixture
def door(site):
    return {"api_url": f"{site.serve()}/resend", "api_key": key_for(site, "send")}


def assert_whole_mail_arrived(site, smtp):
    site.deliver()
    recipients = sorted(address for mail in smtp.received for address in mail.recipients)
    assert recipients == ["ana@example.com", "bo@example.com", "cy@example.com"]
    for mail in smtp.received:
        head = [mail.message[name] for name in ("From", "To", "Cc", "Reply-To", "Subject")]
        assert head == [SENDER, ANA, "bo@example.com", "help@example.com", SUBJECT]
        assert (mail.text, mail.html, mail.message["X-Order"]) == (TEXT, HTML, "42")
        assert b"cy@example.com" not in mail.raw
        assert max(map(len, mail.raw.splitlines())) <= 998

        parts = {part.get_content_type(): part for part in mail.message.walk()}
        pdf, logo, invitation = map(parts.get, ["application/pdf", "image/png", "text/calendar"])
        assert (pdf.get_filename(), pdf.get_content()) == (PDF_NAME, PDF)
        assert (logo["Content-ID"], logo.get_content()) == ("<logo>", PNG)
        assert logo in [*parts["multipart/related"].walk()]
        assert invitation.get_payload(decode=True) == INVITATION
        assert invitation.get_param("method") == "REQUEST"


@pytest.fixture
def python_sdk(door, monkeypatch):
    for name, value in door.items():
        monkeypatch.setattr(resend, name, value)


def test_pythons_sdk_sends_a_whole_mail(site, smtp, python_sdk):
    sent = resend.Emails.send(
        {
            "from": SENDER,
            "to": [ANA],
            "cc": "bo@example.com",
            "bcc": ["cy@example.com"],
            "reply_to": "help@example.com",
            "subject": SUBJECT,
            "text": TEXT,
            "html": HTML,
            "headers": {"X-Order": "42"},
            # Named, so that its subject is read back with nothing hidden.
            "tags": [{"name": "kind", "value": "message"}],
            "attachments": [
                {"filename": PDF_NAME, "content": [*PDF]},
                {"filename": "logo.png", "content": [*PNG], "content_id": "logo"},
                {"filename": "cita.ics", "content": [*INVITATION], "content_type": CALENDAR},
            ],
        }
    )

    assert_whole_mail_arrived(site, smtp)
    email = resend.Emails.get(sent["id"])
    assert (email["subject"], email["from"], email["last_event"]) == (SUBJECT, SENDER, "sent")


def test_pythons_sdk_batches_lists_reschedules_cancels_and_raises(python_sdk, monkeypatch):
    later = [PLAIN | {"scheduled_at": "in 1 hour"}] * 2
    first, repeat = (resend.Batch.send(later, {"idempotency_key": "k"})["data"] for _ in range(2))
    moved, cancelled = (email["id"] for email in first)

    resend.Emails.update({"id": moved, "scheduled_at": "2099-01-01T09:00:00+01:00"})
    resend.Emails.cancel(cancelled)

    assert first == repeat
    assert resend.Emails.get(moved)["scheduled_at"].startswith("2099-01-01T08:00")
    listed = {email["id"]: email["last_event"] for email in resend.Emails.list()["data"]}
    assert listed == {moved: "scheduled", cancelled: "canceled"}
    with pytest.raises(resend.exceptions.ValidationError, match="template"):
        resend.Emails.send(PLAIN | {"template": {"id": "welcome"}})
    monkeypatch.setattr(resend, "api_key", "re_wrong")
    with pytest.raises(resend.exceptions.InvalidApiKeyError):
        resend.Emails.send(PLAIN)


def with_node_sdk(door, given, script):
    start = f"""
        import {{ Resend }} from "resend";
        const resend = new Resend(), given = {json.dumps(given)};
        const file = (text) => Buffer.from(text, "base64");
    """
    environment = {"RESEND_BASE_URL": door["api_url"], "RESEND_API_KEY": door["api_key"]}
    return run_node(start + script, **environment)


def test_nodes_sdk_sends_a_whole_mail(site, smtp, door):
    files = [base64.b64encode(content).decode() for content in (PDF, PNG, INVITATION)]
    reply = with_node_sdk(
        door,
        [SENDER, ANA, SUBJECT, TEXT, HTML, PDF_NAME, CALENDAR, *files],
        """
        const [from, to, subject, text, html, filename, contentType, pdf, png, invitation] = given;
        console.log(JSON.stringify(await resend.emails.send({
          from, to, subject, text, html,
          cc: "bo@example.com", bcc: ["cy@example.com"], replyTo: "help@example.com",
          headers: { "X-Order": "42" },
          attachments: [
            { filename, content: file(pdf) },
            { filename: "logo.png", content: png, contentId: "logo" },
            { filename: "cita.ics", content: file(invitation), contentType },
          ],
        })));
        """,
    )

    assert reply["error"] is None
    assert_whole_mail_arrived(site, smtp)
    assert {job.group_id for job in site.jobs()} == {reply["data"]["id"]}


def test_nodes_sdk_batches_lists_reschedules_cancels_and_reports_errors(door):
    errors, moved, listed, refusal = with_node_sdk(
        door,
        PLAIN | {"scheduledAt": "in 1 hour"},
        """
        const emails = [given, { ...given, to: "nobody" }, given];
        const batch = (await resend.batch.send(emails, { batchValidation: "permissive" })).data;
        const [{ id }, other] = batch.data;
        await resend.emails.update({ id, scheduledAt: "2099-01-01T08:00:00.000Z" });
        await resend.emails.cancel(other.id);
        console.log(JSON.stringify([
          batch.errors,
          (await resend.emails.get(id)).data,
          (await resend.emails.list({ limit: 5 })).data.data,
          (await resend.domains.list()).error,
        ]));
        """,
    )

    assert [error["index"] for error in errors] == [1]
    assert moved["scheduled_at"].startswith("2099-01-01T08:00")
    assert sorted(email["last_event"] for email in listed) == ["canceled", "scheduled"]
    assert (refusal["name"], "/resend/domains" in refusal["message"]) == ("not_found", True)


@pytest.fixture
def anymail(door):
    if not django_settings.configured:
        django_settings.configure()
    return get_connection("anymail.backends.resend.EmailBackend", **door)


def test_anymail_sends_a_whole_mail(site, smtp, anymail):
    mail = AnymailMessage(SUBJECT, TEXT, SENDER, [ANA], connection=anymail)
    mail.cc, mail.bcc, mail.reply_to = ["bo@example.com"], ["cy@example.com"], ["help@example.com"]
    mail.extra_headers, mail.tags, mail.metadata = {"X-Order": "42"}, ["invoice"], {"user": 7}
    mail.attach_alternative(HTML, "text/html")
    mail.attach(PDF_NAME, PDF, "application/pdf")
    logo, invitation = MIMEPart(), MIMEPart()
    logo.set_content(PNG, "image", "png", disposition="inline", filename="logo.png", cid="<logo>")
    params = {"charset": "utf-8", "method": "REQUEST"}
    invitation.set_content(INVITATION, "text", "calendar", filename="cita.ics", params=params)
    mail.attachments += [logo, invitation]

    mail.send()

    assert_whole_mail_arrived(site, smtp)
    assert {job.group_id for job in site.jobs()} == {mail.anymail_status.message_id}
    assert json.loads(smtp.received[0].message["X-Metadata"]) == {"user": 7}


def test_anymail_sends_a_scheduled_batch_and_raises_for_a_refusal(site, anymail):
    to, at = ["ana@example.com", "bo@example.com"], datetime.now(UTC) + timedelta(hours=1)
    mail = AnymailMessage("Hi", "Hello", SENDER, to, connection=anymail)
    mail.merge_data, mail.send_at = {}, at.replace(microsecond=0)
    mail.attach(PDF_NAME, PDF, "application/pdf")

    mail.send()

    jobs = [site.job(mail.anymail_status.recipients[address].message_id) for address in to]
    assert [(job.recipient, job.due_at) for job in jobs] == [(one, mail.send_at) for one in to]
    with pytest.raises(AnymailAPIError, match="MAIL_SENDER_DOMAINS"):
        AnymailMessage("Hi", "Hello", "eve@other.example.com", to, connection=anymail).send()
