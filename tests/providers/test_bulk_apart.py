"""A provider for bulk mail: its own sender, pace, breaker and webhook."""

import pytest

from app import send_email
from app.monitoring.alerts import current_alerts
from app.runtime.installation import runtime
from tests.providers.webhooks import connect
from tests.support.smtp import ScriptedSmtp

NEWS = "news@news.example.com"


@pytest.fixture
def bulk(site):
    with ScriptedSmtp() as server:
        own = {"SERVER": "127.0.0.1", "PORT": server.port, "DEFAULT_SENDER": NEWS}
        site.configure(**{f"MAIL_BULK_{name}": value for name, value in own.items()})
        yield server


def breaker_alerts(site):
    with site.transaction() as conn:
        alerts = current_alerts(conn, runtime().settings)
    return {each.name: each.stops_mail for each in alerts if each.name.startswith("breaker")}


def test_bulk_mail_leaves_from_its_own_sender(site, smtp, bulk):
    site.send("marketing"), site.send("reset")
    with site.transaction():
        send_email("marketing", to="bo@example.com", subject="News", text="Hi")

    site.deliver()

    assert [(mail.sender, mail.message["From"]) for mail in bulk.received] == [(NEWS, NEWS)] * 2
    assert [mail.sender == NEWS for mail in smtp.received] == [False]


def test_with_its_quota_used_up_a_reset_leaves_at_its_first_attempt(site, smtp, bulk):
    bulk.on("mail", "550 5.4.5 Daily sending quota exceeded")
    for number in range(20):
        site.send("marketing", to=f"reader{number}@example.com")
    site.deliver()

    reset = site.send("reset")
    site.deliver()

    assert ([mail.job_id for mail in smtp.received], site.job(reset).attempts) == ([reset.id], 1)
    assert breaker_alerts(site) == {"breaker_open:bulk": False}


def test_the_bulk_provider_is_no_way_out_for_other_mail(site, smtp, bulk):
    smtp.on("connect", "554 No service")
    site.send("reset")
    news = site.send("marketing")

    site.deliver()
    site.deliver()

    assert [mail.job_id for mail in bulk.received] == [news.id]
    assert breaker_alerts(site) == {"breaker_open:primary": True}


def test_its_pace_holds_back_bulk_mail_alone(site, smtp, bulk):
    site.configure(MAIL_BULK_RATE_LIMIT="1/hour")
    for number in range(3):
        site.send("marketing", to=f"reader{number}@example.com")
        site.send("reset", to=f"reader{number}@example.com")

    site.deliver()
    assert (len(bulk.received), len(smtp.received)) == (1, 3)

    site.travel(minutes=61)
    site.deliver()
    assert (len(bulk.received), len(smtp.received)) == (2, 3)


def test_its_webhook_has_a_secret_of_its_own(site, bulk):
    webhook = connect(site, "postmark", "MAIL_BULK_")
    job = site.send("marketing")
    site.deliver()

    webhook.tell("delivered", job_id=job.id)

    assert (site.job(job).delivery, site.events(job)[-1].provider) == ("delivered", "bulk")
