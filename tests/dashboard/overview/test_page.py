import json
import re
from html import unescape
from math import isnan

import pytest
from prometheus_client.parser import text_string_to_metric_families

from app.api.keys import create_key
from app.base.vocabulary import SuppressionReason
from app.monitoring import units
from app.outbox.suppressions import suppress
from app.retention.erasure import erase
from tests.monitoring.past import HOUR, Past, histories, roll_up_everything, worked_history
from tests.support.staff import text_of

sqlite_only = pytest.mark.backend("sqlite")
METRICS = {
    "created": "jobs_created",
    "sent": "jobs_sent",
    "duplicates_avoided": "duplicates_avoided",
    "without_context": "jobs_without_context",
    "exhausted": "jobs_exhausted",
}


def link(response, id):
    url, inside = re.search(
        rf'<a id="{id}"[^>]* href="(.*?)".*?>(.*?)</a>', response.text, re.S
    ).groups()
    return unescape(url), " ".join(unescape(re.sub(r"<[^>]+>", "", inside)).split())


def jobs_listed(response):
    return " ".join(sorted({*re.findall(r'href="/ops/jobs/job_(\w+)"', response.text)}))


def scrape(site):
    with site.transaction() as conn:
        key = create_key(conn, "prometheus", "metrics")
    text = site.app.test_client().get("/metrics", headers={"Authorization": f"Bearer {key}"}).text
    samples = {
        (sample.name, frozenset(sample.labels.items())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    return lambda name, /, **labels: samples[f"acuse_{name}", frozenset(labels.items())]


def test_the_page_the_command_and_the_metrics_agree(site, viewer):
    worked_history(site)
    roll_up_everything(site)
    metric = scrape(site)

    for window in ("1h", "24h", "7d", "30d"):
        report = json.loads(site.cli("stats", "--json", "--window", window).output)
        page = viewer.get(f"/ops/?window={window}")
        for figure, name in METRICS.items():
            assert metric(name, window=window) == report[figure]
            assert re.search(r"\d+", link(page, f"figure-{figure}")[1])[0] == str(report[figure])
            for kind, figures in report["kinds"].items():
                assert metric(f"kind_{name}", window=window, kind=kind) == figures[figure]
        for figure in ("queue_time", "time_to_sent"):
            for percent in ("50", "95"):
                seconds = report[figure][f"p{percent}"]
                assert metric(f"{figure}_seconds", window=window, percentile=percent) == seconds
                assert f"{units.duration(seconds)} p{percent}" in link(page, f"figure-{figure}")[1]
        assert metric("retry_ratio", window=window) == report["retry_rate"]
        assert units.percent(report["retry_rate"]) in link(page, "figure-retry_rate")[1]
    for priority, backlog in report["backlog_by_priority"].items():
        assert metric("backlog_jobs", priority=priority) == backlog["due"]
    assert link(page, "figure-backlog_bulk")[1] == "1"
    assert metric("backlog_oldest_seconds", priority="bulk") == pytest.approx(72 * HOUR, abs=300)
    assert isnan(metric("kind_retry_ratio", window="1h", kind="reset"))
    assert (metric("workers"), metric("alert", name="no_worker")) == (0, 1)
    assert metric("provider_state", role="primary", state="working") == 1


def test_each_figure_leads_to_exactly_the_jobs_behind_it(site, viewer):
    worked_history(site)
    expected = {
        "figure-created": "ana ben cai dee eli fay hal ida",
        "figure-sent": "ana ben cai gus hal",
        "figure-queue_time": "ana ben cai dee gus hal ida",
        "figure-time_to_sent": "ana ben cai gus hal",
        "figure-retry_rate": "ben dee hal",
        "figure-duplicates_avoided": "ana lea",
        "figure-without_context": "cai fay",
        "figure-exhausted": "dee",
        "figure-backlog_critical": "eli",
        "figure-backlog_bulk": "jon",
        "figure-not_due_yet": "fay",
        "figure-processing": "",
        "all-exhausted": "dee kim max",
        "kind-welcome-retry_rate": "dee hal",
        "kind-marketing-backlog": "jon",
        r"step-\d+-exhausted": "dee",
    }

    page = viewer.get("/ops/")

    assert {id: jobs_listed(viewer.get(link(page, id)[0])) for id in expected} == expected


@sqlite_only
def test_one_kind_narrows_the_figures_the_links_and_the_exhausted_list(site, viewer):
    worked_history(site)

    page = viewer.get("/ops/?kind=welcome&window=7d")
    url, text = link(page, "figure-retry_rate")

    assert text == "Retry rate: 50% 2 of 4"
    assert jobs_listed(viewer.get(url)) == "dee hal"
    assert jobs_listed(page) == "dee max"
    assert link(page, "window-1h")[0] == "/ops/?window=1h&kind=welcome"


def test_one_click_requeues_an_exhausted_mail_and_comes_back(site, support, smtp):
    worked_history(site)
    assert 'action="/ops/jobs/job_dee/requeue"' in support.get("/ops/?window=1h").text

    page = support.act("/ops/jobs/job_dee/requeue", next="/ops/?window=1h")
    site.deliver()

    assert (page.request.full_path, jobs_listed(page)) == ("/ops/?window=1h", "kim max")
    assert site.job("job_dee").status == "sent"


@sqlite_only
def test_a_viewer_sees_the_exhausted_mail_without_a_button(site, viewer):
    worked_history(site)

    page = viewer.get("/ops/")

    assert jobs_listed(page) == "dee kim max"
    assert "/requeue" not in page.text


@sqlite_only
def test_the_list_says_beforehand_when_a_requeue_is_refused_or_risky(site, support):
    past = Past(site)
    past.job("stopped", "welcome", HOUR, waited=1, failed=2, address_hash="stopped")
    past.job("risky", "welcome", HOUR, waited=1, failed=2, maybe_sent=True)
    past.write()
    with site.transaction() as conn:
        suppress(conn, "stopped@example.com", SuppressionReason.MANUAL, actor="t", hashed="stopped")

    page = support.get("/ops/")

    assert "It cannot be requeued. This address is suppressed." in text_of(page)
    assert "may get the mail twice" in text_of(page)
    assert {*re.findall(r"job_(\w+)/requeue", page.text)} == {"risky"}


@sqlite_only
def test_a_reply_and_a_kind_stay_text(site, viewer):
    past = Past(site)
    past.job("ana", "welcome", HOUR, waited=1, failed=2, last_error='451 "><b>later</b>')
    past.write()

    for page in (viewer.get("/ops/"), viewer.get('/ops/?kind="><b>later</b>')):
        assert "<b>later" not in page.text
        assert "&lt;b&gt;later" in page.text


@sqlite_only
def test_a_new_site_and_a_quiet_window_each_say_so(site, viewer):
    assert "No mail yet" in text_of(viewer.get("/ops/"))

    past = Past(site)
    past.job("ana", "welcome", 48 * HOUR)
    past.write()

    assert "No mail in the last hour" in text_of(viewer.get("/ops/?window=1h"))
    assert link(viewer.get("/ops/"), "kind-welcome-backlog")[1] == "1"


@sqlite_only
def test_erasing_a_person_changes_no_figure_of_the_past(site):
    now = worked_history(site).now
    before = histories(site, now)

    with site.transaction() as conn:
        assert erase(conn, "ana@example.com", actor="cli").jobs == 1

    assert histories(site, now) == before


@sqlite_only
def test_a_bad_window_or_kind_is_refused_by_name(viewer):
    window, kind = viewer.get("/ops/?window=year"), viewer.get("/ops/?kind=a%00b")

    assert (window.status_code, kind.status_code) == (400, 400)
    assert "1h, 24h, 7d, 30d" in text_of(window)
    assert "not the name of a kind" in text_of(kind)
