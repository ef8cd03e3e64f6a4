import pytest
from playwright.sync_api import expect

from tests.support.browser import serious_axe_findings
from tests.support.smtp import ACCEPT_THEN_DROP
from tests.support.staff import PASSWORD, failed, log_in, make_staff, staff_client

SLOW = 30_000
PAGES = [
    "review",
    "review/count?action=requeue",
    "sending",
    "suppressions",
    "templates",
    "templates/reset?part=text",
    "audit",
    "staff",
]


def test_a_session_that_ended_leads_to_the_login_page_and_back(site, smtp, open_page):
    job, staff = failed(site, smtp), make_staff(site, "support")
    page = log_in(open_page(), site, "support")
    page.goto(site.serve() + "/ops/review?kind=welcome")
    site.travel(hours=13)
    page.get_by_role("button", name="Requeue welcome").click()
    page.get_by_label("Email address").fill(staff.address)
    page.get_by_label("Password").fill(PASSWORD)
    assert serious_axe_findings(page) == []
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(site.url + "/ops/review?kind=welcome")
    assert site.job(job).status == "failed"


def test_times_show_in_the_readers_zone(site, open_page):
    staff_client(site).act("/ops/sending/pause", kind="*")
    page = log_in(open_page(timezone="Asia/Kolkata", htmx=False), site)
    page.goto(site.serve() + "/ops/audit")
    expect(page.locator("tbody time")).to_contain_text("GMT+5:30")


@pytest.mark.parametrize("htmx", [True, False])
def test_a_test_is_sent_and_its_address_suppressed_and_lifted(site, open_page, htmx):
    page = log_in(open_page(htmx=htmx), site, "support")
    page.goto(site.serve() + "/ops/templates/reset")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("password", timeout=SLOW)
    result = page.get_by_role("status")
    page.get_by_role("button", name="Send the test").click()
    expect(result).to_contain_text("Queued a test to support@", timeout=SLOW)

    page.get_by_role("link", name="Suppressions").click()
    page.get_by_label("Email address").fill("Ana@Example.com")
    page.get_by_role("button", name="Suppress", exact=True).click()
    page.get_by_role("button", name="Lift ana@example.com").click()
    expect(result).to_contain_text("Lifted the suppression", timeout=SLOW)
    assert page.errors == []


@pytest.mark.parametrize("look", [{}, {"phone": True, "dark": True}], ids=["desktop", "dark phone"])
def test_every_page_is_accessible_and_fits_its_screen(site, smtp, open_page, look):
    failed(site, smtp, to=f"{'a' * 60}@example.com", step="rcpt", reply="550 5.1.1 No such user")
    failed(site, smtp, reply=ACCEPT_THEN_DROP)
    staff_client(site).act("/ops/sending/pause", kind="marketing")
    site.send("marketing")
    page, url = log_in(open_page(**look), site), site.serve()
    for path in PAGES:
        assert page.goto(f"{url}/ops/{path}").ok
        assert serious_axe_findings(page) == [], path
        width = page.evaluate("document.documentElement.scrollWidth")
        assert width <= page.viewport_size["width"], path
    assert page.errors == []


def test_a_password_saved_from_an_older_page_leaves_the_role_and_removal_asks(site, open_page):
    member = make_staff(site, "admin", "sam@staff.example.com").address
    page = log_in(open_page(), site)
    page.goto(f"{site.serve()}/ops/staff")
    site.cli("staff", "change", member, "--role", "viewer")
    row = page.locator("details", has_text=member)

    row.locator("summary").click()
    row.get_by_label("New password").fill("a new password")
    row.get_by_role("button", name="Set the password").click()
    expect(page.get_by_role("status")).to_contain_text("has a new password", timeout=30_000)
    expect(row.locator("summary")).to_contain_text("Viewer")

    row.locator("summary").click()
    row.get_by_role("button", name="Remove").click()
    assert member in site.cli("staff", "list").stdout
    page.get_by_role("button", name="Yes, remove them").click()
    expect(page.get_by_role("status")).to_contain_text("Removed", timeout=30_000)
