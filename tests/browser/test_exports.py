import json
from pathlib import Path

from playwright.sync_api import expect

from tests.support.staff import log_in


def downloaded(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    return Path(download.value.path()).read_text(encoding="utf-8-sig")


def test_an_admin_downloads_a_list_and_a_person_and_then_erases_them(site, open_page):
    job, other = site.send(), site.send(to="bo@example.com")
    page = log_in(open_page(), site)
    page.goto(f"{site.serve()}/ops/jobs?q=ana@example.com")

    listed = downloaded(page, "Export as CSV")
    page.get_by_role("link", name="Everything about this address").click()
    held = json.loads(downloaded(page, "Export their data"))
    page.get_by_role("button", name="Erase", exact=True).click()
    assert site.job(job).status == "pending"
    page.get_by_role("button", name="Yes, erase them").click()

    expect(page.get_by_text("That person's data has been erased.")).to_be_visible()
    assert (job.id in listed, other.id in listed) == (True, False)
    assert [mail["id"] for mail in held["emails"]] == [job.id]
    assert site.job(job).reason == "erased"
