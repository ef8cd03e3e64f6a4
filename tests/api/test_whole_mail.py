import base64

from sqlalchemy import select

from app.outbox.models import SkippedRequest
from tests.api.calls import BATCH, EMAILS, error_of, welcome

RAW = "message/rfc822"
MAIL = {"to": "ana@example.com", "subject": "Invoice 42", "text": "Hello"}
MIME = (
    b"From: Shop <mail@acuse.example.com>\r\n"
    b"To: ana@example.com\r\n"
    b"Bcc: bo@example.com\r\n"
    b"X-Acuse-User: 7\r\n"
    b"Subject: Invoice 42\r\n"
    b"\r\n"
    b"Ol\xc3\xa1\r\n.\r\n"
)


def refusals(site):
    rows = site.rows(select(SkippedRequest).order_by(SkippedRequest.address))
    return {row.address: row.cause for row in rows}


def test_a_whole_mail_with_a_large_file_reaches_each_recipient(site, api, smtp):
    pdf = bytes(range(256)) * 8000
    file = {"filename": "42.pdf", "content": base64.b64encode(pdf).decode()}
    mail = MAIL | {"bcc": ["bo@example.com"], "attachments": [file], "tags": {"order": "42"}}

    # Twice: a large body takes a turn, and must give it back.
    api.post(EMAILS, json=mail, headers={"Idempotency-Key": "k"})
    reply = api.post(EMAILS, json=mail, headers={"Idempotency-Key": "k"})
    site.deliver()

    assert (reply.status_code, reply.json["subject"]) == (200, "Invoice 42")
    assert [job["to"] for job in reply.json["other_jobs"]] == ["bo@example.com"]
    assert api.get(reply.location).json["tags"] == {"order": "42"}
    assert [next(one.message.iter_attachments()).get_content() for one in smtp.received] == [
        pdf
    ] * 2


def test_raw_mime_goes_to_its_headers_recipients_with_the_context_of_both_heads(site, api, smtp):
    reply = api.post(EMAILS, data=MIME, mimetype=RAW, headers={"X-Acuse-Trigger": "paid"})
    site.deliver()

    assert (reply.status_code, reply.json["user_id"], reply.json["trigger"]) == (202, "7", "paid")
    assert sorted(one.recipients for one in smtp.received) == [
        ["ana@example.com"],
        ["bo@example.com"],
    ]
    as_it_came = MIME.replace(b"Bcc: bo@example.com\r\nX-Acuse-User: 7\r\n", b"")
    assert all(one.raw.endswith(as_it_came) and b"bo@" not in one.raw for one in smtp.received)


def test_to_in_the_query_overrides_the_headers_of_raw_mime(site, api):
    url = f"{EMAILS}?to=cy+shop@example.com&to=di@example.com"
    first, repeat = (
        api.post(url, data=MIME, mimetype=RAW, headers={"Idempotency-Key": "k"}) for _ in range(2)
    )

    assert (first.status_code, repeat.status_code) == (202, 200)
    assert {job.recipient for job in site.jobs()} == {"cy+shop@example.com", "di@example.com"}
    unknown = api.post(f"{EMAILS}?kind=reset", data=MIME, mimetype=RAW)
    assert error_of(unknown) == (422, "unknown_field", "kind")


def test_a_batch_takes_whole_and_templated_mail(api):
    results = api.post(BATCH, json={"emails": [MAIL, welcome(), MAIL]}).json["results"]

    assert [job["kind"] for job in results] == ["message", "welcome", "message"]
    assert (results[2]["id"], results[2]["duplicate"]) == (results[0]["id"], True)


def test_what_the_door_itself_refuses_is_recorded_under_its_address_with_the_cause(site, api):
    key = {"Idempotency-Key": "k"}
    crowd = MAIL | {"to": [f"p{number}@example.com" for number in range(50)]}
    huge = b"x" * 36_000_001

    replies = [
        api.post(EMAILS, json=welcome("a@example.com", dedupe_key="other"), headers=key),
        api.post(BATCH, json={"emails": [welcome("b@example.com")]}, headers=key),
        api.post(BATCH, json={"emails": [crowd] * 101}),
        api.post(f"{EMAILS}?to=c@example.com", data=huge, mimetype=RAW),
    ]

    assert [reply.status_code for reply in replies] == [422, 422, 413, 413]
    causes = [refusals(site)[f"{name}@example.com"] for name in ("a", "b", "p0", "c")]
    assert causes == [reply.json["error"]["message"] for reply in replies]
    assert ("5,000 recipients" in causes[2], "MAX_MESSAGE_BYTES" in causes[3]) == (True, True)
    assert site.jobs() == []
