from datetime import UTC, datetime, timedelta
from uuid import UUID

import pytest
from sqlalchemy import select

from app.dispatch.enqueue import submit_copy
from app.outbox.models import SkippedRequest
from tests.api.calls import client_with, key_for

EMAILS = "/resend/emails"
BATCH = f"{EMAILS}/batch"
KEY = {"Idempotency-Key": "k" * 256}


def mail(to="ana@example.com", **fields):
    return {
        "from": "Shop <mail@acuse.example.com>",
        "to": to,
        "subject": "Hi",
        "text": "x",
    } | fields


def error_of(reply):
    assert sorted(reply.json) == ["message", "name", "statusCode"]
    assert reply.json["statusCode"] == reply.status_code
    return reply.status_code, reply.json["name"]


def send(api, *to, **fields):
    return f"{EMAILS}/{api.post(EMAILS, json=mail(*to, **fields)).json['id']}"


def test_tags_carry_the_context_and_one_id_stands_for_all_recipients(site, api):
    context = {"kind": "reset", "user_id": "7", "trigger": "forgot", "plan": "pro"}
    tags = [{"name": name, "value": value} for name, value in context.items()]
    site.cli("suppressions", "add", "ana@example.com")
    url = send(api, cc="bo@example.com", bcc=["cy@example.com"], tags=tags, headers=[], html=None)
    site.deliver()

    email = api.get(url).json

    assert {(job.kind, job.user_id, job.trigger) for job in site.jobs()} == {
        ("reset", "7", "forgot")
    }
    assert [email[how][0][:2] for how in ("to", "cc", "bcc")] == ["an", "bo", "cy"]
    assert (email["from"], email["last_event"]) == ("Shop <mail@acuse.example.com>", "sent")
    assert sorted(email["tags"], key=str) == sorted(tags, key=str)
    assert api.get(EMAILS).json == {"object": "list", "data": [email], "has_more": False}


def test_a_copy_from_the_desk_is_not_shown_as_a_second_recipient(site, api):
    url = send(api)
    site.deliver()
    (job,) = site.jobs()
    with site.transaction():
        submit_copy(job, "support", actor="staff:eva@example.com")

    assert api.get(url).json["to"] == ["ana@example.com"]


def test_each_form_of_an_attachments_content_gives_the_same_file(site, api, smtp):
    content = bytes(range(256)) * 300
    forms = [[*content], {"type": "Buffer", "data": [*content]}]
    text = 'Not a file: "content": [1, 2]'
    send(api, text=text, attachments=[{"filename": "a.bin", "content": form} for form in forms])
    site.deliver()

    (received,) = smtp.received
    assert [file.get_content() for file in received.message.iter_attachments()] == [content] * 2
    assert received.text.strip() == text


def test_what_is_not_supported_is_refused_by_name_and_recorded(site, api):
    for fields, named in [
        ({"template": {"id": "welcome"}}, "template"),
        ({"topic_id": "t"}, "topic_id"),
        ({"attachments": [{"path": "https://example.com/a.pdf"}]}, "attachments.0.path"),
        ({"attachments": [{"filename": "a", "content": "¡hola!"}]}, "attachments.0.content"),
        ({"attachments": [{"filename": "a", "content": "Thanks for your order"}]}, "not base64"),
        ({"scheduled_at": "next Friday"}, "scheduled_at"),
        ({"cc": ["nobody"]}, "cc"),
        ({"from": "eve@other.example.com"}, "MAIL_SENDER_DOMAINS"),
        ({"tags": [{"name": "a", "value": "1"}] * 2}, "tags"),
    ]:
        reply = api.post(EMAILS, json=mail(**fields))
        assert error_of(reply) == (422, "validation_error")
        assert named in reply.json["message"]
    assert sum(count for (count,) in site.rows(select(SkippedRequest.count))) == 9
    numbers = api.post(EMAILS, json=mail(attachments=[{"filename": "a", "content": [256]}]))
    assert "0 to 255" in numbers.json["message"]
    assert site.jobs() == []


def test_errors_have_resends_statuses_and_names(site, api):
    api.post(EMAILS, json=mail(), headers=KEY)
    for reply, error in [
        (site.app.test_client().post(EMAILS), (401, "missing_api_key")),
        (client_with(site, "re_123").post(EMAILS), (403, "invalid_api_key")),
        (client_with(site, key_for(site, "submit")).get(EMAILS), (401, "restricted_api_key")),
        (api.post(EMAILS, json=mail(subject=None)), (422, "missing_required_field")),
        (api.post(EMAILS, json=mail(text="y"), headers=KEY), (409, "invalid_idempotent_request")),
        (api.post(BATCH, json=mail()), (422, "validation_error")),
        (api.get(f"{EMAILS}/job_0"), (404, "not_found")),
        (api.get(f"{EMAILS}?after=job_0"), (404, "not_found")),
        (api.post("/resend/domains"), (404, "not_found")),
        (api.delete(EMAILS), (405, "method_not_allowed")),
    ]:
        assert error_of(reply) == error


@pytest.mark.parametrize("next_time", [mail(scheduled_at="in 1 hour"), mail(text="y")])
def test_a_key_says_for_a_day_that_two_requests_are_one(site, api, next_time):
    first = api.post(EMAILS, json=mail(scheduled_at="in 1 hour"), headers=KEY).json
    assert api.post(EMAILS, json=mail(scheduled_at="in 1 hour"), headers=KEY).json == first
    site.travel(hours=23)
    refusal = api.post(EMAILS, json=mail(text="y"), headers=KEY).json["message"]
    assert refusal.startswith("This Idempotency-Key is held")
    assert "replace" not in refusal

    site.travel(hours=1)

    assert api.post(EMAILS, json=next_time, headers=KEY).json["id"] == site.jobs()[1].id


def test_a_strict_batch_is_all_or_nothing_and_a_permissive_one_names_its_errors(site, api):
    emails = [mail(), mail("bo@example.com", headers={"X-Acuse-Job": "1"}), mail("cy@example.com")]

    strict = api.post(BATCH, json=emails)
    assert (error_of(strict), site.jobs()) == ((422, "validation_error"), [])
    assert len(site.rows(select(SkippedRequest))) == 3

    reply = api.post(BATCH, json=emails, headers={"X-Batch-Validation": "permissive"}).json
    assert [site.job(one["id"]).recipient[:2] for one in reply["data"]] == ["an", "cy"]
    assert [error["index"] for error in reply["errors"]] == [1]


def test_one_key_covers_a_whole_batch(site, api):
    emails = [mail(), mail()]
    first, repeat = (api.post(BATCH, json=emails, headers=KEY).json for _ in range(2))

    assert first == repeat
    for other in ([*emails, mail()], [mail(), mail(text="y")]):
        assert error_of(api.post(BATCH, json=other, headers=KEY))[0] == 409
    assert len(site.jobs()) == 2


def test_the_list_pages_both_ways(api):
    ids = [send(api, cc="bo@example.com", text=n).rpartition("/")[2] for n in "abcd"][::-1]

    def page(**query):
        reply = api.get(EMAILS, query_string=query | {"limit": 2}).json
        return [email["id"] for email in reply["data"]], reply["has_more"]

    assert page() == (ids[:2], True)
    assert page(after=ids[1]) == (ids[2:], False)
    assert page(before=ids[3]) == (ids[1:3], True)


def test_rescheduled_mail_goes_at_its_new_time_even_past_its_old_deadline(site, api, smtp):
    url = send(api, cc="bo@example.com", scheduled_at="in 1 hour")
    at = datetime.now(UTC) + timedelta(days=5)

    assert api.patch(url, json={"scheduled_at": at.isoformat()}).status_code == 200
    email = api.get(url).json
    assert (email["last_event"], datetime.fromisoformat(email["scheduled_at"])) == ("scheduled", at)
    site.travel(days=4)
    site.deliver()
    assert smtp.received == []

    site.travel(days=1, minutes=1)
    site.deliver()
    assert len(smtp.received) == 2
    assert error_of(api.patch(url, json={"scheduled_at": "in 5 min"})) == (422, "validation_error")


def test_cancel_stops_the_mail_for_every_recipient(site, api):
    url = send(api, cc="bo@example.com", scheduled_at="in 2 days")

    assert api.post(f"{url}/cancel").status_code == 200

    assert [job.reason for job in site.jobs()] == ["by_api"] * 2
    assert api.get(url).json["last_event"] == "canceled"
    assert error_of(api.post(f"{url}/cancel")) == (422, "validation_error")


def test_what_laravel_sends_arrives(site, api, smtp):
    calendar = "BEGIN:VCALENDAR\r\nSUMMARY:Café\r\nEND:VCALENDAR\r\n"
    file = {"filename": "invite.ics", "content_type": "text/calendar", "content": calendar}
    folded = {"X-Note": "=?utf-8?Q?a=C3=B1o?=\r\n =?utf-8?Q?_nuevo?="}
    send(
        api, ["ana@example.com"], cc=[], reply_to=[], html=None, headers=folded, attachments=[file]
    )
    site.deliver()

    message = smtp.received[0].message
    assert [one.get_payload(decode=True).decode() for one in message.iter_attachments()] == [
        calendar
    ]
    assert message["X-Note"] == "año nuevo"


@pytest.mark.parametrize("path", ["/resendemails", "/emails"])
def test_the_paths_that_other_sdks_build_lead_to_the_same_door(site, api, path):
    id = api.post(path, json=mail()).json["id"]

    assert api.get(f"{path}/{id}").json == api.get(f"{EMAILS}/{id}").json
    assert len(api.post(f"{path}/batch", json=[mail(text="y")]).json["data"]) == 1
    assert api.post(f"{path}/{id}/cancel").status_code == 200
    assert error_of(site.app.test_client().post(path)) == (401, "missing_api_key")
    assert error_of(api.delete(path)) == (405, "method_not_allowed")
    assert error_of(api.get(f"{path}/{id}/attachments")) == (404, "not_found")


def test_dotnets_sdk_gets_ids_that_are_guids(site, api):
    api.environ_base["HTTP_USER_AGENT"] = "resend-sdk/0.2.1.0 dotnet/8.0.11"
    id = api.post("/emails", json=mail(cc="bo@example.com")).json["id"]

    assert api.get(f"/emails/{id}").json["id"] == str(UUID(id)) == id
    assert api.post(f"/emails/{id}/cancel").json["id"] == id
    assert [job.reason for job in site.jobs()] == ["by_api"] * 2
