"""The public pages in a real browser."""

import pytest
from playwright.sync_api import expect
from sqlalchemy import update
from werkzeug import Response
from werkzeug.serving import make_server

from app.local.servers import serving
from app.outbox.models import Job
from tests.accounts.test_notice import run_out_of_retries
from tests.accounts.visitor import ANA, PASSWORD, Visitor
from tests.providers.webhooks import connect
from tests.support.browser import serious_axe_findings
from tests.support.docs import example
from tests.support.staff import make_staff
from tests.support.waiting import wait_for

sqlite = pytest.mark.backend("sqlite")

SLOW = 30_000
BOXES = """() => [...document.querySelectorAll('h1, .address, #notice, .button, .card, .below')]
    .map(element => JSON.stringify(element.getBoundingClientRect()))"""
SMALL_TARGETS = """() => [...document.querySelectorAll('a, button, input')].filter(element => {
    const {width, height} = element.getBoundingClientRect();
    return width && Math.min(width, height) < 44;
}).map(element => `under 44 px: ${element.outerHTML}`)"""


@pytest.fixture(autouse=True)
def provider(site):
    stand_in = connect(site, "ses")
    site.serve()
    return stand_in


def sign_up(page, site, email=ANA):
    page.goto(f"{site.url}/signup")
    page.fill("#email", email)
    page.fill("#name", "Ana")
    page.click("[type=submit]")
    page.wait_for_url("**/signup/status/*")


def wait_for_stage(page, stage):
    expect(page.locator("[aria-live] #notice")).to_have_attribute("data-stage", stage, timeout=SLOW)


def mailed_link(site, smtp):
    site.deliver()
    return smtp.wait_for_mail()[-1].link


def test_the_notice_goes_from_queued_to_confirmed_from_another_device(site, smtp, open_page):
    laptop, phone = open_page(), open_page(phone=True)
    sign_up(laptop, site)
    wait_for_stage(laptop, "queued")
    link = mailed_link(site, smtp)
    wait_for_stage(laptop, "sent")
    expect(laptop.locator("#cooldown")).to_contain_text("You can ask for another in")

    phone.goto(link)
    phone.fill("#password", PASSWORD)
    phone.get_by_role("button", name="Show").tap()
    expect(phone.locator("#password")).to_have_attribute("type", "text")
    phone.tap("[type=submit]")

    expect(phone.locator("h1")).to_have_text("Hello, Ana", timeout=SLOW)
    wait_for_stage(laptop, "confirmed")
    expect(laptop.get_by_role("link", name="Go to your account")).to_be_visible()
    expect(laptop.get_by_role("button", name="Resend email")).to_be_hidden()
    assert laptop.errors == phone.errors == []


@sqlite
@pytest.mark.parametrize("locale", ["en-US", "es-ES"])
def test_nothing_moves_when_the_notice_changes(site, smtp, open_page, locale):
    page = open_page(phone=True, locale=locale)
    page.clock.install()
    sign_up(page, site, "ana@gmial.com")
    layouts = {width: {} for width in (320, 360, 375, 412, 450, 1280)}

    def measure(stage):
        # Polls are ten seconds apart at most.
        page.clock.fast_forward(10_000)
        wait_for_stage(page, stage)
        page.clock.fast_forward(500)
        for width, seen in layouts.items():
            page.set_viewport_size({"width": width, "height": 900})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            seen[stage] = page.evaluate(BOXES)

    measure("queued")
    smtp.on("rcpt", "451 4.3.0 Try later", times=1)
    site.deliver()
    measure("delayed")
    site.travel(minutes=2)
    link = mailed_link(site, smtp)
    measure("sent")
    with site.transaction() as conn:
        conn.execute(update(Job).values(status="failed", reason="exhausted", sent_at=None))
    measure("not_sent")
    for delivery, stage in (("delivered", "delivered"), ("bounced", "undeliverable")):
        with site.transaction() as conn:
            conn.execute(update(Job).values(delivery=delivery))
        measure(stage)
    Visitor(site).post(link, password=PASSWORD)
    measure("confirmed")

    moved = [(w, s) for w, seen in layouts.items() for s in seen if seen[s] != seen["queued"]]
    assert moved == []


@pytest.mark.parametrize("without", ["htmx", "javascript"])
def test_the_whole_way_works_without_scripts(site, smtp, open_page, without):
    page = open_page(**{without: False})
    sign_up(page, site, "ana@gmial.com")
    page.get_by_role("button", name="Use that address").click()
    expect(page.locator(".address")).to_contain_text("ana@gmail.com", timeout=SLOW)
    site.deliver()
    wait_for_stage(page, "sent")
    assert [job.status for job in site.jobs()] == ["cancelled", "sent"]
    page.get_by_role("button", name="Resend email").click()
    expect(page.locator("#cooldown")).to_contain_text("We sent one moments ago", timeout=SLOW)

    page.goto(smtp.wait_for_mail(to="ana@gmail.com")[0].link)
    page.fill("#password", PASSWORD)
    page.click("[type=submit]")
    page.get_by_role("button", name="Log out").click()

    expect(page.get_by_role("status")).to_have_text("You have logged out.", timeout=SLOW)
    assert page.errors == []


def test_a_double_tap_on_each_form_ends_well(site, smtp, open_page):
    page = open_page(phone=True)

    def tap_twice(leads_to, **fields):
        for name, value in fields.items():
            page.fill(f"#{name}", value)
        # The first answer is dropped, cookies and all, as when a second tap overtakes it.
        action, form = page.locator("[type=submit]").evaluate(
            "({form}) => [form.action, Object.fromEntries(new FormData(form))]"
        )
        first_tap = site.app.test_client()
        for cookie in page.context.cookies():
            first_tap.set_cookie(cookie["name"], cookie["value"])
        assert first_tap.post(action.removeprefix(site.url), data=form).status_code == 303
        page.tap("[type=submit]")
        page.wait_for_url(leads_to)

    page.goto(f"{site.url}/signup")
    tap_twice("**/signup/status/*", email=ANA)
    page.goto(mailed_link(site, smtp))
    tap_twice("**/account?*", password=PASSWORD)
    tap_twice("**/login?*")
    tap_twice("**/account", email=ANA, password=PASSWORD)
    site.deliver()
    page.goto(f"{site.url}/forgot")
    tap_twice("**/forgot/sent/*", email=ANA)
    page.goto(mailed_link(site, smtp))
    tap_twice("**/account?*", password="another good password")

    assert [job.kind for job in site.jobs()] == ["verification", "welcome", "reset"]


@sqlite
def test_a_failed_poll_leaves_the_notice_and_the_next_one_mends_it(site, open_page):
    page = open_page()
    sign_up(page, site)
    page.route("**/notice?*", lambda route: route.fulfill(status=503, body="Away"), times=1)
    page.wait_for_event("response", lambda response: response.status == 503)

    site.deliver()

    wait_for_stage(page, "sent")


@sqlite
@pytest.mark.parametrize("dark", [False, True])
def test_no_page_has_a_serious_accessibility_fault(site, smtp, open_page, dark):
    page = open_page(phone=dark, dark=dark)
    findings = []

    def check(url=None):
        page.goto(url) if url else page.wait_for_load_state()
        findings.extend(serious_axe_findings(page))
        findings.extend(page.evaluate(SMALL_TARGETS))

    for path in ("/nothing", "/forgot", "/login", "/signup"):
        check(site.url + path)
    page.click("[type=submit]")
    expect(page.locator("#email")).to_have_accessible_description("Enter an email address.")
    check()
    sign_up(page, site, "ana@gmial.com")
    link = mailed_link(site, smtp)
    wait_for_stage(page, "sent")
    check()
    check(link)
    page.fill("#password", PASSWORD)
    page.click("[type=submit]")
    page.wait_for_url("**/account?*")
    check()
    check(link)

    assert findings == []


@pytest.mark.parametrize(
    ("report", "stage", "words"),
    [
        ("delivered", "delivered", "Your email has arrived"),
        ("hard", "undeliverable", "Check the address for a typo"),
        ("withheld", "undeliverable", "Check the address for a typo"),
    ],
)
def test_the_notice_shows_what_a_webhook_reports(site, provider, open_page, report, stage, words):
    page = open_page()
    page.clock.install()
    sign_up(page, site)
    site.deliver()
    wait_for_stage(page, "sent")

    provider.tell(report, to=ANA, job_id=site.jobs()[0].id)
    page.clock.fast_forward(5_000)

    wait_for_stage(page, stage)
    expect(page.locator("#notice")).to_contain_text(words)
    assert page.errors == []


@sqlite
@pytest.mark.parametrize("path", ["/login", "/ops/login"])
def test_back_after_a_wrong_password_shows_the_form(site, open_page, path):
    make_staff(site)
    page = open_page()
    page.goto(site.url + path)
    page.fill("[name=email]", ANA)
    page.fill("[name=password]", "not the password")
    page.press("[name=password]", "Enter")
    page.get_by_role("alert").wait_for()
    page.wait_for_load_state()
    page.goto(f"{site.url}/signup")

    page.go_back()

    expect(page.locator("[name=password]")).to_be_visible()


@sqlite
def test_forgot_takes_the_address_from_a_login_form_that_was_never_sent(site, open_page):
    page = open_page()
    page.goto(f"{site.url}/login")
    page.fill("#email", ANA)

    page.get_by_role("link", name="Forgot your password").click()

    page.wait_for_url("**/forgot")
    expect(page.locator("#email")).to_have_value(ANA)


@sqlite
def test_a_suggested_domain_stays_on_one_line(site, open_page):
    page = open_page(phone=True)
    sign_up(page, site, "maria.fernandez.garcia@hotmial.com")
    lines_of_domain = """strong => {
        const range = document.createRange();
        range.selectNode(strong.lastChild);
        return [strong.lastChild.data, range.getClientRects().length];
    }"""

    for width in (320, 360, 375):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator(".suggestion strong").evaluate(lines_of_domain) == ["@hotmail.com", 1]


@sqlite
@pytest.mark.parametrize("without", ["htmx", "javascript"])
def test_the_notice_sees_a_mail_fail_without_scripts(site, smtp, open_page, without):
    smtp.on("rcpt", "451 4.3.0 Try later")
    page = open_page(**{without: False})
    sign_up(page, site)
    site.deliver()
    wait_for_stage(page, "delayed")

    run_out_of_retries(site)

    wait_for_stage(page, "not_sent")


@sqlite
@pytest.mark.parametrize("locale", ["en-US", "es-ES"])
@pytest.mark.parametrize("phone", [False, True])
def test_no_button_appears_where_the_last_one_was(site, smtp, open_page, locale, phone):
    page = open_page(phone=phone, locale=locale)

    def press_and_look_under_it():
        page.fill("#password", PASSWORD) if page.locator("#password").count() else None
        was = page.locator("[type=submit]").bounding_box()
        with page.expect_navigation():
            page.click("[type=submit]")
        now = page.locator("[type=submit]").bounding_box()
        assert now["y"] >= was["y"] + was["height"] or was["y"] >= now["y"] + now["height"]

    sign_up(page, site)
    page.goto(mailed_link(site, smtp))
    press_and_look_under_it()
    page.context.clear_cookies()
    page.goto(f"{site.url}/login")
    page.fill("#email", ANA)
    press_and_look_under_it()
    site.deliver()
    site.send("marketing", locale=locale)
    site.deliver()
    page.goto(smtp.received[-1].message["List-Unsubscribe"].strip(" <>"))
    press_and_look_under_it()
    press_and_look_under_it()


@sqlite
def test_a_page_takes_no_tap_in_its_first_moments(site, open_page):
    page = open_page(phone=True)
    sign_up(page, site)
    takes_a_tap = """(button, milliseconds) => {
        const copy = button.parentNode.insertBefore(button.cloneNode(true), button);
        copy.getAnimations()[0].currentTime = milliseconds;
        const {x, y, width, height} = copy.getBoundingClientRect();
        return document.elementFromPoint(x + width / 2, y + height / 2) === copy;
    }"""
    resend = page.get_by_role("button", name="Resend email").first

    assert [resend.evaluate(takes_a_tap, after) for after in (0, 500, 700)] == [False, False, True]


@sqlite
@pytest.mark.parametrize("language", ["en", "es"])
def test_another_site_frames_the_notice_as_the_docs_say(site, smtp, open_page, language):
    url = f"{site.send().status_url}?lang={language}"
    page = open_page(phone=True, htmx=False)
    page.clock.install()
    shop = example("context.md", "<iframe").replace("{{ status_url }}", url)
    server = make_server("127.0.0.1", 0, Response(shop, mimetype="text/html"), threaded=True)
    with serving(server):
        page.goto(f"http://localhost:{server.port}/")
    page.locator("iframe").evaluate("frame => frame.width = 280")
    notice = page.frame_locator("iframe").locator("#notice")

    def comes_to(stage):
        def shows_it():
            page.clock.run_for(10_000)
            return notice.get_attribute("data-stage") == stage

        wait_for(shows_it)
        assert notice.evaluate("() => document.documentElement.scrollHeight <= innerHeight")

    comes_to("queued")
    smtp.on("rcpt", "451 4.3.0 Try later", times=1)
    site.deliver()
    comes_to("delayed")
    site.travel(minutes=31)
    smtp.on("rcpt", "550 5.1.1 No such user")
    site.deliver()
    comes_to("undeliverable")
    asked = "url => fetch(url, {headers: {Accept: 'application/json'}}).then(r => r.json())"
    assert page.evaluate(asked, url) == {"state": "undeliverable"}
    assert page.errors == []
