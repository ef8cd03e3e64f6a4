"""Each mailer sends one mail directly and one through `acuse smtpd`: the same bytes arrive."""

import base64
import random
from email.mime.image import MIMEImage

import django.conf
import dkim
import flask
import flask_mail
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from django.core.mail import EmailMultiAlternatives
from django.core.mail.backends.smtp import EmailBackend

from tests.api.calls import key_for
from tests.support.requirements import run_node
from tests.support.smtpd import logged_in, serving_smtp

pytestmark = pytest.mark.backend("sqlite")

FROM = "Tienda Peña <shop@acuse.example.com>"
TO, CC, BCC = "ana@example.com", "leo@example.com", "mia@example.com"
SUBJECT, FILE_NAME = "Factura nº 42 — 請求書", "Factura nº 42.pdf"
TEXT = f"Hola, señora\n.\n{'x' * 5000}\n"
HTML = '<p>Hola</p><img src="cid:logo">'
PDF, PNG = b"%PDF-1.7\r\n.\n" + bytes(range(256)) * 50, b"\x89PNG\r\n\x1a\n"
INVITATION = "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nEND:VCALENDAR\r\n"
MESSAGE_ID, DATE = "<42@laptop>", "Tue, 29 Dec 2026 10:00:00 +0000"

KEY = rsa.generate_private_key(65537, 2048)
PRIVATE_KEY = KEY.private_bytes(
    serialization.Encoding.PEM,
    serialization.PrivateFormat.TraditionalOpenSSL,
    serialization.NoEncryption(),
)
PUBLIC_KEY = KEY.public_key().public_bytes(
    serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
)


def with_django(port, password):
    if not django.conf.settings.configured:
        django.conf.settings.configure()
    backend = EmailBackend("127.0.0.1", port, "app", password)
    headers = {"Message-ID": MESSAGE_ID, "Date": DATE}
    mail = EmailMultiAlternatives(SUBJECT, TEXT, FROM, [TO], [BCC], backend, None, headers, cc=[CC])
    mail.attach_alternative(HTML, "text/html")
    mail.attach_alternative(INVITATION, "text/calendar")
    mail.attach(FILE_NAME, PDF, "application/pdf")
    logo = MIMEImage(PNG, "png")
    logo["Content-ID"] = "<logo>"
    mail.attach(logo)
    assert mail.send() == 1


def with_flask_mail(port, password):
    app = flask.Flask("shop")
    app.config.update(
        MAIL_SERVER="127.0.0.1", MAIL_PORT=port, MAIL_USERNAME="app", MAIL_PASSWORD=password
    )
    mailer = flask_mail.Mail(app)
    with app.app_context():
        mail = flask_mail.Message(SUBJECT, [TO], TEXT, HTML, sender=FROM, cc=[CC], bcc=[BCC])
        mail.msgId, mail.date = MESSAGE_ID, 1_798_538_400
        mail.attach(FILE_NAME, "application/pdf", PDF)
        mail.attach("logo.png", "image/png", PNG, "inline", {"Content-ID": "<logo>"})
        mail.attach("invite.ics", "text/calendar", INVITATION)
        mailer.send(mail)


def with_nodemailer(port, password):
    script = """
    import nodemailer from "nodemailer";
    const e = process.env;
    const mailer = nodemailer.createTransport({
      host: "127.0.0.1", port: +e.PORT, auth: {user: "app", pass: e.PASSWORD},
      dkim: {domainName: "acuse.example.com", keySelector: "s", privateKey: e.KEY},
    });
    await mailer.verify();
    const sent = await mailer.sendMail({
      from: e.FROM, to: e.TO, cc: e.CC, bcc: e.BCC, subject: e.SUBJECT, text: e.TEXT, html: e.HTML,
      messageId: e.MESSAGE_ID, date: e.DATE, baseBoundary: "fixed",
      icalEvent: {method: "request", content: e.INVITATION},
      attachments: [
        {filename: e.FILE_NAME, content: Buffer.from(e.PDF, "hex")},
        {filename: "logo.png", content: Buffer.from(e.PNG, "hex"), cid: "logo"},
      ],
    });
    console.log(JSON.stringify(sent.accepted));
    """
    texts = {name: value for name, value in globals().items() if type(value) is str}
    given = {"PORT": str(port), "PASSWORD": password, "KEY": PRIVATE_KEY.decode()}
    assert run_node(script, **texts, **given, PDF=PDF.hex(), PNG=PNG.hex()) == [TO, CC, BCC]


def is_signed(raw):
    record = b"v=DKIM1; k=rsa; p=" + base64.b64encode(PUBLIC_KEY)
    return dkim.verify(raw, dnsfunc=lambda name, timeout: record)


def unsigned(raw):
    """A signature holds the time at which it was made."""
    return raw[raw.index(b"\r\nFrom: ") :] if raw.startswith(b"DKIM") else raw


@pytest.mark.parametrize("send", [with_django, with_flask_mail, with_nodemailer])
def test_what_arrives_is_what_the_mailer_would_have_delivered(site, smtp, monkeypatch, send):
    monkeypatch.setattr("tests.support.smtp_session.LONGEST_LINE", 10_000)
    key = key_for(site, "submit")
    smtp.login = ("app", key)
    site.configure(MAIL_USERNAME="app", MAIL_PASSWORD=key)
    with serving_smtp(site) as door:
        for port in (smtp.port, door):
            random.seed(0)  # The standard library draws its boundaries from this.
            send(port, key)
    site.deliver()

    direct, *relayed = smtp.received
    assert (
        sorted(mail.recipients[0] for mail in relayed) == sorted(direct.recipients) == [TO, CC, BCC]
    )
    for mail in relayed:
        ours, _, theirs = mail.raw.partition(b"\r\n")
        assert ours == f"X-Acuse-Job: {mail.job_id}".encode()
        assert unsigned(theirs) == unsigned(
            direct.raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        )
        assert (mail.sender, mail.message["Subject"], mail.text) == (direct.sender, SUBJECT, TEXT)
        assert BCC.encode() not in mail.raw
        files = {part.get_filename(): part.get_payload(decode=True) for part in mail.message.walk()}
        assert files[FILE_NAME] == PDF
    assert {job.subject for job in site.jobs()} == {SUBJECT}
    assert is_signed(relayed[0].raw) == (send is with_nodemailer)

    # Or it would be a double click.
    site.travel(minutes=2)
    # The same bytes, signed as strictly as DKIM can, still verify after Acuse.
    raw = direct.raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n").replace(b"<42@", b"<43@")
    signed = dkim.sign(raw, b"s", b"acuse.example.com", PRIVATE_KEY, canonicalize=(b"simple",) * 2)
    with serving_smtp(site) as door, logged_in(door, key) as client:
        client.sendmail(direct.sender, [TO], signed + raw)
    site.deliver()
    assert (len(smtp.received), is_signed(smtp.received[-1].raw)) == (5, True)
