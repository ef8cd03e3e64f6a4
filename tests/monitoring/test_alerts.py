import json
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from app.dispatch import domains, heartbeats, pauses
from app.dispatch.wakeups import wakeups_of
from app.monitoring import announcements
from app.monitoring.announcements import DatabaseOutage, announce, slack_compatible
from app.runtime.installation import runtime
from tests.support.ports import free_port
from tests.support.smtp import DROP


def beat(site, reaches_redis=True):
    with site.transaction() as conn:
        heartbeats.beat(conn, "w", threads=2, in_hand=0, reaches_redis=reaches_redis)


def health(site):
    response = site.app.test_client().get("/healthz/queue")
    return response.status_code, [alert["name"] for alert in response.json["alerts"]]


@pytest.fixture
def webhook(site):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.headers["User-Agent"].startswith("Python-urllib"):
                # As Discord does.
                self.send_error(403)
                return
            if server.status == 200:
                server.texts.append(body["text"])
            self.send_response(server.status)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.texts, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site.configure(ALERT_WEBHOOK_URL=f"http://127.0.0.1:{server.server_port}/hook")
        yield server
        server.shutdown()


def check_from_three_processes(site):
    settings = runtime(site.app).settings
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: announce(site.engine, settings), range(3)))


def test_the_queue_is_unhealthy_without_a_live_worker(site):
    assert health(site) == (503, ["no_worker"])
    beat(site)
    assert health(site) == (200, [])
    site.travel(seconds=16)
    assert health(site) == (503, ["no_worker"])


def test_redis_being_down_is_a_warning_since_mail_still_moves(site):
    beat(site, reaches_redis=False)

    assert health(site) == (200, ["redis_down"])


def test_due_mail_that_waits_too_long_raises_an_alert_unless_it_is_paused(site):
    site.send("marketing")
    site.send("reset")
    site.travel(minutes=3)
    beat(site)
    assert health(site) == (503, ["mail_too_old"])

    with site.transaction() as conn:
        pauses.pause(conn, "reset", actor="cli")
    assert health(site) == (200, [])


def test_an_open_breaker_is_reported_without_the_servers_words(site, smtp):
    smtp.on("connect", "554 5.7.1 No service for ana@example.com")
    site.send()
    site.deliver()
    beat(site)

    assert health(site) == (503, ["breaker_open:primary"])
    assert "ana@" not in site.app.test_client().get("/healthz/queue").text


def test_an_open_breaker_is_only_a_warning_while_the_fallback_works(site, smtp):
    site.configure(
        MAIL_PORT=free_port(), MAIL_FALLBACK_SERVER="127.0.0.1", MAIL_FALLBACK_PORT=smtp.port
    )
    site.send()
    site.deliver()
    beat(site)

    assert health(site) == (200, ["breaker_open:primary"])


def test_ten_failures_in_an_hour_say_that_the_review_queue_is_growing(site, smtp):
    smtp.on("dot", DROP)
    for count, alerts in [(9, []), (1, ["review_growing"])]:
        for number in range(count):
            site.send(to=f"user{count}.{number}@example.com")
        site.deliver()
        beat(site)
        assert health(site) == (200, alerts)


def test_the_webhook_hears_once_when_raised_and_once_when_cleared(site, webhook):
    for _ in range(3):
        check_from_three_processes(site)
        site.travel(seconds=30)
    (raised,) = webhook.texts
    assert all(part in raised for part in ("No worker", "What was tried:", "acuse worker"))

    beat(site)
    check_from_three_processes(site)
    check_from_three_processes(site)

    assert webhook.texts[1:] == ["Cleared (Acuse mail): No worker is running."]


def test_a_brief_fault_wakes_nobody(site, webhook):
    check_from_three_processes(site)
    site.travel(seconds=30)
    beat(site)
    check_from_three_processes(site)

    assert webhook.texts == []


def test_an_alert_is_posted_again_after_the_webhook_failed(site, webhook):
    for webhook.status in (500, 500, 200, 200):
        check_from_three_processes(site)
        site.travel(seconds=30)

    assert len(webhook.texts) == 1


@pytest.mark.backend("sqlite")
def test_both_health_checks_fail_when_the_database_is_away(site):
    assert site.app.test_client().get("/healthz").status_code == 200
    site.configure(DATABASE_URL=f"postgres://nobody:hunter2@127.0.0.1:{free_port()}/gone")

    for path in ("/healthz", "/healthz/queue"):
        response = site.app.test_client().get(path)
        assert (response.status_code, "database" in response.json["cause"]) == (503, True)


@pytest.mark.parametrize(
    ("url", "added"),
    [
        ("https://discord.com/api/webhooks/12/a-B_3{}", "/slack"),
        ("https://discordapp.com/api/v10/webhooks/12/ab{}?thread_id=4", "/slack"),
        ("https://discord.com/api/webhooks/12/ab/slack{}", ""),
        ("https://discord.com/api/v10/webhooks/12/34/slack{}", ""),
        ("https://hooks.slack.com/api/webhooks/12/ab{}", ""),
    ],
)
def test_a_discord_address_works_as_it_is_copied(url, added):
    assert slack_compatible(url.format("")) == url.format(added)


@pytest.mark.backend("sqlite")
def test_with_redis_away_too_a_database_outage_is_still_told_once(site, webhook, monkeypatch):
    monkeypatch.setattr(announcements, "MUST_LAST", timedelta(0))
    own = runtime(site.configure(REDIS_URL=f"redis://127.0.0.1:{free_port()}").app)
    outage = DatabaseOutage(wakeups_of(site.app).redis, own.settings)

    for webhook.status in (500, 200, 200):
        outage.asked()
        outage.announce()
    for webhook.status in (500, 200, 200):
        outage.answered()
        outage.announce()

    assert [text.partition(" ")[0] for text in webhook.texts] == ["Alert", "Cleared"]


def test_a_process_that_is_slow_to_see_an_outage_end_does_not_tell_of_it_again(
    site, webhook, monkeypatch
):
    monkeypatch.setattr(announcements, "MUST_LAST", timedelta(0))
    redis, settings = wakeups_of(site.app).redis, runtime(site.app).settings
    first, second = DatabaseOutage(redis, settings), DatabaseOutage(redis, settings)
    for process in (first, second):
        process.asked()
        process.announce()

    first.answered()
    first.announce()
    second.announce()

    assert [text.partition(" ")[0] for text in webhook.texts] == ["Alert", "Cleared"]


def test_the_public_check_names_no_domain_and_no_kind(site, smtp, tmp_path):
    (tmp_path / "mails/secret_launch").mkdir(parents=True)
    (tmp_path / "mails/secret_launch/kind.toml").write_text("priority = ")
    site.configure(EMAIL_TEMPLATES_DIR=tmp_path / "mails")
    with site.transaction() as conn:
        domains.note_slow(conn, ["big-customer.example", "other-customer.example"])
    beat(site)

    public = site.app.test_client().get("/healthz/queue").text

    assert health(site) == (200, ["domain_trouble", "broken_kind"])
    for private in ("big-customer.example", "other-customer.example", "secret_launch"):
        assert (private in public, private in site.cli("stats", "--json").output) == (False, True)
