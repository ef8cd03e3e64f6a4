"""The notice for an app with its own signup."""

import base64
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from app.base.logs import redact
from app.outbox.models import Event, Job
from tests.accounts.visitor import ANA, stage, words
from tests.api.calls import key_for
from tests.support.smtp import ACCEPT_THEN_DROP

sqlite = pytest.mark.backend("sqlite")
JSON = {"Accept": "application/json, text/plain, */*", "Origin": "https://shop.example.com"}


def look(site, url, headers=None):
    return site.app.test_client().get(url.removeprefix(site.url), headers=headers)


def state(site, url):
    reply = look(site, url, JSON)
    assert reply.headers["Access-Control-Allow-Origin"] == "*"
    if reply.status_code == 404:
        assert look(site, url).status_code == 404
        return None
    assert reply.json == {"state": stage(look(site, url))}
    return reply.json["state"]


def test_it_follows_the_mail_with_accounts_off_and_runs_out(site, smtp):
    url = site.configure(ACCOUNTS_ENABLED="false").send("verification").status_url
    smtp.on("rcpt", "451 4.3.0 Try later", times=1)
    seen = [state(site, url)]
    for wait in ({"minutes": 2}, {"days": 6}, {"days": 1}):
        site.deliver()
        site.travel(**wait)
        seen.append(state(site, url))

    assert seen == ["queued", "delayed", "sent", None]


@sqlite
def test_every_job_in_a_reply_has_one_and_a_repeat_has_the_same(site):
    client, key = site.app.test_client(), {"Authorization": f"Bearer {key_for(site, 'submit')}"}
    mail = {"to": [ANA, "leo@example.com"], "subject": "Hi", "text": "Hi", "dedupe_key": "hi"}

    first = client.post("/api/v1/emails", json=mail, headers=key).json
    (again,) = client.post("/api/v1/emails/batch", json={"emails": [mail]}, headers=key).json[
        "results"
    ]

    urls = {first["status_url"], first["other_jobs"][0]["status_url"]}
    assert [state(site, url) for url in urls] == ["queued", "queued"]
    assert (again["duplicate"], again["status_url"]) == (True, first["status_url"])


@sqlite
@pytest.mark.parametrize(
    ("step", "reply", "expected"),
    [
        ("rcpt", "550 5.1.1 No such user", "undeliverable"),
        ("rcpt", "452 4.2.2 Mailbox full", "not_sent"),
        ("dot", ACCEPT_THEN_DROP, "sent"),
    ],
)
def test_it_reveals_no_address_kind_cause_or_job(site, smtp, step, reply, expected):
    smtp.on(step, reply)
    job = site.send("reset")
    while site.jobs(status="pending"):
        site.deliver()
        site.travel(minutes=6)

    page, token = look(site, job.status_url), job.status_url.rpartition("/")[2]
    assert state(site, job.status_url) == expected
    for secret in ("ana@", "reset", "full", "such user", job.id):
        assert secret not in f"{page.headers}{page.text}".replace(token, "")
    assert job.id.encode() not in base64.urlsafe_b64decode(token + "==")
    assert "Set-Cookie" not in page.headers
    assert token not in redact(f"GET {job.status_url}")


@sqlite
def test_it_cannot_be_guessed_and_outlives_a_new_secret_key(site):
    job, old_key = site.send(), site.settings["SECRET_KEY"]
    start, _, token = job.status_url.rpartition("/")

    for guess in (job.id, token[:-2], token[::-1], "%00", "ñ"):
        assert state(site, f"{start}/{guess}") is None
    site.configure(SECRET_KEY="another-key-that-is-long-enough")
    assert state(site, job.status_url) is None
    assert state(site.configure(SECRET_KEY_FALLBACKS=old_key), job.status_url) == "queued"


@sqlite
def test_a_scheduled_mail_is_not_late_and_its_week_starts_when_it_is_due(site):
    url = site.send(send_at=datetime.now(UTC) + timedelta(days=31)).status_url
    site.travel(days=30)

    assert state(site, url) == "queued"


@sqlite
def test_the_app_can_choose_the_language(site):
    assert "En cola" in words(look(site, f"{site.send().status_url}?lang=es-MX"))


@sqlite
def test_a_providers_error_is_not_sent_whatever_failure_follows(site, smtp):
    job = site.send("verification")
    smtp.on("rcpt", "451 4.3.0 Try later")
    site.deliver()
    with site.transaction() as conn:
        error = update(Event).values(detail={"ending": "temporary", "rule": "provider_error"})
        conn.execute(error.filter_by(type="retry_scheduled"))
        conn.execute(update(Job).values(maybe_sent=True))

    assert state(site, job.status_url) == "delayed"
