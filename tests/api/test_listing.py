from datetime import UTC, datetime

from sqlalchemy import update

from app.outbox.models import Job
from tests.api.calls import EMAILS, error_of


def ids(reply):
    return [job["id"] for job in reply.json["emails"]]


def test_each_filter_narrows_the_list(site, api):
    tags = {"plan": "pro", 'añ"o': "20:26"}
    ana = site.send(to="ana+shop@example.com", user_id="1", dedupe_key="k", tags=tags).id
    with site.transaction() as conn:
        created_at = datetime(2021, 3, 4, 10, tzinfo=UTC)
        conn.execute(update(Job).values(delivery="bounced", created_at=created_at))
    bo = site.send("payment_notice", "bo@españa.es").id
    api.post(f"{EMAILS}/{bo}/cancel")

    for query, found in {
        "to=&user_id=&kind=&status=&limit=&cursor=": [bo, ana],
        "to=ANA%2Bshop@example.com": [ana],
        "to=ana+shop@example.com": [ana],
        "to=bo@espa%C3%B1a.es": [bo],
        "user_id=1": [ana],
        "kind=payment_notice": [bo],
        "status=cancelled": [bo],
        "status=cancelled&kind=welcome": [],
        "reason=by_api": [bo],
        "delivery=bounced": [ana],
        "tag=plan:pro": [ana],
        "tag=plan:Pro": [],
        "tag=plan:pro&tag=a%C3%B1%22o:20:26": [ana],
        "tag=plan:pro&tag=other:x": [],
        "dedupe_key=k": [ana],
        "since=2021-03-04": [bo, ana],
        "since=2021-03-04T10:00:00Z": [bo, ana],
        "since=2021-03-04T11:00:00+01:00": [bo, ana],
        "since=2021-03-04T11:00:00.001%2B01:00": [bo],
        "since=2021-03-04 10:01": [bo],
    }.items():
        assert ids(api.get(f"{EMAILS}?{query}")) == found, query


def test_pages_hold_each_job_once_despite_equal_times_and_new_jobs(site, api):
    jobs = [site.send(to=f"p{number}@example.com") for number in range(6)]
    with site.transaction() as conn:
        conn.execute(update(Job).values(created_at=jobs[0].created_at))

    pages, cursor = [], ""
    while cursor is not None:
        reply = api.get(EMAILS, query_string={"limit": 2, "cursor": cursor})
        pages.append(ids(reply))
        cursor = reply.json["next_cursor"]
        site.send(to=f"new{len(pages)}@example.com")

    newest_first = sorted((job.id for job in jobs), reverse=True)
    assert pages == [newest_first[:2], newest_first[2:4], newest_first[4:]]


def test_a_bad_parameter_is_named(api):
    for query, code, field in [
        ("email=ana@example.com", "unknown_field", "email"),
        ("to=ana", "bad_address", "to"),
        ("to=a%00@example.com", "bad_address", "to"),
        ("user_id=%00", "invalid_field", "user_id"),
        ("status=delivered", "invalid_field", "status"),
        ("tag=plan", "invalid_field", "tag.0"),
        ("since=yesterday", "invalid_field", "since"),
        ("since=0001-01-01T00:00%2B01:00", "invalid_field", "since"),
        ("kind=a&kind=b", "invalid_field", "kind"),
        ("limit=0", "invalid_field", "limit"),
        ("limit=1001", "invalid_field", "limit"),
        (f"limit={'9' * 5000}", "invalid_field", "limit"),
        ("cursor=nonsense", "invalid_field", "cursor"),
        (f"cursor={'9' * 18}-job_1", "invalid_field", "cursor"),
    ]:
        assert error_of(api.get(f"{EMAILS}?{query}")) == (422, code, field), query
    assert ids(api.get(f"{EMAILS}?kind=%FF%ED%A0%80&cursor={'9' * 17}-job_1")) == []
    raw = api.get(EMAILS, environ_overrides={"QUERY_STRING": "kind=\xff"})
    assert error_of(raw) == (400, "bad_request", None)
