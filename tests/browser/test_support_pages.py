import pytest
from playwright.sync_api import expect

from tests.accounts.visitor import Visitor
from tests.providers.webhooks import connect
from tests.support.browser import serious_axe_findings
from tests.support.staff import failed, log_in

PATIENCE = 30_000
TICKET = "From: Ana\nana@gmail.com\nNothing came.\n" + "> Año tras año.\n" * 1000
# A link inside a sentence is as tall as its line.
SMALL_TARGETS = """() => [...document.querySelectorAll('a, button, summary, select, input')]
    .filter(one => one.checkVisibility() && !one.matches('.skip, p a:not(.button, .alone)'))
    .filter(one => (one.closest('label') ?? one).getBoundingClientRect().height < 44)
    .map(one => one.outerHTML)"""


@pytest.fixture
def visit(site, open_page):
    url = site.serve()

    def visit(path, **options):
        page = log_in(open_page(**options), site, "support")
        page.goto(url + path)
        return page

    return visit


@pytest.mark.parametrize(
    "options", [{}, {"htmx": False}, {"javascript": False}], ids=["htmx", "no htmx", "no script"]
)
def test_support_finds_a_mistyped_address_and_requeues_its_mail(site, smtp, visit, options):
    smtp.on("dot", "552 5.3.4 Message too big", times=1)
    job = site.send(to="ana@gmial.com")
    site.deliver()
    page = visit("/ops/jobs", **options)

    page.get_by_label("Search all mail").fill(TICKET)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="ana@gmial.com").click()
    page.get_by_role("link", name="What to do").click()
    expect(page.locator("#story")).to_contain_text("larger than", timeout=PATIENCE)
    reply = page.locator(".timeline").get_by_text("552 5.3.4")
    expect(reply).to_be_hidden()
    page.get_by_text("Raw reply").click()
    expect(reply).to_be_visible()
    page.get_by_role("button", name="Requeue anyway").click()

    expect(page.locator("#flashes")).to_contain_text("Requeued", timeout=PATIENCE)
    assert site.job(job).status == "pending"
    assert page.errors == []


def test_an_open_job_updates_live_and_keeps_what_the_reader_opened(site, smtp, visit):
    smtp.on("rcpt", "451 4.3.0 Try again later", times=1)
    job = site.send()
    site.deliver()
    page = visit(f"/ops/jobs/{job.id}", timezone="Asia/Kolkata")
    page.get_by_text("Raw reply").click()

    site.travel(minutes=2)
    site.deliver()

    expect(page.locator("#story")).to_contain_text("accepted this mail", timeout=PATIENCE)
    expect(page.locator(".timeline").get_by_text("451 4.3.0")).to_be_visible()
    expect(page.locator(".timeline time").last).to_contain_text("GMT+5:30")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("Acuse")
    assert page.errors == []


@pytest.mark.parametrize(
    ("report", "badge", "verdict", "button", "reply"),
    [
        ("delivered", "Delivered", "delivered to the person's", "Send a copy", "it received it"),
        ("hard", "Bounced", "it bounced", "See the suppression", "check its spelling"),
        ("withheld", "Withheld", "did not send it on", "Send a copy", "not able to send"),
    ],
)
def test_the_desk_tells_what_a_webhook_reports(
    site, open_page, report, badge, verdict, button, reply
):
    provider = connect(site, "sendgrid")
    job = site.send()
    site.deliver()
    page = log_in(open_page(), site, "support")
    page.goto(f"{site.serve()}/ops/jobs/{job.id}")
    expect(page.locator("#story")).to_contain_text("no word on whether")

    provider.tell(report, job)

    expect(page.locator("#story")).to_contain_text(verdict, timeout=PATIENCE)
    expect(page.locator("#story .primary")).to_have_text(button)
    expect(page.locator("#ticket")).to_contain_text(reply)
    page.get_by_role("link", name="ana@example.com").click()
    expect(page.locator("#never .badge")).to_have_text(badge)
    expect(page.locator("#never")).to_contain_text(verdict)
    assert page.errors == []


def test_a_finger_can_hit_every_target(site, smtp, visit):
    job = failed(site, smtp)
    site.send(send_at="2190-01-01T00:00:00Z", dedupe_key="later")
    page = visit("/ops/jobs", phone=True)
    paths = ["", "jobs?figure=queue_time", "jobs?q=example", f"jobs/{job.id}", "review", "sending"]

    for path in [*paths, f"address?email={job.to}", "suppressions", "templates", "templates/reset"]:
        page.goto(f"{site.url}/ops/{path}")
        assert page.evaluate(SMALL_TARGETS) == [], path


def test_a_fresh_verification_leads_to_its_job(site, visit):
    Visitor(site).sign_up()
    site.deliver()
    site.travel(hours=25)
    page = visit("/ops/address?email=ana@example.com")

    page.get_by_role("button", name="Send a fresh verification").click()

    expect(page.locator("#flashes")).to_contain_text("Made a fresh", timeout=PATIENCE)
    assert page.url.endswith(site.jobs()[1].id)
    assert page.errors == []


@pytest.mark.parametrize("options", [{}, {"phone": True, "dark": True}], ids=["desktop", "phone"])
def test_the_pages_are_accessible_and_fit_the_screen(site, smtp, visit, options):
    address = f"{'a' * 60}@example.com"
    smtp.on("rcpt", "550 5.1.1 No such user")
    job = site.send(to=address)
    site.send(to=address)
    site.deliver()
    page = visit("/ops/jobs", **options)

    for path in ["/ops/jobs?q=aaa", f"/ops/address?email={address}", f"/ops/jobs/{job.id}"]:
        page.goto(site.url + path)
        # axe cannot enter a sandboxed frame, and would wait for it.
        page.evaluate("document.querySelector('iframe')?.remove()")
        assert serious_axe_findings(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
    assert page.errors == []
