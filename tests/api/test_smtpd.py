import smtplib
import socket
import ssl
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
import trustme
from sqlalchemy import select

from app.api import keys
from app.api.smtpd import server, session
from app.base.settings import SettingsError
from app.outbox.models import SkippedRequest
from tests.api.calls import key_for
from tests.support.smtpd import SENDER, letter, logged_in, serving_smtp

ANA = "ana@example.com"


@pytest.fixture
def key(site):
    return key_for(site, "submit")


@pytest.fixture
def port(site, key):
    with serving_smtp(site.configure(MAX_MESSAGE_BYTES=1_000_000)) as port:
        yield port


@pytest.fixture
def client(port, key):
    with closing(logged_in(port, key)) as client:
        yield client


def post(client, data, to=(ANA,)):
    """The reply to the final dot."""
    assert client.mail(SENDER)[0] == 250
    for address in to:
        client.rcpt(address)
    code, text = client.data(data)
    return f"{code} {text.decode()}"


def test_the_250_names_the_committed_job_and_the_context_stays_with_us(site, smtp, client):
    context = b"X-Acuse-Kind: reset\r\nX-Acuse-User: 7\r\nX-Acuse-Trigger: forgot\r\n"

    reply = post(client, context + letter(1))

    (job,) = site.jobs()
    assert reply == f"250 2.0.0 Ok: queued as {job.id}"
    assert (job.kind, job.user_id, job.trigger, job.priority) == ("reset", "7", "forgot", 0)
    assert post(client, context + letter(1)) == f"250 2.0.0 Ok: already queued as {job.id}"
    site.deliver()
    assert [mail.raw for mail in smtp.received] == [
        b"X-Acuse-Job: %s\r\n" % job.id.encode() + letter(1)
    ]
    assert (smtp.received[0].sender, site.events(job)[0].actor[:4]) == (SENDER, "api:")


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("<Ana.B+x@mail.example.com>", 250),
        ("ana@example.com", 250),
        ('<"ana"@example.com>', 250),
        ("<ana@example.com> NOTIFY=SUCCESS,FAILURE ORCPT=rfc822;ana+2Bx@example.com", 250),
        ("<ana@example.com> notify=never", 250),
        ("<ana@example.com> XNOTIFY=1", 555),
        ("<ana@example..com>", 553),
        ("<ana..b@example.com>", 553),
        ("<>", 553),
    ],
)
def test_a_recipient_may_come_with_a_wish_for_delivery_notices(client, path, reply):
    assert client.docmd("MAIL", f"FROM:<{SENDER}>SIZE=10 RET=HDRS ENVID=a+2Bb")[0] == 250

    assert client.docmd("RCPT", f"TO:{path}")[0] == reply


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("bounce+Zk3Q@acuse.example.com", "bounce+Zk3Q@acuse.example.com"),
        ("Bounce=ana@Bounces.acuse.example.com", "Bounce=ana@bounces.acuse.example.com"),
        ("bounce@notacuse.example.com", "shop@acuse.example.com"),
        ("www-data@localhost", "shop@acuse.example.com"),
        ("", "shop@acuse.example.com"),
    ],
)
def test_an_envelopes_sender_is_kept_or_the_timeline_says_so(site, smtp, client, given, sent):
    client.sendmail(given, [ANA], letter(1))
    site.deliver()

    assert smtp.received[0].sender == sent
    is_told = "sender was replaced by shop@" in str(site.events(site.jobs()[0])[0].detail)
    assert is_told == sent.startswith("shop@")


def test_the_timeline_says_so_too_when_a_return_path_replaces_it(site, smtp):
    job = site.configure(MAIL_RETURN_PATH="back@acuse.example.com").send(
        mime=letter(1), from_=SENDER
    )
    site.deliver()

    assert smtp.received[0].sender == f"back+{job.id}@acuse.example.com"
    assert "replaced by MAIL_RETURN_PATH" in str(site.events(job)[0].detail)


def test_a_senders_name_may_hold_a_comma(site, smtp, client):
    client.sendmail(SENDER, [ANA], letter(1).replace(b"Shop <", b"Big Shop, Inc. <"))
    site.deliver()

    (sender,) = smtp.received[0].message["From"].addresses
    assert (sender.display_name, sender.addr_spec) == ("Big Shop, Inc.", "shop@acuse.example.com")


def test_it_offers_what_mailers_need(client):
    assert {"8bitmime", "smtputf8", "pipelining"} <= client.esmtp_features.keys()
    assert client.esmtp_features["size"] == "1000000"
    assert client.esmtp_features["auth"].split() == ["LOGIN", "PLAIN"]
    assert client.mail(SENDER, ["BODY=8BITMIME", "SMTPUTF8", "AUTH=<>"])[0] == 250


@pytest.mark.parametrize(
    "body", [b".\r\n..\r\n. a.\r\n", b"a\n.\nb\n\n", b"y" * 600_000 + b".\r\n"]
)
def test_dots_bare_line_feeds_and_long_lines_are_kept(site, smtp, client, body, monkeypatch):
    monkeypatch.setattr("tests.support.smtp_session.LONGEST_LINE", 10**6)

    post(client, letter(1, body))
    site.deliver()

    assert smtp.received[0].text.rstrip("\n") == body.decode().replace("\r", "").rstrip("\n")


@pytest.mark.parametrize("mechanism", ["PLAIN", "LOGIN"])
def test_a_key_is_the_password_under_any_name(port, key, mechanism):
    with smtplib.SMTP("127.0.0.1", port) as client:
        client.ehlo()
        client.user, client.password = "anyone", key
        answer = getattr(client, f"auth_{mechanism.lower()}")
        assert client.auth(mechanism, answer, initial_response_ok=False)[0] == 235


def test_a_login_in_lower_case_gets_the_usual_prompts(port, key):
    with smtplib.SMTP("127.0.0.1", port) as client:
        client.ehlo()
        answers = ["auth login", *(b64encode(text.encode()).decode() for text in ("app", key))]
        *prompts, (code, _) = map(client.docmd, answers)

    assert ([b64decode(text) for _, text in prompts], code) == ([b"Username:", b"Password:"], 235)


def test_nothing_is_relayed_without_a_login(site, port):
    with smtplib.SMTP("127.0.0.1", port) as client:
        client.ehlo()
        assert [client.mail(SENDER)[0], client.rcpt(ANA)[0], client.docmd("DATA")[0]] == [
            530,
            503,
            503,
        ]
    assert site.jobs() == []


def test_a_bad_key_is_named_and_the_third_failure_ends_the_session(site, port, key, capsys):
    with closing(smtplib.SMTP("127.0.0.1", port)) as client:
        client.ehlo()
        replies = []
        for client.password in ("hunter2", key_for(site, "metrics"), "hunter2"):
            client.user = "app"
            with pytest.raises(smtplib.SMTPAuthenticationError) as refused:
                client.auth("PLAIN", client.auth_plain)
            replies.append(refused.value.args)
        with pytest.raises(smtplib.SMTPServerDisconnected):
            client.noop()

    assert [code for code, _ in replies] == [535, 535, 421]
    assert b"scope metrics" in replies[1][1]
    assert "hunter2" not in capsys.readouterr().err
    logged_in(port, key).quit()


def test_a_key_that_is_revoked_stops_an_open_session(site, client, key):
    with site.transaction() as conn:
        keys.revoke_key(conn, key)

    assert post(client, letter(1)) == "530 5.7.0 This API key has been revoked."


def test_a_mail_that_can_never_work_gets_a_5xx_with_its_cause_and_a_record(site, client):
    for data, start, cause in [
        (
            letter(1).replace(b"@acuse.example.com>", b"@bank.example>"),
            "550",
            "MAIL_SENDER_DOMAINS",
        ),
        (b"X-Acuse-Kind: r\xc3\xa9set\r\n" + letter(1), "554", "There is no kind"),
        (letter(1, b"..\n" * 400_000), "552", "MAX_MESSAGE_BYTES (1,000,000)"),
        (letter(1, b"x" * 1_000_000), "552", "MAX_MESSAGE_BYTES (1,000,000)"),
        (b"Hello\r\n", "554", "Line 1 is no header"),
    ]:
        reply = post(client, data)
        assert (reply[:3], cause in reply) == (start, True)

    assert sum(row.count for row in site.rows(select(SkippedRequest).filter_by(address=ANA))) == 5
    assert site.jobs() == []
    assert b"MAX_MESSAGE_BYTES" in client.mail(SENDER, ["SIZE=1000001"])[1]
    assert post(client, letter(1, b"x" * (1_000_000 - len(letter(1, b"")) - 2))).startswith("250")


def test_a_bad_recipient_is_refused_alone(site, client):
    refused = client.sendmail(SENDER, ["ana@localhost", ANA], letter(1))

    assert refused == {
        "ana@localhost": (553, b"5.1.3 The part after the @ has no ending, such as .com.")
    }
    assert [job.recipient for job in site.jobs()] == [ANA]
    assert site.rows(select(SkippedRequest.address)) == [("ana@localhost",)]


def test_a_thousand_recipients_are_taken_and_more_are_refused_whole(site, client):
    crowd = [f"customer-number-{number}@example.com" for number in range(1234)]

    assert {client.mail(SENDER)[0], *(client.rcpt(address)[0] for address in crowd)} == {250}
    assert client.data(letter(1)) == (
        552,
        b"5.5.3 A mail goes to at most 1,000 recipients, and this has 1,234.",
    )
    assert (len(site.jobs()), len(site.rows(select(SkippedRequest)))) == (0, 1000)

    named = letter(2).replace(ANA.encode(), ",\r\n ".join(crowd[:1000]).encode())
    assert post(client, named, crowd[:1000]).startswith("250")
    assert sorted((job.recipient, job.listed_as) for job in site.jobs()) == sorted(
        (address, "to") for address in crowd[:1000]
    )


def test_each_of_many_clients_learns_its_own_job(site, port, key):
    other_key = key_for(site, "send", "other")

    def send(number):
        with logged_in(port, other_key if number % 3 else key) as client:
            return post(client, letter(number), [f"u{number}@example.com"]).split()[-1]

    with ThreadPoolExecutor(8) as pool:
        named = [*pool.map(send, range(24))]

    assert [site.job(id).subject for id in named] == [f"Mail {number}" for number in range(24)]
    is_other = [site.events(id)[0].actor == "api:other" for id in named]
    assert is_other == [number % 3 > 0 for number in range(24)]


def test_a_key_over_its_rate_is_told_to_try_again(site, key):
    with (
        serving_smtp(site.configure(API_RATE_LIMIT="1/hour")) as port,
        logged_in(port, key) as client,
    ):
        assert [post(client, letter(number))[:3] for number in range(2)] == ["250", "451"]


def test_connections_and_idle_time_are_limited(port, key, monkeypatch):
    monkeypatch.setattr(server, "MOST_CONNECTIONS", 1)
    with logged_in(port, key), pytest.raises(smtplib.SMTPConnectError, match="421"):
        smtplib.SMTP("127.0.0.1", port)

    monkeypatch.setattr(server, "MOST_CONNECTIONS", 9)
    for limit in ("LOGIN_SECONDS", "IDLE_SECONDS"):
        with monkeypatch.context() as patch, ExitStack() as stack:
            patch.setattr(session, limit, 1)
            line = stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
            assert stack.enter_context(line.makefile("rb")).read().startswith(b"220 ")


def test_off_loopback_a_login_needs_tls(site, key, tmp_path, monkeypatch):
    monkeypatch.setattr(server, "_is_loopback", lambda listener: False)
    with pytest.raises(SettingsError, match="SMTPD_ALLOW_PLAINTEXT"), serving_smtp(site):
        pass
    authority, pem, trusting = trustme.CA(), tmp_path / "both.pem", ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    authority.configure_trust(trusting)
    site.configure(SMTPD_TLS_CERT=pem, SMTPD_TLS_KEY=pem)

    with serving_smtp(site) as port, smtplib.SMTP("127.0.0.1", port) as client:
        client.ehlo()
        assert (client.has_extn("auth"), client.docmd("AUTH", "LOGIN")[0]) == (False, 538)
        client.starttls(context=trusting)
        client.login("app", key)
        assert post(client, letter(1, b"Text.\r\n" * 9000)).startswith("250")


def test_a_renewed_certificate_is_taken_and_half_a_renewal_harms_nobody(site, tmp_path):
    authority, trusting = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trusting)
    old, new = (authority.issue_cert("127.0.0.1", name) for name in ("old.test", "new.test"))
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    old.cert_chain_pems[0].write_to_path(certificate)
    old.private_key_pem.write_to_path(key)

    def name_shown():
        with smtplib.SMTP("127.0.0.1", port) as client:
            client.starttls(context=trusting)
            return dict(client.sock.getpeercert()["subjectAltName"])["DNS"]

    with serving_smtp(site.configure(SMTPD_TLS_CERT=certificate, SMTPD_TLS_KEY=key)) as port:
        assert name_shown() == "old.test"
        new.cert_chain_pems[0].write_to_path(certificate)
        key.unlink()
        assert name_shown() == "old.test"
        old.private_key_pem.write_to_path(key)
        assert name_shown() == "old.test"
        new.private_key_pem.write_to_path(key)
        assert name_shown() == "new.test"
