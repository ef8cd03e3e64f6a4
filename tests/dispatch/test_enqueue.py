import itertools
import re

import pytest
from rq import Queue
from rq.serializers import JSONSerializer

from app import InvalidEmail, send_email
from app.dispatch.wakeups import MOST_WAITING
from app.runtime.database import database
from tests.support.ports import free_port
from tests.support.site import LINK
from tests.support.waiting import wait_for


@pytest.fixture
def queue(redis_server):
    return Queue("emails", connection=redis_server.client, serializer=JSONSerializer)


def test_a_job_keeps_its_identity_and_context(site):
    job = site.send(
        "payment_notice", " Ana@Example.com", user_id=123, trigger="invoice.paid", locale="es-MX"
    )

    row = site.job(job)
    assert (row.recipient, row.user_id, row.trigger) == ("ana@example.com", "123", "invoice.paid")
    assert (row.status, row.attempts, row.template_version, row.locale) == ("pending", 0, 1, "es")
    assert row.message_id == f"<{job.id}@acuse.example.com>"
    assert [(event.type, event.actor) for event in site.events(job)] == [("queued", "app")]


def test_a_job_sent_from_a_route_keeps_the_request_id(site):
    @site.app.get("/pay")
    def pay():
        job = send_email("welcome", "ana@example.com")
        database.session.commit()
        return job.id

    response = site.app.test_client().get("/pay", headers={"X-Request-ID": "request-0001"})

    assert site.job(response.text).request_id == "request-0001"


def test_a_rollback_leaves_no_job_no_key_and_no_rq_job(site, queue):
    with site.app.app_context():
        send_email("welcome", "ana@example.com", dedupe_key="k")
        database.session.rollback()
        database.session.commit()

    assert (site.jobs(), queue.count) == ([], 0)
    assert not site.send(dedupe_key="k").duplicate


def test_a_released_savepoint_neither_commits_nor_wakes_a_worker(site, queue):
    with site.app.app_context():
        with database.session.begin_nested():
            send_email("welcome", "ana@example.com")
        assert queue.count == 0
        database.session.rollback()

    assert site.jobs() == []


def test_the_rq_job_follows_the_commit_and_is_keyed_by_the_dedupe_key(site, queue, redis_server):
    with site.transaction():
        send_email("reset", "ana@example.com", dedupe_key="reset:ana", secrets={"link": LINK})
        assert queue.count == 0

    (rq_job,) = queue.jobs
    assert re.fullmatch(r"reset-[0-9a-f]{16}-[0-9a-f]{8}", rq_job.id)
    assert (rq_job.func_name, list(rq_job.args)) == ("workers.deliver.deliver_due", [])
    site.send("reset", dedupe_key="reset:ana", replace=True, secrets={"link": LINK + "2"})
    first, second = queue.job_ids
    assert first != second
    assert first.rpartition("-")[0] == second.rpartition("-")[0]


@pytest.mark.backend("sqlite")
def test_no_more_rq_jobs_are_added_while_a_hundred_wait(site, queue):
    with site.transaction():
        for number in range(MOST_WAITING + 5):
            send_email("welcome", f"user{number}@example.com")
    site.send()

    assert (queue.count, len(site.jobs())) == (MOST_WAITING, MOST_WAITING + 6)

    queue.empty()
    numbers = itertools.count()
    wait_for(lambda: site.send(to=f"later{next(numbers)}@example.com") and queue.count)


def test_a_mail_is_queued_and_sent_with_no_redis_at_all(site, smtp):
    site.configure(REDIS_URL=f"redis://127.0.0.1:{free_port()}")

    job = site.send()
    site.deliver()

    assert [mail.job_id for mail in smtp.received] == [job.id]


@pytest.mark.parametrize(
    ("kind", "fields", "field"),
    [
        ("nope", {}, "kind"),
        ("payment_notice", {"variables": {"invoice": "42"}}, "variables.amount"),
        ("reset", {}, "secrets.link"),
        ("reset", {"variables": {"link": LINK}}, "variables.link"),
        ("welcome", {"secrets": {"pin": "1234"}}, "secrets.pin"),
        ("welcome", {"expires_at": "2020-01-01T00:00:00Z"}, "expires_at"),
    ],
)
def test_a_refusal_names_its_field_and_spares_the_callers_transaction(site, kind, fields, field):
    with site.transaction():
        kept = send_email("welcome", "leo@example.com")
        with pytest.raises(InvalidEmail) as refusal:
            send_email(kind, "ana@example.com", **fields)

    assert refusal.value.field == field
    assert field.split(".")[-1] in str(refusal.value)
    assert [job.id for job in site.jobs()] == [kept.id]


def test_secrets_are_encrypted_and_still_open_after_the_key_is_rotated(site, smtp):
    old_key = "an-old-key,with-a-comma"
    job = site.configure(SECRET_KEY=old_key).send("reset", dedupe_key="k")
    assert LINK[-20:] not in repr(site.job(job))

    site.configure(SECRET_KEY="a new key, long enough", SECRET_KEY_FALLBACKS=old_key)
    assert site.send("reset", dedupe_key="k").duplicate
    site.deliver()

    assert smtp.received[0].link == LINK


def test_a_repeat_without_a_key_is_still_known_after_the_key_is_rotated(site):
    old_key = site.settings["SECRET_KEY"]
    job = site.send()

    site.configure(SECRET_KEY="a new key, long enough", SECRET_KEY_FALLBACKS=old_key)

    assert site.send().id == job.id
