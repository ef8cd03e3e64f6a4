import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import serious_axe_findings
from tests.support.http_api import Answer
from tests.support.receiver import tell
from tests.support.staff import log_in

pytestmark = pytest.mark.backend("sqlite")


def test_an_admin_adds_an_endpoint_and_mends_its_failures(site, receiver, open_page):
    def press(name):
        page.get_by_role("button", name=name).first.click()

    page = log_in(open_page(), site)
    page.goto(site.serve() + "/ops/webhooks")
    page.get_by_label("URL").fill(receiver.url + "/mail-events")
    page.get_by_label("email.unsubscribed").uncheck()
    press("Add the endpoint")
    expect(page.locator("#secret")).to_have_text(re.compile("whsec_"))
    assert serious_axe_findings(page) == []

    job = site.send()
    site.deliver()
    tell(site)
    receiver.script = [Answer(503)] * 3
    for name in ("bo", "cy", "di"):
        site.send(to=f"{name}@example.com")
    site.deliver()
    tell(site)
    page.get_by_role("link", name="/mail-events").click()
    expect(page.get_by_text("A webhook endpoint is failing")).to_be_visible()
    page.get_by_text("It answered 503. (1)").first.click()
    assert serious_axe_findings(page) == []
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375

    press("Retry all now")
    expect(page.get_by_text("3 events are due to be sent.")).to_be_visible()
    tell(site)
    press("Rotate the secret")
    press("Yes, make a new one")
    expect(page.locator("#secret")).to_have_text(re.compile("whsec_"))
    press("Send a test event")
    expect(page.get_by_text("The endpoint accepted the test event.")).to_be_visible()
    press("Count them")
    press("Replay 4 events")
    expect(page.get_by_text("4 events are due to be sent.")).to_be_visible()

    page.goto(f"{site.url}/ops/jobs/{job.id}")
    page.get_by_role("link", name=receiver.url).click()
    press("Remove the endpoint")
    press("Yes, remove the endpoint")
    expect(page.get_by_text("No endpoints yet")).to_be_visible()
