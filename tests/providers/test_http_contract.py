"""What holds for every provider's API, over real HTTP: one mail in, one outcome out."""

import base64
import email.policy
import threading
import time
from contextlib import closing
from dataclasses import replace
from email.message import EmailMessage
from email.utils import formatdate

import pytest

from app.base.settings import load_settings
from app.providers.interface import Mail
from app.providers.registry import PROVIDERS, transport_for
from app.providers.replies.causes import Cause
from app.providers.replies.verdicts import explain
from tests.providers.apis import DOMAIN, every_api, only
from tests.support.http_api import Answer
from tests.support.ports import free_port
from tests.support.smtp_script import ACCEPT_THEN_DROP, Gate

SENDER, ANA = f"mail@{DOMAIN}", "ana@example.com"
PDF, PNG = b"%PDF-1.7\r\n" + bytes(range(256)), b"\x89PNG\r\n\x1a\n\x00"
CALENDAR = "BEGIN:VCALENDAR\r\nMETHOD:REQUEST\r\nSUMMARY:Reunión\r\nEND:VCALENDAR\r\n"
PROXY_PAGE = "<html><head><title>Error</title></head><body><h1>Bad Request</h1></body></html>"
taking_json, taking_mime = only("resend", "postmark", "sendgrid"), only("mailgun", "ses")


def provider_of(api, **more):
    site = {"SECRET_KEY": "k", "BASE_URL": "http://localhost", "MAIL_DEFAULT_SENDER": SENDER}
    return load_settings(site | api.settings() | more).mail


@pytest.fixture
def transport(api):
    with closing(transport_for(provider_of(api))) as transport:
        yield transport


def message(**headers):
    built = EmailMessage(policy=email.policy.SMTP)
    usual = {"From": SENDER, "To": ANA, "Subject": "Hello", "Message-ID": f"<1@{DOMAIN}>"}
    for name, value in (usual | headers).items():
        built[name.replace("_", "-")] = value
    built.set_content("Hello")
    return built


def mail(built=None, to=ANA, job_id="job_1"):
    return Mail(job_id, SENDER, to, f"<1@{DOMAIN}>", bytes(built or message()))


def send(transport, *arguments, **more):
    return transport.send(mail(*arguments, **more), lambda: True)


def rich_message():
    built = message(
        From=f'"Peña, S.L." <{SENDER}>',
        To=f"Ána Pérez <{ANA}>, Bo <bo@example.com>",
        Cc="cy@example.com",
        Subject="Factura nº 42 — " + "año " * 30 + "fin",
        Reply_To="Ayuda <help@example.com>, sales@example.com",
        X_Order="42",
        In_Reply_To="<0@example.com>",
    )
    built.set_content("Año\n.\n" + "x" * 5000 + "\n", charset="latin-1", cte="8bit")
    built.add_alternative('<p>Año <img src="cid:logo"></p>', "html")
    built.get_payload()[1].add_related(PNG, "image", "png", cid="<logo>", disposition="inline")
    built.add_alternative(CALENDAR, "calendar", params={"method": "REQUEST"})
    built.add_attachment(PDF, "application", "octet-stream", filename="nº 42.pdf", cid="<a>")
    built.add_attachment("a,b\n", "csv", filename="rows.csv")
    return built


def files_in(received):
    return {p.get_filename(): p for p in received.message.walk() if p.get_filename()}


@every_api
def test_mail_is_accepted_with_its_id_over_one_kept_connection(api, transport):
    outcomes = [send(transport, job_id=job_id) for job_id in ("job_1", "job_2")]

    assert [(each.ending, each.rule) for each in outcomes] == [("accepted", None)] * 2
    assert [job_id for job_id, _ in api.records.values()] == ["job_1", "job_2"]
    given_ids = [f"1@{DOMAIN}"] * 2 if api.name == "mailgun" else [*api.records]
    assert [each.without([]).provider_message_id for each in outcomes] == given_ids
    assert len(api.connections) == 1


@every_api
def test_each_recipient_gets_one_copy_and_no_one_sees_a_bcc(api, transport):
    everyone = [ANA, "bo@example.com", "cy@example.com", "hidden@example.com"]

    for to in everyone:
        send(transport, rich_message(), to, job_id=to.partition("@")[0])

    assert [each.recipients for each in api.received] == [[to] for to in everyone]
    assert not any(b"hidden@" in each.raw for each in api.received[:3])


@taking_mime
def test_mime_leaves_byte_for_byte(api, transport):
    sent = mail(rich_message())

    transport.send(sent, lambda: True)

    assert api.received[0].raw == sent.mime


@taking_json
def test_every_part_of_a_rich_mail_arrives(api, transport):
    built = rich_message()
    built["DKIM-Signature"] = "v=1; d=example.com; b=broken-by-rebuilding"

    assert send(transport, built).ending == "accepted"

    (got,) = api.received
    for name in ("From", "Subject", "Reply-To", "X-Order", "In-Reply-To", "Message-ID"):
        assert got.message[name] == built[name]
    assert (got.message["To"], got.message["Cc"]) == (f"Ána Pérez <{ANA}>", None)
    assert got.text == "Año\n.\n" + "x" * 5000 + "\n"
    assert got.html == '<p>Año <img src="cid:logo"></p>\n'
    files = files_in(got)
    assert {name: (p.get_payload(decode=True), p["Content-ID"]) for name, p in files.items()} == {
        "attachment-1.png": (PNG, "<logo>"),
        "attachment-2.ics": (CALENDAR.encode(), None),
        "nº 42.pdf": (PDF, None),
        "rows.csv": (b"a,b\r\n", None),
    }
    method = files["attachment-2.ics"].get_param("method")
    assert method == (None if api.name == "sendgrid" else "REQUEST")


@taking_json
def test_what_old_and_odd_mailers_write_arrives(api, transport):
    forwarded = b"From: x@example.com\r\nSubject: " + b"long " * 30 + b"one\r\n\r\nFrom me\r\n"
    raw = (
        f"From: Peña <{SENDER}>\r\nTo: undisclosed-recipients:;\r\nX-Tag: a\r\nx-tag: año\r\n"
        "Content-Type: multipart/mixed; boundary=b\r\n\r\n"
        '--b\r\nContent-Type: text/plain; name="año.txt"\r\n\r\nfirst\r\n'
        '--b\r\nContent-Type: image/jpg; name="=?utf-8?q?ni=C3=B1o.png?="\r\n\r\nimage\r\n'
        f"--b\r\nContent-Type: message/rfc822\r\n\r\n{forwarded.decode()}\r\n--b--\r\n"
    )

    assert send(transport, raw.encode()).ending == "accepted"

    (got,) = api.received
    assert (got.message["From"], got.message["To"]) == (f"Peña <{SENDER}>", ANA)
    assert got.message["X-Tag"] == "a, año"
    assert [*files_in(got)] == ["año.txt", "niño.png", "attachment-3.eml"]
    assert base64.b64encode(forwarded) in api.posts[0].body


@taking_json
def test_no_name_gives_an_api_cause_to_blame_the_address(api, transport):
    raw = f"From: {SENDER}\r\nTo: =?utf-8?q?A=3C=07=40=3E{'a' * 400}?= <{ANA}>,\r\n\r\nHi\r\n"

    assert send(transport, raw.encode()).ending == "accepted"

    assert api.received[0].message["To"] == f"A{'a' * 59} <{ANA}>"


@taking_json
@pytest.mark.parametrize(
    ("content_type", "named"),
    [
        ("multipart/signed; boundary=b", "signed or encrypted (multipart/signed)"),
        ("application/pkcs7-mime", "signed or encrypted"),
        ("text/plain; charset=klingon", "'klingon' is unknown"),
        ("text/plain; charset=idna", "'idna' is unknown"),
    ],
)
def test_what_json_cannot_carry_is_refused_by_name(api, transport, content_type, named):
    raw = f"From: {SENDER}\r\nContent-Type: {content_type}\r\n\r\n--b\r\n\r\nHi\r\n--b--\r\n"

    outcome = send(transport, raw.encode())

    assert (outcome.ending, outcome.rule, api.calls) == ("message", "cannot_carry", [])
    assert named in outcome.reply
    assert not outcome.is_provider_fault


@every_api
def test_a_mail_past_the_providers_size_is_refused_by_name(api, transport):
    largest = PROVIDERS[api.name].Api.largest_megabytes * 2**20

    outcome = send(transport, bytes(largest + 1))

    assert (outcome.ending, outcome.rule, api.calls) == ("message", "too_large", [])
    assert f"takes {largest // 2**20} MB" in outcome.reply


@every_api
def test_each_documented_refusal_gets_its_class(api, transport):
    # The classes allowed, whether it counts for the breaker, and whether it blocks at once.
    expected = {
        "recipient": ({"recipient"}, False, False),
        "message": ({"message"}, False, False),
        "error": ({"temporary"}, True, False),
        "throttled": ({"throttled"}, True, True),
        "key": ({"provider"}, True, True),
        "balance": ({"provider", "throttled"}, True, True),
        "sender": ({"provider"}, True, True),
        "trial": ({"provider"}, True, False),
    }
    if api.name == "resend":
        # It names its limit for each second apart from its quotas, and being paced is no outage.
        expected["throttled"] = ({"throttled"}, False, False)
    for name in expected.keys() & api.refusals.keys():
        api.script.append(api.refusals[name])
        outcome = send(transport)
        endings, *breaker = expected[name]
        assert outcome.ending in endings, name
        assert [name, outcome.is_provider_fault, outcome.blocks_provider] == [name, *breaker]
        assert outcome.reply.startswith(f"HTTP {api.refusals[name].status} ")


def test_every_cause_has_a_sentence():
    assert [cause for cause in Cause if not explain(cause)] == []


@every_api
def test_a_proxys_answer_is_no_success_and_ends_no_mail(api, transport):
    answers = {
        "unknown": [
            Answer(200),
            Answer(202),
            Answer(200, PROXY_PAGE),
            Answer(200, {}),
            Answer(504),
        ],
        "temporary": [Answer(502, PROXY_PAGE), Answer(503)],
        "provider": [
            *(Answer(status, PROXY_PAGE) for status in (400, 403, 404, 422)),
            Answer(307, "", {"Location": f"{api.url}/elsewhere"}),
        ],
    }
    for ending, some in answers.items():
        for answer in some:
            api.script.append(answer)
            outcome = send(transport)
            assert (answer, outcome.ending, outcome.is_provider_fault) == (answer, ending, True)
            assert not outcome.blocks_provider
            assert "<" not in outcome.reply

    assert len(api.calls) == sum(map(len, answers.values()))


@only("postmark")
def test_postmarks_200_is_read_to_its_end(api, transport):
    skipped = f"Message OK, but will not deliver to these inactive addresses: {ANA}."
    api.script += [
        Answer(200, {"ErrorCode": 0, "Message": skipped, "MessageID": "1"}),
        Answer(
            200, {"Message": "Message accepted, but delivery may be delayed.", "MessageID": "2"}
        ),
    ]

    assert [send(transport).ending for _ in range(2)] == ["recipient", "accepted"]


@only("mailgun")
def test_a_wrong_path_at_mailgun_is_our_fault(api):
    with closing(transport_for(provider_of(api, MAIL_API_URL=f"{api.url}/v9"))) as transport:
        assert send(transport).ending == "provider"
    with closing(transport_for(provider_of(api, MAIL_API_URL=f"{api.url}/v3/"))) as transport:
        assert send(transport).ending == "accepted"


@only("sendgrid")
def test_the_wait_that_a_provider_asks_for_is_read_in_every_form(api, transport):
    soon = time.time() + 120
    for status, headers, seconds in (
        (429, {"Retry-After": "120"}, 120),
        (503, {"Retry-After": formatdate(soon, usegmt=True)}, 120),
        (429, {"X-RateLimit-Reset": int(soon)}, 120),
        (429, {"X-RateLimit-Reset": int(soon * 1000)}, 120),
        (429, {"Retry-After": "9" * 400}, 3600),
        (429, {"Retry-After": "soon"}, None),
        (500, {"X-RateLimit-Reset": int(soon)}, None),
    ):
        api.script.append(Answer(status, "", headers))
        assert send(transport).blocks_for == pytest.approx(seconds, abs=30), headers


@every_api
def test_the_mark_comes_after_connecting_and_before_the_first_byte(api, transport):
    assert transport.send(mail(), lambda: False).ending == "interrupted"
    assert api.calls == []

    nowhere = provider_of(api, MAIL_API_URL=f"http://127.0.0.1:{free_port()}")
    outcome = transport_for(nowhere).send(mail(), lambda: pytest.fail("It was marked."))
    assert (outcome.ending, outcome.rule, outcome.stage) == ("provider", "no_connection", "connect")


@every_api
def test_a_lost_reply_is_unknown_and_nothing_retries_by_itself(api, transport):
    api.script.append(ACCEPT_THEN_DROP)

    assert send(transport).ending == "unknown"
    assert len(api.calls) == 1


@only("sendgrid")
def test_a_connection_closed_while_idle_costs_the_next_mail_nothing(api, transport):
    send(transport)
    api.hang_up()

    assert send(transport).ending == "accepted"


@only("sendgrid")
def test_a_shutdown_ends_a_wait_for_a_reply(api, transport):
    api.script.append(gate := Gate())
    threading.Thread(target=lambda: gate.reached.wait(60) and transport.abort()).start()

    outcome = send(transport)

    gate.open()
    assert outcome.ending == "unknown"
    assert "timed out" not in outcome.reply


@only("postmark", "mailgun")
def test_a_look_up_finds_this_jobs_mail_and_no_other(api, transport):
    send(transport, to="bo@example.com", job_id="job_2")
    send(transport, job_id="job_3")
    assert transport.look_up(mail()).rule == "not_found"

    given_id = send(transport).provider_message_id

    found = transport.look_up(mail()).without([])
    assert (found.ending, found.provider_message_id) == ("accepted", given_id)


@only("resend")
def test_another_sender_that_is_refused_does_not_stop_all_mail(api, transport):
    other = "billing@other.example.com"

    outcome = transport.send(replace(mail(message(From=other)), sender=other), lambda: True)

    assert (outcome.rule, outcome.blocks_provider) == ("sender_refused", False)


@only("mailgun")
def test_a_sending_domain_that_is_not_the_senders_can_be_named(api, transport):
    api.verified = {f"mg.{DOMAIN}"}
    assert send(transport).rule == "sender_refused"

    provider = provider_of(api, MAIL_MAILGUN_DOMAIN=f"mg.{DOMAIN}")
    with closing(transport_for(provider)) as through_domain:
        assert through_domain.probe(SENDER).rule is None
        assert send(through_domain).ending == "accepted"


@only("ses")
@pytest.mark.parametrize("missing", ["AWS_REGION", "AWS_SECRET_ACCESS_KEY"])
def test_missing_aws_settings_are_named_and_stop_all_mail(api, transport, monkeypatch, missing):
    monkeypatch.delenv(missing)

    outcome = send(transport)

    assert (outcome.ending, outcome.blocks_provider, api.calls) == ("provider", True, [])
    assert missing in outcome.reply
