import base64
import json
import ssl
from datetime import timedelta

import pytest
import trustme
from sqlalchemy import select
from standardwebhooks import Webhook as Verifier
from standardwebhooks import WebhookVerificationError

from app.base import http
from app.hooks import endpoints
from app.hooks.backlog import RETRY_SECONDS
from app.hooks.models import Endpoint, Webhook
from app.monitoring.alerts import current_alerts
from app.retention.pruning import prune
from app.runtime.installation import runtime
from tests.api.calls import client_with, key_for
from tests.support.http_api import Answer
from tests.support.receiver import Receiver, tell
from tests.support.smtp_script import DROP, Gate
from tests.support.staff import audit_trail, failed
from tests.support.waiting import wait_for
from workers.webhooks import Webhooks

sqlite = pytest.mark.backend("sqlite")
TOKEN = "Zk3vQ9pLw2Xr7TbN"


def sent(site, *names):
    jobs = [site.send(to=f"{name}@example.com") for name in names or ["ana"]]
    site.deliver()
    return jobs


def listed(site):
    return json.loads(site.cli("webhook", "list", "--json").stdout)


def alerts(site):
    with site.transaction() as conn:
        found = current_alerts(conn, runtime().settings)
    return [alert.name.partition(":")[0] for alert in found if "webhook" in alert.name]


def verifies(secret, call):
    try:
        return Verifier(secret).verify(call.body, dict(call.headers)) == call.json
    except WebhookVerificationError:
        return False


def test_an_endpoint_gets_the_feeds_events_signed_and_once(site, receiver):
    sent(site, "before")
    receiver.add_to(site)
    sent(site)
    assert listed(site)[0]["waiting"] == 1
    tell(site)
    tell(site)

    (call,) = receiver.posts
    feed = client_with(site, key_for(site, "send")).get("/api/v1/events").json["events"]
    assert (call.path, call.json, call.headers["webhook-id"]) == ("/hook", feed[1], feed[1]["id"])
    assert verifies(receiver.secret, call)
    assert [(row["state"], row["waiting"]) for row in listed(site)] == [("working", 0)]


@sqlite
def test_an_endpoint_gets_only_the_types_that_it_asked_for(site, smtp, receiver):
    receiver.add_to(site, "--event", "email.failed", "--event", "email.bounced")
    sent(site)
    failed(site, smtp, to="bo@example.com")
    tell(site)

    assert receiver.types == ["email.failed"]


@sqlite
@pytest.mark.parametrize("mishap", [Answer(500), Answer(302, "", {"Location": "/moved"}), DROP])
def test_a_failure_is_retried_within_seconds_under_the_same_id(site, receiver, mishap):
    receiver.add_to(site).script = [mishap]
    sent(site)
    tell(site)
    tell(site)
    assert len(receiver.calls) == 1

    site.travel(seconds=3)
    tell(site)

    first, second = receiver.calls
    assert (second.path, second.headers["webhook-id"]) == ("/hook", first.headers["webhook-id"])
    assert len(receiver.accepted) == 1


def test_a_dead_endpoint_raises_an_alert_and_gets_everything_when_it_is_back(site, receiver):
    receiver.add_to(site).status = 503
    sent(site)
    tell(site)
    assert alerts(site) == []
    for seconds in RETRY_SECONDS:
        site.travel(seconds=seconds * 1.2 + 1)
        tell(site)

    (row,) = listed(site)
    metrics = client_with(site, key_for(site, "metrics")).get("/metrics").text
    assert timedelta(days=2.5) < timedelta(seconds=sum(RETRY_SECONDS)) < timedelta(days=3.5)
    assert len(receiver.posts) == len(RETRY_SECONDS) + 1
    assert (row["state"], row["waiting"], row["given_up"]) == ("failing", 0, 1)
    assert alerts(site) == ["webhook_failing"]
    assert f'acuse_webhook_failing{{endpoint="{row["id"]}"}} 1.0' in metrics
    assert "is failing. Events waiting: 0. Given up: 1." in site.cli("doctor").output

    receiver.status = 200
    sent(site, "bo")
    tell(site)
    assert [event["data"]["to"] for event in receiver.accepted] == [
        ["bo@example.com"],
        ["ana@example.com"],
    ]
    assert alerts(site) == []


@sqlite
def test_an_endpoint_that_hangs_holds_up_no_other_and_is_served_by_one_process(site, receiver):
    with Receiver() as hanging:
        hanging.add_to(site).script = [gate := Gate()]
        receiver.add_to(site)
        one, other = (Webhooks(name, runtime(site.app), site.engine) for name in "ab")
        for count, name in enumerate(["ana", "bo"], 1):
            sent(site, name)
            wait_for(
                lambda n=count: one.run_once() | other.run_once() and len(receiver.accepted) == n
            )
        site.travel(minutes=6)
        assert "webhook_behind" in alerts(site)

        gate.opened.set()
        wait_for(lambda: not one.run_once())
        one.close(0)
    assert len(hanging.posts) == len(receiver.posts) == 2


@sqlite
def test_a_rotated_secret_overlaps_with_the_old_one_for_a_day(site, receiver):
    def signers(name):
        sent(site, name)
        tell(site)
        return [verifies(secret, receiver.posts[-1]) for secret in secrets]

    def rotate(*options):
        return site.cli("webhook", "rotate", receiver.url + "/hook", *options).stdout.strip()

    secrets = [receiver.add_to(site).secret, rotate(), rotate()]
    assert signers("ana") == [True, True, True]
    with site.transaction() as conn:
        (endpoint,) = endpoints.all_endpoints(conn)
        for hours, left in ((23, secrets), (25, secrets[-1:])):
            later = endpoint.rotated_at + timedelta(hours=hours)
            assert (
                endpoints.target_of(runtime().outbox.vault, endpoint, later).secrets == left[::-1]
            )
    secrets.append(rotate("--now"))
    assert signers("bo") == [False, False, False, True]


def test_events_are_replayed_by_id_by_time_or_when_they_were_missed(site, receiver):
    def replay(*options):
        result = site.cli("webhook", "replay", listed(site)[0]["id"], *options)
        receiver.accepted.clear()
        tell(site)
        assert result.stdout.endswith(f": {len(receiver.accepted)}.\n")
        return sorted(event["data"]["to"][0][:2] for event in receiver.accepted)

    sent(site, "al")
    receiver.add_to(site).script = [Answer(500)]
    sent(site, "bo")
    tell(site)
    assert replay() == ["bo"]
    event = receiver.accepted[0]
    assert replay("--id", event["id"]) == ["bo"]
    assert replay("--since", event["created_at"]) == ["bo"]
    assert replay("--since", "2020-01-01") == ["al", "bo"]
    assert replay() == []
    assert site.cli("webhook", "replay", listed(site)[0]["id"], "--id", "evt_0_3").exit_code == 1


def test_after_an_erasure_no_waiting_or_replayed_event_holds_the_address(site, smtp, receiver):
    receiver.add_to(site)
    site.send(tags={"who": "ana@example.com"}, dedupe_key="hi:ana@example.com")
    site.deliver()
    tell(site)
    failed(site, smtp, "payment_notice", reply="550 5.1.1 <ana@example.com> unknown", step="rcpt")
    assert site.cli("erase", "ana@example.com").exit_code == 0

    site.cli("webhook", "replay", receiver.url + "/hook", "--since", "2020-01-01")
    receiver.accepted.clear()
    tell(site)

    assert receiver.types == ["email.cancelled", "email.failed", "email.sent"]
    assert "ana@" not in json.dumps(receiver.accepted)


def test_webhooks_go_with_their_job_and_with_their_endpoint(site, receiver):
    receiver.add_to(site)
    sent(site)
    site.travel(days=401)
    sent(site, "bo")
    tell(site)

    prune(site.engine, runtime(site.app).settings)
    assert len(site.rows(select(Webhook))) == 1
    site.cli("webhook", "remove", receiver.url + "/hook")
    assert (listed(site), site.rows(select(Webhook))) == ([], [])
    assert [action for _, action, _ in audit_trail(site)] == ["remove_webhook"]


@sqlite
def test_an_endpoint_on_loopback_is_refused_unless_that_is_allowed(site, receiver):
    receiver.add_to(site.configure(WEBHOOKS_ALLOW_PRIVATE="false"))
    sent(site)
    tell(site)

    tried = site.cli("webhook", "test", receiver.url + "/hook")
    assert (tried.exit_code, receiver.connections) == (1, [])
    assert "WEBHOOKS_ALLOW_PRIVATE" in tried.output
    assert "WEBHOOKS_ALLOW_PRIVATE" in site.cli("doctor").output


@sqlite
def test_a_urls_secrets_reach_the_receiver_over_tls_and_nothing_else(site, monkeypatch, capsys):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    authority.configure_trust(trusting := ssl.create_default_context())
    monkeypatch.setattr(http, "verifying_context", lambda: trusting)
    site.configure(WEBHOOKS_ALLOW_PRIVATE="true")
    with Receiver(context) as receiver:
        url = f" HTTPS://app:p%40{TOKEN}@LocalHost:{receiver.port}/año/{TOKEN}?key={TOKEN}\n"
        secret = site.cli("webhook", "add", url).stdout.strip()
        receiver.script = [Answer(500)]
        sent(site)
        tell(site)

    (call,) = receiver.posts
    assert call.target == f"/a%C3%B1o/{TOKEN}?key={TOKEN}"
    assert base64.b64decode(call.headers["Authorization"][6:]).decode() == f"app:p@{TOKEN}"
    seen = [site.rows(select(Endpoint)), listed(site), audit_trail(site), capsys.readouterr()]
    assert TOKEN not in str(seen)
    assert secret not in str(seen)


@sqlite
def test_an_endpoint_outlives_the_secret_key_that_it_was_added_under(site, receiver):
    old_key = site.settings["SECRET_KEY"]
    receiver.add_to(site)
    site.configure(SECRET_KEY="another-key-long-enough")
    assert "SECRET_KEY_FALLBACKS" in site.cli("doctor").output

    tell(site.configure(SECRET_KEY_FALLBACKS=old_key))
    sent(site.configure(SECRET_KEY_FALLBACKS=""))
    tell(site)

    assert verifies(receiver.secret, receiver.posts[0])


@sqlite
@pytest.mark.parametrize(
    "url",
    [
        "example.com/hook",
        "ftp://example.com",
        "https://",
        "https://a b/",
        "https://a:x/",
        "http://[::",
    ],
)
def test_a_url_that_cannot_work_is_refused_with_its_cause(site, url):
    result = site.cli("webhook", "add", url)

    assert (result.exit_code, result.stdout, listed(site)) == (1, "", [])
    assert "The URL must start with https://" in result.stderr
