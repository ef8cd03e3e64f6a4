import json
import re

import pytest
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import select

from app.monitoring import delivery, outcome_alerts
from app.monitoring.prometheus import exposition
from app.outbox.models import Job
from app.outbox.recipients import remember_recipients
from app.runtime.installation import runtime
from tests.dashboard.overview.test_page import jobs_listed, link
from tests.monitoring.past import DAY, HOUR, Past
from tests.support.staff import text_of


def sent(site, *groups, ago=HOUR):
    """Each group is a name, a kind, a domain, and the report on each mail."""
    past = Past(site)
    for name, kind, domain, reports in groups:
        for number, report in enumerate(reports):
            columns = {"recipient": domain and f"{name}{number}@{domain}", "delivery": report}
            past.job(f"{name}{number}", kind, ago - number / 100, waited=1, sent=2, **columns)
    past.write()
    with site.transaction() as conn:
        remember_recipients(conn, [*conn.scalars(select(Job.recipient).where(Job.recipient != ""))])


def mixed(site):
    sent(
        site,
        ("a", "welcome", "good.example", ["delivered"] * 4 + [None]),
        ("b", "payment_notice", "bad.example", ["bounced", "bounced", "complained"]),
        ("c", "payment_notice", "bad.example.org", ["bounced"]),
        ("erased", "welcome", "", ["withheld"]),
    )
    sent(site, ("old", "welcome", "bad.example", ["bounced"]), ago=2 * DAY)


def reported(site):
    return json.loads(site.cli("stats", "--json").output)["delivery"]


def alert_names(site):
    found = site.app.test_client().get("/healthz/queue").json["alerts"]
    return [alert["name"] for alert in found if alert["name"] != "no_worker"]


def test_stats_and_metrics_give_the_rates_in_all_by_kind_and_by_domain(site):
    mixed(site)

    report = reported(site)
    with site.transaction() as conn:
        families = text_string_to_metric_families(exposition(conn, runtime().settings).decode())
    samples = [each for family in families for each in family.samples]
    day = {
        (each.name, each.labels.get("kind") or each.labels.get("domain")): each.value
        for each in samples
        if each.labels.get("window") == "24h"
    }

    assert [*report["total"].values()] == [10, 5, 3, 1, 0.5, 0.3, 0.1]
    assert report["kinds"]["payment_notice"]["bounced_rate"] == 0.75
    assert [*report["domains"]] == ["bad.example", "bad.example.org", "good.example"]
    assert day["acuse_bounced_ratio", None] == 0.3
    assert day["acuse_kind_jobs_complained", "payment_notice"] == 1
    assert day["acuse_domain_delivered_ratio", "good.example"] == 0.8
    assert "all 10 50% (5) 30% (3) 10% (1)" in " ".join(site.cli("stats").output.split())


def test_each_rate_on_the_overview_opens_its_jobs(site, viewer):
    mixed(site)

    page = viewer.get("/ops/")

    for id, shown, jobs in [
        ("all-bounced", "30% (3)", "b0 b1 c0"),
        ("kind-welcome-delivered", "66.7% (4)", "a0 a1 a2 a3"),
        ("domain-bad.example-bounced", "66.7% (2)", "b0 b1"),
        ("domain-bad.example-complained", "33.3% (1)", "b2"),
    ]:
        url, text = link(page, f"delivery-{id}")
        assert (text, jobs_listed(viewer.get(url))) == (shown, jobs)


def test_with_no_report_there_is_no_rate(site, viewer):
    sent(site, ("a", "welcome", "good.example", [None] * 3))

    assert reported(site)["total"]["bounced_rate"] is None
    assert "We hear of those only by" in text_of(viewer.get("/ops/"))


@pytest.mark.parametrize("second", [None, "complained"])
def test_returned_mail_alone_gives_no_share_delivered(site, viewer, second):
    sent(site, ("a", "welcome", "good.example", ["bounced", second, None, None]))

    page, total = viewer.get("/ops/"), reported(site)["total"]

    assert (total["delivered_rate"], total["bounced_rate"]) == (None, 0.25)
    assert link(page, "delivery-all-bounced")[1] == "25% (1)"
    assert "the share delivered is unknown" in text_of(page)
    assert "%" not in re.search(r'id="delivery-all-delivered[^>]*>([^<]*)', page.text)[1]
    assert re.search(r"all +4 +[^%]+ 25% \(1\)", site.cli("stats").output)


def test_a_busy_window_says_that_it_counts_only_the_latest_mail(site, viewer, monkeypatch):
    monkeypatch.setattr(delivery, "MOST_MAILS", 2)
    sent(site, ("a", "welcome", "good.example", ["bounced", "bounced", "delivered"]))

    page = viewer.get("/ops/")
    url, text = link(page, "delivery-all-bounced")

    assert (text, jobs_listed(viewer.get(url))) == ("50% (1)", "a1")
    assert "of the latest mail, sent since" in text_of(page)


def test_the_list_of_jobs_says_what_was_reported(site):
    mixed(site)

    lines = site.cli("jobs", "list", "--delivery", "bounced").output.splitlines()

    assert ["sent (bounced)" in line for line in lines] == [True] * 4


@pytest.mark.parametrize(
    ("mails", "bounced", "complained", "raised"),
    [
        (30, 23, 0, ["bounce_rate"]),
        (19, 16, 3, []),
        (20, 4, 2, []),
        (125, 5, 3, ["bounce_rate", "complaint_rate"]),
        (126, 5, 0, []),
    ],
)
def test_the_alerts_come_early_and_not_on_a_handful(site, mails, bounced, complained, raised):
    reports = ["bounced"] * bounced + ["complained"] * complained
    reports += ["delivered"] * (mails - len(reports))
    sent(site, ("a", "welcome", "good.example", reports), ago=3 * DAY)

    assert alert_names(site) == raised


def test_a_good_week_does_not_hide_a_bad_day_and_many_mails_are_counted_once(site, monkeypatch):
    monkeypatch.setattr(outcome_alerts, "_MANY_MAILS", 200)
    sent(site, ("a", "welcome", "good.example", ["delivered"] * 200), ago=3 * DAY)
    sent(site, ("b", "welcome", "bad.example", ["bounced"] * 5 + ["delivered"] * 15))

    assert alert_names(site) == ["bounce_rate"]
    monkeypatch.delattr(outcome_alerts, "deliveries")
    assert alert_names(site) == ["bounce_rate"]
