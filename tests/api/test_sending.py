import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from app.outbox.models import SkippedRequest
from tests.api.calls import EMAILS, error_of, notice, welcome
from tests.support.site import LINK
from tests.support.smtp import Gate

sqlite = pytest.mark.backend("sqlite")


def in_hours(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).isoformat()


def test_a_posted_email_is_sent_and_its_history_can_be_read(site, api, smtp):
    reply = api.post(EMAILS, json=notice(user_id=123, trigger="invoice.paid", locale="es-MX"))

    assert reply.status_code == 202
    assert " ".join(sorted(reply.json)) == (
        "attempts created_at dedupe_key delivery group_id id kind last_error maybe_sent "
        "next_attempt_at reason request_id sent_at source status status_url subject tags "
        "template_version to trigger user_id"
    )
    assert (reply.json["status"], reply.json["user_id"]) == ("pending", "123")
    site.deliver()
    assert "19,00 €" in smtp.received[0].text
    job = api.get(reply.location).json
    assert (job["status"], job["sent_at"][-1]) == ("sent", "Z")
    assert [event["type"] for event in job["events"]] == ["queued", "attempt_started", "sent"]
    assert job["events"][0]["actor"] == "api:shop"


def test_a_repeat_gets_the_same_job_and_a_conflict_409_and_both_are_counted(site, api):
    first = api.post(EMAILS, json=notice(dedupe_key="invoice-42"))
    repeat = api.post(EMAILS, json=notice(dedupe_key="invoice-42"))
    other = api.post(EMAILS, json=notice(dedupe_key="invoice-42", to="bo@example.com"))

    assert (repeat.status_code, repeat.json) == (200, first.json | {"duplicate": True})
    assert error_of(other) == (409, "key_conflict", "dedupe_key")
    assert first.json["id"] in other.json["error"]["message"]
    assert sorted(site.rows(select(SkippedRequest.reason))) == [("duplicate",), ("key_conflict",)]


@pytest.mark.parametrize("dedupe_key", ["one", None])
def test_concurrent_requests_with_one_key_make_one_job(site, api, dedupe_key):
    together = threading.Barrier(8)

    def post(_):
        together.wait()
        return api.post(EMAILS, json=notice(dedupe_key=dedupe_key))

    with ThreadPoolExecutor(8) as pool:
        replies = [*pool.map(post, range(8))]

    assert sorted(reply.status_code for reply in replies) == [200] * 7 + [202]
    assert {reply.json["id"] for reply in replies} == {job.id for job in site.jobs()}


@sqlite
def test_the_idempotency_key_header_is_the_dedupe_key(api):
    header = {"Idempotency-Key": "año-1".encode().decode("latin-1")}
    fields = notice(send_at=in_hours(1))

    assert api.post(EMAILS, json=fields, headers=header).json["dedupe_key"] == "año-1"
    assert api.post(EMAILS, json=fields | {"dedupe_key": "año-1"}, headers=header).json["duplicate"]
    differing = api.post(EMAILS, json=notice(dedupe_key="other"), headers=header)
    assert error_of(differing) == (422, "keys_disagree", "dedupe_key")


def test_replace_cancels_the_unsent_holder_and_only_the_new_link_goes_out(site, api, smtp):
    fields = {"kind": "reset", "to": "ana@example.com", "dedupe_key": "reset:1", "replace": True}
    old = api.post(EMAILS, json=fields | {"secrets": {"link": f"{LINK}old"}})
    new = api.post(EMAILS, json=fields | {"secrets": {"link": LINK}})
    retried = api.post(EMAILS, json=fields | {"secrets": {"link": LINK}})
    site.deliver()

    assert [reply.status_code for reply in (old, new, retried)] == [202, 202, 200]
    assert api.get(old.location).json["reason"] == "superseded"
    assert [mail.link for mail in smtp.received] == [LINK]
    assert LINK not in new.text + api.get(new.location).text + api.get(EMAILS).text


@sqlite
def test_callers_send_their_own_links_while_our_signup_is_closed(site, key, smtp):
    client = site.configure(ACCOUNTS_ENABLED="false").app.test_client()
    fields = {"kind": "verification", "to": "ana@example.com", "secrets": {"link": LINK}}

    client.post(EMAILS, json=fields, headers={"Authorization": f"Bearer {key}"})
    site.deliver()

    assert smtp.received[0].link == LINK
    assert client.get("/signup").status_code == 404


def test_mail_waits_for_send_at_and_never_goes_after_expires_at(site, api, smtp):
    api.post(EMAILS, json=welcome(send_at=in_hours(2)))
    api.post(EMAILS, json=welcome("bo@example.com", send_at=in_hours(1), expires_at=in_hours(2)))
    site.deliver()
    assert smtp.received == []

    site.travel(hours=3)
    site.deliver()

    assert [mail.recipients for mail in smtp.received] == [["ana@example.com"]]
    past = api.post(EMAILS, json=welcome(expires_at=in_hours(-1)))
    assert error_of(past) == (422, "invalid_field", "expires_at")


@sqlite
def test_a_suppressed_address_gets_202_and_a_cancelled_job(site, api):
    site.cli("suppressions", "add", "ana@example.com")
    reply = api.post(EMAILS, json=welcome())
    assert (reply.status_code, reply.json["reason"]) == (202, "suppressed")


@sqlite
def test_variables_stay_text_in_subject_headers_and_html(site, api, smtp):
    text = "{{ 7*7 }} <script>x</script>\r\nBcc: eve@example.com"
    variables = {"subject": text, "body": text, "name": text}
    api.post(EMAILS, json=welcome(kind="marketing", variables=variables))
    site.deliver()

    (mail,) = smtp.received
    assert mail.message["Subject"] == text.replace("\r\n", " ")
    assert (mail.message["Bcc"], mail.recipients) == (None, ["ana@example.com"])
    assert "<script>" not in mail.html
    assert "{{ 7*7 }} &lt;script&gt;" in mail.html


def test_a_waiting_job_is_cancelled_once(site, api, smtp):
    url = api.post(EMAILS, json=welcome()).location

    reply = api.post(f"{url}/cancel")
    site.deliver()

    assert (reply.status_code, reply.json["reason"], smtp.received) == (200, "by_api", [])
    assert error_of(api.post(f"{url}/cancel")) == (409, "wrong_status", None)


@sqlite
def test_cancelling_a_mail_that_is_being_handed_over_gets_202(site, api, smtp):
    smtp.on("dot", gate := Gate())
    url = api.post(EMAILS, json=welcome()).location
    with ThreadPoolExecutor() as pool:
        pool.submit(site.deliver)
        assert gate.reached.wait(30)
        reply = api.post(f"{url}/cancel")
        gate.open()

    assert (reply.status_code, reply.json["status"]) == (202, "processing")
    assert api.get(url).json["status"] == "sent"


def test_only_a_failed_job_is_requeued(site, api, smtp):
    smtp.on("dot", "552 5.3.4 Message too large", times=1)
    url = api.post(EMAILS, json=welcome()).location
    assert error_of(api.post(f"{url}/requeue")) == (409, "wrong_status", None)
    site.deliver()

    assert api.post(f"{url}/requeue").json["status"] == "pending"
    site.deliver()

    assert (api.get(url).json["attempts"], len(smtp.received)) == (2, 1)
