import re
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import pytest

from app.base.vocabulary import Scope, SuppressionReason
from app.dashboard import wording
from app.dashboard.review import bulk, routes
from app.outbox.schedule import wipe_old_secrets
from tests.support.smtp import ACCEPT_THEN_DROP
from tests.support.staff import audit_trail, expired, failed, form_on, staff_client, text_of

one_database = pytest.mark.backend("sqlite")


@pytest.fixture(autouse=True)
def unhurried(monkeypatch):
    """On a busy machine, a few jobs can outlast a step."""
    monkeypatch.setattr(bulk, "STEP_SECONDS", 600)


def count(client, action="requeue", **query):
    return client.get("/ops/review/count", query_string={"action": action} | query)


def confirm(client, page, **fields):
    return client.act("/ops/review/bulk", **form_on(page, "/ops/review/bulk"), **fields)


def listed(page):
    return re.findall(r'<tr id="(job_\w+)"', page.text)


def statuses(site, jobs):
    return [str(site.job(job).status) for job in jobs]


def test_every_state_has_plain_words():
    assert (set(wording.SUPPRESSIONS), set(wording.SCOPES)) == ({*SuppressionReason}, {*Scope})


def test_failed_jobs_are_grouped_by_cause_the_most_common_first(site, smtp, viewer):
    assert "Nothing to review" in viewer.get("/ops/review").text
    late = expired(site, 2)
    large = failed(site, smtp, "payment_notice")
    site.send(to="waiting@example.com")
    page = viewer.get("/ops/review")
    assert re.findall(r'<h2 id="cause-(\w+)"', page.text) == ["expired", "rejected"]
    assert set(listed(page)) == {late[0].id, late[1].id, large.id}
    assert "Review 3" in text_of(page)
    assert listed(viewer.get("/ops/review?kind=payment_notice")) == [large.id]


def test_paging_through_a_cause_shows_each_job_once(site, viewer, monkeypatch):
    monkeypatch.setattr(routes, "PAGE", 2)
    jobs, seen, url = expired(site, 5), [], "/ops/review?reason=expired"
    while url:
        page = viewer.get(url)
        seen += listed(page)
        url = (found := re.search(r'href="([^"]+)" rel="next"', page.text)) and unescape(found[1])
    assert sorted(seen) == sorted(job.id for job in jobs)


@one_database
def test_a_reply_stays_text(site, smtp, support):
    failed(site, smtp, reply="552 5.3.4 <b>Too large</b>")
    assert "&lt;b&gt;Too large" in support.get("/ops/review").text


def test_a_bulk_requeue_touches_only_the_jobs_that_were_counted(site, smtp, support):
    counted = expired(site, 3)
    other_cause = failed(site, smtp)
    page = count(support, reason="expired")
    assert "Requeue 3 mails?" in page.text
    assert statuses(site, counted) == ["failed"] * 3

    (newcomer,) = expired(site, 1, name="late")
    assert "Requeued 3 mails" in confirm(support, page).text
    assert statuses(site, [*counted, other_cause, newcomer]) == ["pending"] * 3 + ["failed"] * 2
    assert {target for _, _, target in audit_trail(site)} == {job.id for job in counted}


@one_database
@pytest.mark.parametrize("action", ["requeue", "dismiss"])
def test_a_job_that_a_colleague_requeued_since_the_count_is_left_alone(site, smtp, support, action):
    again, waiting = failed(site, smtp), failed(site, smtp, to="bo@example.com")
    page = count(support, action)
    smtp.on("dot", "552 5.3.4 Still too large")
    support.act(f"/ops/jobs/{again.id}/requeue")
    site.deliver()
    support.act(f"/ops/jobs/{waiting.id}/requeue")
    assert "2 mails already dealt with" in text_of(confirm(support, page))
    assert statuses(site, [again, waiting]) == ["failed", "pending"]


@one_database
def test_a_selection_is_dismissed_and_the_rest_stays(site, support):
    jobs = expired(site, 3)
    page = count(support, "dismiss", selected=1, id=[jobs[0].id, jobs[2].id])
    assert "Dismiss 2 mails?" in page.text
    confirm(support, page)
    assert statuses(site, jobs) == ["cancelled", "failed", "cancelled"]


@one_database
def test_an_empty_selection_never_means_everything(site, support):
    expired(site, 2)
    assert "Tick the mails first" in support.get(count(support, selected=1).location).text


@one_database
def test_nothing_is_done_in_bulk_without_a_count(site, support):
    jobs = expired(site, 1)
    assert support.act("/ops/review/bulk", action="dismiss").status_code == 400
    assert statuses(site, jobs) == ["failed"]


@one_database
def test_the_result_says_what_was_refused_and_what_may_arrive_twice(site, smtp):
    dead = expired(site, 2, "reset")
    site.travel(days=8)
    support = staff_client(site, "support")
    with site.transaction() as conn:
        wipe_old_secrets(conn)
    failed(site, smtp, to="gone@example.com", step="rcpt", reply="550 5.1.1 No such user")
    failed(site, smtp, reply=ACCEPT_THEN_DROP)
    page = count(support)
    assert "1 mail. An earlier attempt was probably delivered" in text_of(page)
    result = text_of(confirm(support, page))
    assert "Requeued 1 of 4 mails" in result
    assert "2 mails refused. Its link is no longer kept" in result
    assert "1 mail refused. This address is suppressed" in result
    assert "1 mail may arrive twice" in result
    assert dead[0].id in result


def test_a_long_run_goes_on_in_steps_and_passes_each_refusal_once(site, support, monkeypatch):
    monkeypatch.setattr(bulk, "STEP_SECONDS", 0)
    jobs = expired(site, 4)
    support.act("/ops/suppressions/add", address=jobs[1].to)
    page = count(support)
    for left in (3, 2, 1):
        page = confirm(support, page)
        assert f"{left} to go" in page.text
    assert "Requeued 3 of 4 mails 1 mail refused" in text_of(confirm(support, page))


def test_stop_holds_even_against_a_step_that_was_already_on_its_way(site, support, monkeypatch):
    monkeypatch.setattr(bulk, "STEP_SECONDS", 0)
    jobs = expired(site, 4)
    progress = confirm(support, count(support, "dismiss"))

    stopped = confirm(support, progress, stop=1)
    late_step = confirm(support, progress)

    assert "Dismissed 1 of 4 mails It was stopped, and 3 mails were left" in text_of(stopped)
    assert text_of(late_step) == text_of(stopped)
    assert sorted(statuses(site, jobs)) == ["cancelled", "failed", "failed", "failed"]


def test_a_result_keeps_its_count_when_it_is_reloaded_or_posted_again(site, support):
    jobs = expired(site, 3)
    support.act("/ops/suppressions/add", address=jobs[1].to)
    page = count(support)

    result = confirm(support, page)

    assert "Requeued 2 of 3 mails 1 mail refused" in text_of(result)
    assert text_of(support.get(result.request.url)) == text_of(result)
    assert text_of(confirm(support, page)) == text_of(result)
    assert support.get("/ops/review/bulk?run=none").status_code == 404


@one_database
def test_an_emptied_last_page_leads_back(site, support, monkeypatch):
    monkeypatch.setattr(routes, "PAGE", 2)
    expired(site, 3)
    first = support.get("/ops/review?reason=expired")
    last = support.get(unescape(re.search(r'href="([^"]+)" rel="next"', first.text)[1]))
    action = f"/ops/jobs/{listed(last)[0]}/requeue"

    after = support.act(action, **form_on(last, action))

    assert listed(after) == listed(first)
    assert "Requeued the welcome mail" in after.text


def test_two_people_confirming_at_once_requeue_each_job_once(site):
    jobs = expired(site, 10)
    clients = [staff_client(site, "support") for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        pages = list(pool.map(confirm, clients, [count(client) for client in clients]))
    assert all("Requeued " in page.text for page in pages)
    assert sorted(target for _, _, target in audit_trail(site)) == sorted(job.id for job in jobs)
