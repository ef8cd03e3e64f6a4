import pytest
from playwright.sync_api import expect

from app.dashboard.review import bulk
from tests.support.staff import expired, log_in

SLOW = 30_000
EVERY_WAY = pytest.mark.parametrize(
    "options", [{}, {"htmx": False}, {"javascript": False}], ids=["htmx", "no htmx", "no script"]
)


def open_review(site, open_page, **options):
    page = log_in(open_page(**options), site, "support")
    page.goto(site.serve() + "/ops/review")
    return page


@EVERY_WAY
def test_one_click_requeues_and_a_selection_is_counted_first(site, open_page, options):
    jobs = expired(site, 4)
    page = open_review(site, open_page, **options)
    loads = []
    page.on("load", loads.append)
    page.get_by_label("Select welcome to user1@").check()
    page.get_by_role("button", name="Requeue welcome to user0@").click()
    expect(page.get_by_role("status")).to_contain_text("Requeued the welcome mail", timeout=SLOW)
    expect(page.locator("#review-count")).to_have_text("3")
    if not options:
        assert loads == []
        expect(page.get_by_role("status")).to_be_focused()
        expect(page.locator("tbody time").first).not_to_contain_text("UTC")

    if options.get("javascript", True):
        expect(page.get_by_label("Select welcome to user1@")).to_be_checked()
    page.get_by_label("Select welcome to user1@").check()
    page.get_by_label("Select welcome to user2@").check()
    page.locator("#selection").get_by_role("button", name="Dismiss").click()
    page.get_by_role("button", name="Dismiss 2 mails").click()
    expect(page.get_by_role("status")).to_contain_text("Dismissed 2 mails", timeout=SLOW)
    assert [site.job(job).status for job in jobs] == ["pending", "cancelled", "cancelled", "failed"]
    assert page.errors == []


def test_a_long_bulk_action_goes_on_by_itself(site, open_page, monkeypatch):
    monkeypatch.setattr(bulk, "STEP_SECONDS", 0)
    expired(site, 3)
    page = open_review(site, open_page, htmx=False)
    page.get_by_role("link", name="Requeue all 3").click()
    page.get_by_role("button", name="Requeue 3 mails").click()
    expect(page.get_by_role("status")).to_contain_text("Requeued 3 mails", timeout=SLOW)
    assert len(site.jobs(status="pending")) == 3


def test_stop_ends_a_bulk_dismiss_and_its_count_stays(site, open_page, monkeypatch):
    monkeypatch.setattr(bulk, "STEP_SECONDS", 0)
    expired(site, 4)
    page = open_review(site, open_page, javascript=False)
    page.get_by_role("link", name="Dismiss all 4").click()
    page.get_by_role("button", name="Dismiss 4 mails").click()
    page.get_by_role("button", name="Continue").click()

    page.get_by_role("button", name="Stop").click()

    for _ in range(2):
        expect(page.get_by_role("heading")).to_have_text("Dismissed 2 of 4 mails", timeout=SLOW)
        page.reload()
    assert len(site.jobs(status="failed")) == 2


@EVERY_WAY
def test_dismissing_one_mail_asks_first(site, open_page, options):
    (job,) = expired(site, 1)
    page = open_review(site, open_page, **options)
    question = page.get_by_role("alertdialog")

    page.get_by_role("button", name="Dismiss welcome").click()
    expect(question).to_contain_text("user0@example.com? This cannot be undone.")
    page.keyboard.press("Enter")
    expect(question).to_be_hidden()
    assert site.job(job).status == "failed"

    page.get_by_role("button", name="Dismiss welcome").click()
    page.get_by_role("button", name="Yes, dismiss it").click()
    expect(page.get_by_role("status")).to_contain_text("Dismissed the welcome", timeout=SLOW)
    assert (site.job(job).status, page.errors) == ("cancelled", [])


def test_a_gateway_error_leaves_the_page_standing_and_says_so(site, open_page):
    expired(site, 1)
    page = open_review(site, open_page)
    page.route("**/requeue", lambda route: route.fulfill(status=503, body="<h1>Down</h1>"))
    page.get_by_role("button", name="Requeue welcome").click()
    expect(page.get_by_role("alert")).to_contain_text("error (503)", timeout=SLOW)
    expect(page.get_by_role("button", name="Requeue welcome")).to_be_visible()


def test_the_second_click_of_a_double_click_presses_nothing(site, open_page):
    jobs = expired(site, 2)
    page = open_review(site, open_page)
    box = page.get_by_role("button", name="Requeue welcome to user0@").bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 5)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    page.get_by_role("button", name="Requeue welcome to user1@").click()
    expect(page.get_by_role("status")).to_contain_text("Requeued", timeout=SLOW)
    assert [site.job(job).status for job in jobs] == ["failed", "pending"]
