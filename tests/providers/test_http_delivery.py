"""Mail over HTTP, from the queue to the provider and back."""

import base64

import pytest
from sqlalchemy import select

from app import send_email
from app.dispatch.models import ProviderState
from app.outbox.models import Suppression
from tests.feedback.state import everything_stored
from tests.providers.apis import every_api, only
from tests.providers.webhooks import connect
from tests.support.http_api import Answer
from tests.support.site import LINK


def after(site, **duration):
    site.travel(**duration)
    site.deliver()


@every_api
def test_a_mail_leaves_and_its_events_find_it_by_either_id(http_site, api, smtp):
    webhook = connect(http_site, api.name)
    job = http_site.send("reset", locale="es")

    http_site.deliver()

    (mail,), row = api.received, http_site.job(job)
    assert (mail.recipients, mail.job_id, mail.link) == ([job.to], job.id, LINK)
    assert "contraseña" in mail.message["Subject"]
    assert (row.status, row.request_key, smtp.received) == ("sent", None, [])
    # Mailgun's id for a mail is its Message-ID.
    ids = {"provider_id": row.provider_message_id, "message_id": row.provider_message_id}
    webhook.tell("delivered", **ids)
    assert http_site.job(job).delivery == "delivered"
    webhook.tell("complained", job_id=next(iter(api.records.values()))[0])
    assert http_site.job(job).delivery == "complained"


@every_api
def test_a_whole_mail_reaches_each_recipient_once_with_its_files(http_site, api):
    pdf, everyone = bytes(range(256)) * 400, ["ana@example.com", "bo@example.com", "cy@example.com"]
    files = [
        {"filename": "nº 42.pdf", "content": pdf},
        {"filename": "logo.png", "content": b"PNG", "content_id": "logo"},
    ]
    with http_site.transaction():
        people = dict(zip(("to", "cc", "bcc"), everyone, strict=True))
        send_email(**people, subject="Año", html='<img src="cid:logo">', attachments=files)

    http_site.deliver()

    assert sorted(to for mail in api.received for to in mail.recipients) == everyone
    for mail in api.received:
        parts = {part.get_filename(): part for part in mail.message.walk()}
        assert (parts["nº 42.pdf"].get_content(), parts["logo.png"]["Content-ID"]) == (
            pdf,
            "<logo>",
        )
        assert b"cy@" not in mail.raw or mail.recipients == ["cy@example.com"]


@every_api
def test_a_callers_refused_sender_fails_that_mail_and_blocks_nothing(http_site, api):
    http_site.configure(MAIL_SENDER_DOMAINS="other.example.com")
    with http_site.transaction():
        job = send_email(to="bo@example.com", from_="x@other.example.com", subject="Hi", text="Hi")

    http_site.deliver()

    faults = http_site.rows(select(ProviderState).where(ProviderState.faults_in_a_row > 0))
    assert (http_site.job(job).reason, faults) == ("rejected", [])


@only("postmark")
@pytest.mark.parametrize("fault", ["key", "balance", "sender"])
def test_our_accounts_fault_ends_no_mail_and_suppresses_nobody(http_site, api, fault):
    http_site.configure(RETRY_INTERVALS="1")
    api.script += [api.refusals[fault]] * 4
    job = http_site.send()

    for _ in range(4):
        after(http_site, seconds=61)
    assert (http_site.job(job).status, len(api.posts)) == ("pending", 4)
    assert http_site.rows(select(ProviderState.failed_probes)) == [(3,)]
    after(http_site, seconds=61)

    assert (http_site.job(job).status, len(api.received)) == ("sent", 1)
    assert http_site.rows(select(Suppression)) == []


@only("postmark")
def test_a_refused_recipient_is_suppressed(http_site, api):
    api.script.append(api.refusals["recipient"])
    job = http_site.send()

    http_site.deliver()

    assert http_site.job(job).reason == "bad_address"
    assert http_site.rows(select(Suppression.address)) == [(job.to,)]


@only("resend")
def test_no_mail_is_tried_before_retry_after_and_no_retry_is_spent(http_site, api):
    api.script.append(Answer(429, api.refusals["throttled"].body, {"Retry-After": "300"}))
    job = http_site.send()
    http_site.deliver()

    after(http_site, seconds=200)
    assert len(api.posts) == 1
    after(http_site, seconds=101)

    assert (http_site.job(job).status, http_site.job(job).retries_used) == ("sent", 0)


@only("ses")
def test_an_api_can_be_the_fallback_for_smtp(site, api, smtp):
    site.configure(**api.settings("MAIL_FALLBACK_"))
    smtp.on("connect", "554 No service")
    job = site.send()

    site.deliver()
    site.deliver()

    assert (site.job(job).status, site.job(job).provider) == ("sent", "fallback")
    assert len(api.received) == 1


@only("sendgrid")
def test_an_api_that_keeps_failing_gives_way_to_an_smtp_fallback(http_site, api, smtp):
    http_site.configure(MAIL_FALLBACK_SERVER="127.0.0.1", MAIL_FALLBACK_PORT=smtp.port)
    api.script += [api.refusals["error"]] * 50
    for number in range(6):
        http_site.send(to=f"user{number}@example.com")

    http_site.deliver()
    http_site.deliver()

    assert len(smtp.received) == 6
    assert http_site.rows(select(ProviderState.last_rule)) == [("provider_error",)]


@every_api
def test_a_key_that_the_provider_quotes_is_not_stored_logged_or_shown(http_site, api, capsys):
    spoken = base64.b64encode(f"api:{api.key}".encode()).decode() * (api.name == "mailgun")
    quoting = Answer(401, f"Bad key {api.key} {spoken}")
    api.script.append(quoting)
    api.answer = lambda call: quoting
    job = http_site.send()

    http_site.deliver()

    seen = everything_stored(http_site) + http_site.cli("doctor").output + capsys.readouterr().err
    assert "Bad key [hidden]" in http_site.job(job).last_error
    assert not any(secret in seen for secret in filter(None, (api.key, spoken)))


@every_api
def test_the_doctor_checks_key_and_sender_and_sends_nothing(http_site, api):
    def doctor():
        result = http_site.cli("doctor")
        return result.exit_code, " ".join(result.output.split())

    unchecked = "only a mail can show whether the sender is verified"
    code, said = doctor()
    assert (code, unchecked in said) == (0, api.name == "postmark"), said

    api.verified = set()
    code, said = doctor()
    assert (code, "MAIL_DEFAULT_SENDER" in said) == (
        (0, False) if api.name == "postmark" else (1, True)
    )

    api.key_only_sends = True
    code, said = doctor()
    assert (code, unchecked in said) == ((1, False) if api.name == "mailgun" else (0, True))

    api.key = "another-key"
    code, said = doctor()
    assert (code, ("AWS_" if api.name == "ses" else "MAIL_API_KEY") in said) == (1, True)
    assert api.posts == []


@only("resend")
def test_the_doctor_sends_a_test_mail_when_asked(http_site, api):
    assert http_site.cli("doctor", "--send-to", "ana@example.com").exit_code == 0
    assert [mail.recipients for mail in api.received] == [["ana@example.com"]]
