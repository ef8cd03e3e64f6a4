import base64
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from app.api import batches
from app.outbox.models import Recipient, SkippedRequest
from tests.api.calls import BATCH, EMAILS, error_of, notice, welcome

sqlite = pytest.mark.backend("sqlite")


def people(count):
    return [welcome(f"p{number}@example.com") for number in range(count)]


def post(api, emails):
    reply = api.post(BATCH, json={"emails": emails})
    assert reply.status_code == 200, reply.json
    return reply.json["results"]


def test_a_bad_item_gets_its_error_in_its_place_and_the_rest_are_queued(site, api):
    emails = [
        welcome("zoe@example.com"),
        welcome("nobody"),
        None,
        notice(to="refused@example.com", variables={}),
        welcome(variables={"name": "\ud800"}),
        welcome("refused@example.com", kind="nope"),
        welcome(),
    ]

    results = post(api, emails)

    assert [result.get("to") or result["error"]["code"] for result in results] == [
        "zoe@example.com",
        "bad_address",
        "invalid_request",
        "bad_variable",
        "invalid_field",
        "unknown_kind",
        "ana@example.com",
    ]
    known = sorted(address for (address,) in site.rows(select(Recipient.address)))
    assert known == ["ana@example.com", "refused@example.com", "zoe@example.com"]
    assert sorted(job.recipient for job in site.jobs()) == ["ana@example.com", "zoe@example.com"]
    skipped = select(SkippedRequest.address, SkippedRequest.kind).filter_by(reason="invalid")
    assert sorted(site.rows(skipped)) == [
        ("ana@example.com", "welcome"),
        ("refused@example.com", "payment_notice"),
        ("refused@example.com", "unknown_kind"),
    ]


def test_items_with_one_key_act_as_if_they_were_posted_in_turn(site, api):
    keyed, other = welcome("zoe@example.com", dedupe_key="k"), welcome(dedupe_key="k")
    emails = [keyed, notice(locale="fr"), keyed, notice(), other, other | {"replace": True}]

    first, derived, repeat, derived_repeat, conflict, replacement = post(api, emails)

    assert repeat == first | {"duplicate": True}
    assert derived_repeat == derived | {"duplicate": True}
    assert conflict["error"]["code"] == "key_conflict"
    assert (site.job(first["id"]).reason, replacement["status"]) == ("superseded", "pending")
    assert len(site.rows(select(SkippedRequest))) == 3


@sqlite
def test_a_thousand_are_queued_in_order_and_one_more_is_refused(site, api):
    assert error_of(api.post(BATCH, json={"emails": people(1001)})) == (413, "too_large", "emails")
    assert site.jobs() == []

    results = post(api, people(1000))

    assert [job["to"] for job in results] == [email["to"] for email in people(1000)]
    assert len(api.get(f"{EMAILS}?limit=1000").json["emails"]) == 1000


@pytest.mark.parametrize("shared", ["keys", "derived keys", "addresses"])
def test_batches_that_meet_in_opposite_orders_do_not_deadlock(site, api, shared):
    forward, backward = people(batches.SLICE), people(batches.SLICE)[::-1]
    if shared == "keys":
        forward = [email | {"dedupe_key": email["to"]} for email in forward]
        backward = forward[::-1]
    if shared == "addresses":
        forward = [email | {"dedupe_key": f"a{n:03}"} for n, email in enumerate(forward)]
        backward = [email | {"dedupe_key": f"b{n:03}"} for n, email in enumerate(backward)]
    together = threading.Barrier(2)

    def post_together(emails):
        together.wait()
        return {job["id"] for job in post(api, emails)}

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(post_together, [forward, backward])

    assert len(one | other) == len(site.jobs()) == batches.SLICE * (1 + (shared == "addresses"))


@sqlite
def test_when_the_database_goes_midway_each_item_says_whether_it_was_queued(site, api, monkeypatch):
    emails, submit = people(batches.SLICE + 5), batches.commit_all

    def submit_until_the_last(items, **how):
        if emails[-1] in items:
            raise OperationalError("INSERT", {}, ConnectionError())
        return submit(items, **how)

    monkeypatch.setattr(batches, "commit_all", submit_until_the_last)
    results = post(api, emails)

    assert {job["id"] for job in results[:-5]} == {job.id for job in site.jobs()}
    assert [result["error"]["code"] for result in results[-5:]] == ["database_unavailable"] * 5


@sqlite
def test_what_is_not_a_batch_is_refused_whole(api):
    for body, code, field in [
        ([welcome()], "invalid_request", None),
        ({}, "missing_field", "emails"),
        ({"emails": welcome()}, "invalid_field", "emails"),
        ({"emails": [], "\ud800": 1}, "unknown_field", "?"),
    ]:
        assert error_of(api.post(BATCH, json=body)) == (422, code, field)
    keyed = api.post(BATCH, json={"emails": [welcome()]}, headers={"Idempotency-Key": "k"})
    assert error_of(keyed) == (422, "invalid_field", "Idempotency-Key")
    assert post(api, []) == []


@sqlite
def test_a_batch_that_has_used_its_processor_time_refuses_the_rest(site, api, monkeypatch):
    seconds = itertools.count(step=batches.MOST_SECONDS / 2)
    monkeypatch.setattr(time, "thread_time", lambda: next(seconds))

    results = post(api, people(4))

    assert [one.get("status") or one["error"]["code"] for one in results] == [
        *["pending"] * 2,
        *["too_large"] * 2,
    ]
    assert len(site.jobs()) == len(site.rows(select(SkippedRequest))) == 2


def test_small_and_large_messages_of_one_batch_each_arrive_whole(site, smtp, api):
    sizes = (10, 300_000, 300_000, 800_000, 10)
    files = {f"p{n}@example.com": bytes([n]) * size for n, size in enumerate(sizes)}

    def attaching(content):
        return [{"filename": "a.bin", "content": base64.b64encode(content).decode()}]

    post(api, [welcome(to, attachments=attaching(content)) for to, content in files.items()])
    site.deliver()

    arrived = {mail.recipients[0]: next(mail.message.iter_attachments()) for mail in smtp.received}
    assert {to: part.get_content() for to, part in arrived.items()} == files
