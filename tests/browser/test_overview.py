import pytest
from playwright.sync_api import expect

from app.dispatch import actions, pauses
from tests.monitoring.past import MINUTE, Past, worked_history
from tests.support.browser import serious_axe_findings
from tests.support.staff import log_in

PATIENCE = 30_000
# Fires the timer's own event, and ends when htmx has swapped the answer in or dropped it.
REFRESH = """async () => {
  const overview = document.getElementById("overview");
  // The first may be the end of a request that the timer had already started.
  for (let round = 0; round < 2; round++) {
    const end = new Promise((done) =>
      overview.addEventListener("htmx:finally:request", done, { once: true }));
    htmx.trigger(overview, "every", {}, false);
    await end;
    await new Promise((done) => setTimeout(done));
  }
}"""


@pytest.fixture
def overview(site, open_page):
    worked_history(site)
    site.serve()

    def overview(**options):
        page = log_in(open_page(**options), site, "support")
        page.goto(f"{site.url}/ops/")
        return page

    return overview


def requested(page):
    return page.locator("#figure-created strong")


def exhaust(site, name):
    past = Past(site)
    past.job(name, "payment_notice", MINUTE, waited=1, failed=2, attempts=4)
    past.write()


def test_the_page_refreshes_by_itself_and_keeps_focus_scroll_and_what_is_open(site, overview):
    page = overview()
    page.set_viewport_size({"width": 720, "height": 500})
    page.click("#alert-no_worker summary")
    page.click("#step-table-toggle")
    page.click("#about-backlog-toggle")
    page.focus("#figure-backlog_bulk")
    page.evaluate("document.getElementById('step-table-scroll').scrollLeft = 30")
    place = """() => [document.activeElement.id, document.activeElement.isSameOne,
        Math.round(document.activeElement.getBoundingClientRect().top),
        document.getElementById('step-table-scroll').scrollLeft,
        [...document.querySelectorAll('details[open]')].map((each) => each.id)]"""
    page.evaluate("document.activeElement.isSameOne = true")
    before = page.evaluate(place)

    exhaust(site, "new")
    with site.transaction() as conn:
        pauses.pause(conn, "reset", actor="cli")

    expect(page.locator("#banners")).to_contain_text("The reset mail is paused", timeout=PATIENCE)
    expect(requested(page)).to_have_text("9")
    expect(page.locator("#review-count")).to_have_text("5")
    assert before[:2] == ["figure-backlog_bulk", True]
    assert before[3:] == [30, ["alert-no_worker", "step-table", "about-backlog"]]
    assert page.evaluate(place) == before
    assert page.evaluate("scrollY") > 0
    assert page.errors == []


def test_a_refresh_waits_for_a_selection_or_a_pause_and_leaves_typing_alone(site, overview):
    page = overview()
    page.evaluate("getSelection().selectAllChildren(document.getElementById('figure-created'))")
    site.send(to="one@example.com")
    page.evaluate(REFRESH)
    assert page.evaluate("getSelection().toString()") == "8 requested"
    expect(page.locator("#live-state")).to_have_text("Held")

    page.click("#search")
    page.keyboard.type("ana@exa")
    page.evaluate(REFRESH)
    page.keyboard.type("mple")
    expect(requested(page)).to_have_text("9")
    expect(page.locator("#search")).to_have_value("ana@example")

    page.get_by_role("button", name="Pause updates").click()
    site.send(to="two@example.com")
    page.evaluate(REFRESH)
    expect(requested(page)).to_have_text("9")
    page.get_by_role("button", name="Resume updates").click()
    page.evaluate(REFRESH)
    expect(requested(page)).to_have_text("10")
    assert page.errors == []


def test_no_row_moves_under_the_pointer_or_the_keyboard(site, overview):
    page = overview()
    rows, button = page.locator("#exhausted tbody th"), page.locator("#exhausted-job_dee button")
    shown = ["dee@example.com", "kim@example.com", "max@example.com"]

    button.hover()
    exhaust(site, "new")
    page.evaluate(REFRESH)
    expect(requested(page)).to_have_text("9")
    expect(rows).to_have_text(shown)

    button.focus()
    page.mouse.move(0, 0)
    with site.transaction():
        actions.requeue("job_dee", actor="a colleague")
    page.evaluate(REFRESH)
    expect(button).to_be_focused()

    button.blur()
    page.evaluate(REFRESH)
    expect(rows).to_have_text(["new@example.com", *shown[1:]])


def test_a_failed_refresh_keeps_the_figures_and_says_they_are_out_of_date(overview):
    page = overview()
    page.route("**/overview/live*", lambda route: route.fulfill(status=502, body="Bad gateway"))
    page.evaluate(REFRESH)
    expect(page.locator("#live-state")).to_have_text("Out of date")
    expect(requested(page)).to_have_text("8")

    page.unroute("**/overview/live*")
    page.evaluate(REFRESH)
    expect(page.locator("#live-state")).to_have_text("Live")


@pytest.mark.parametrize("options", [{}, {"htmx": False}, {"javascript": False}], ids=str)
def test_windows_definitions_and_requeue_work_with_and_without_htmx(site, overview, options):
    page = overview(**options)
    page.get_by_role("link", name="7 days").click()
    page.click("#about-retry_rate-toggle")
    expect(page.locator("#about-retry_rate .about-text")).to_be_visible()

    page.get_by_role("button", name="Requeue the mail to dee@example.com").click()

    expect(page.locator("#flashes")).to_contain_text("Requeued", timeout=PATIENCE)
    expect(page.locator("#figure-exhausted .tile-value")).to_have_text("1")
    expect(page.locator("#reload" if options else "#live-pause")).to_be_visible()
    assert site.job("job_dee").status == "pending"
    assert page.errors == []


@pytest.mark.parametrize("options", [{}, {"phone": True, "dark": True}], ids=str)
def test_the_page_is_accessible_and_fits_its_screen(overview, options):
    page = overview(**options)
    page.get_by_role("button", name="Pause updates").click()
    page.click("#about-time_to_sent-toggle")

    assert serious_axe_findings(page) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.errors == []
