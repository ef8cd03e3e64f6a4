"""Which provider a mail leaves by: the primary, its fallback, or the one for bulk mail."""

import pytest

from app.dispatch.claims import Claims
from app.runtime.installation import runtime
from tests.dispatch.test_breaker import THROTTLED, UNVERIFIED, probe
from tests.dispatch.test_domains import claimed, send_to
from tests.support.smtp import DROP, ScriptedSmtp
from tests.workers.test_holds import block


@pytest.fixture
def fallback(site):
    with ScriptedSmtp() as server:
        site.configure(MAIL_FALLBACK_SERVER=server.host, MAIL_FALLBACK_PORT=server.port)
        yield server


@pytest.fixture
def bulk(site):
    with ScriptedSmtp() as server:
        site.configure(MAIL_BULK_SERVER=server.host, MAIL_BULK_PORT=server.port)
        yield server


def got(server):
    return [mail.job_id for mail in server.received]


def test_bulk_mail_leaves_by_its_own_provider_and_sender(site, smtp, bulk):
    site.configure(MAIL_BULK_DEFAULT_SENDER="news@news.example.com")
    news, welcome, reset = map(site.send, ("marketing", "welcome", "reset"))

    site.deliver()

    assert (got(smtp), got(bulk)) == ([reset.id, welcome.id], [news.id])
    assert (bulk.received[0].sender, site.job(news).provider) == ("news@news.example.com", "bulk")


def test_with_its_quota_used_up_bulk_mail_waits_and_a_reset_leaves(site, smtp, bulk, fallback):
    bulk.on("mail", THROTTLED)
    news = send_to(site, "example.com", 3, "marketing")
    site.deliver()
    reset = site.send("reset")
    probe(site)
    assert (got(smtp), got(fallback), got(bulk)) == ([reset.id], [], [])

    bulk.clear()
    probe(site)

    assert sorted(got(bulk)) == sorted(job.id for job in news)


def test_no_other_mail_takes_the_bulk_provider_in_an_outage(site, smtp, bulk):
    smtp.on("connect", DROP)
    reset, news = site.send("reset"), site.send("marketing")

    site.deliver()
    probe(site)

    assert (site.job(reset).status, got(bulk)) == ("pending", [news.id])


def test_the_bulk_providers_recovery_hurries_no_other_mail(site, smtp, bulk):
    site.configure(RETRY_INTERVALS="3600,3600")
    smtp.on("dot", UNVERIFIED)
    bulk.on("connect", DROP, times=1)
    welcome, news = site.send("welcome"), site.send("marketing")

    site.deliver()
    probe(site)

    assert (got(bulk), site.job(welcome).attempts) == ([news.id], 1)


def test_a_bulk_provider_that_is_slow_to_answer_leaves_connections_to_other_mail(site, bulk):
    claims = Claims(runtime(site.configure(WORKER_CONCURRENCY=4).app), "worker:test")
    send_to(site, "example.com", 5, "marketing")

    assert len(claimed(site, claims, 4)) == 3
    reset = site.send("reset")
    assert [one.job.id for one in claimed(site, claims, 1)] == [reset.id]


def test_a_thread_that_waits_for_the_bulk_pace_takes_a_reset(site, smtp, bulk):
    site.configure(MAIL_BULK_RATE_LIMIT="1/hour")
    send_to(site, "example.com", 2, "marketing")
    site.start_worker(WORKER_CONCURRENCY="1")
    bulk.wait_for_mail()

    site.wait_for_job(site.send("reset"), status="sent")

    assert len(bulk.received) == 1


def test_mail_whose_from_the_fallback_refuses_waits_for_the_primary(site, smtp, fallback):
    site.configure(MAIL_SENDER_DOMAINS="shop.example.com")
    fallback.on("mail", UNVERIFIED)
    own = {"from_": "orders@shop.example.com", "subject": "Your order", "text": "Thanks"}
    jobs = [site.send(None, f"user{number}@example.com", **own) for number in range(8)]
    with site.transaction() as conn:
        block("primary")(conn, jobs[0])

    site.deliver()
    fallback.clear()
    site.travel(minutes=5)
    reset = site.send("reset")
    site.deliver()

    assert got(fallback) == [reset.id]
    waiting = {(row.status, row.attempts, row.retries_used) for row in map(site.job, jobs)}
    assert waiting == {("pending", 1, 0)}
    site.travel(hours=1)
    site.deliver()
    assert sorted(got(smtp)) == sorted(job.id for job in jobs)
