import pytest
from playwright.sync_api import expect

from tests.dashboard.support.pages import change
from tests.monitoring.past import worked_history
from tests.support.staff import failed, log_in, staff_client

pytestmark = pytest.mark.backend("sqlite")
LINES = """element => {
  const range = document.createRange();
  range.selectNodeContents(element);
  return range.getClientRects().length;
}"""


def test_both_languages_are_switched_without_javascript(site, open_page):
    job = site.send(locale="es")
    url, page = site.serve(), log_in(open_page(javascript=False), site, "viewer")
    page.goto(f"{url}/ops/jobs/{job.id}")
    expect(page.locator("#ticket")).to_contain_text("Nuestro correo")

    page.get_by_role("button", name="Español").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Correo de bienvenida a")
    page.get_by_role("link", name="Inglés").click()
    expect(page.locator("#ticket")).to_contain_text("Our email")


def test_the_scripts_speak_spanish_too(site, smtp, open_page):
    failed(site, smtp)
    site.travel(hours=2)
    url, page = site.serve(), log_in(open_page(locale="es-MX"), site)

    page.goto(f"{url}/ops/")
    expect(page.locator("#live-state")).to_have_text("En directo")
    page.get_by_role("button", name="Pausar la actualización").click()
    expect(page.locator("#live-state")).to_have_text("En pausa")

    page.goto(f"{url}/ops/review")
    expect(page.locator("table time")).to_have_text("hace 2 horas")
    page.get_by_label("Todos los de esta página").check()
    expect(page.get_by_role("button", name="Reencolar la selección (1)")).to_be_enabled()
    assert page.errors == []


def test_the_longer_spanish_words_fit_a_phone(site, smtp, open_page):
    job = failed(site, smtp, "payment_notice")
    worked_history(site)
    url, page = site.serve(), log_in(open_page(locale="es", phone=True), site)
    paths = ["", "jobs", f"jobs/{job.id}", f"address?email={job.to}", "review", "sending"]
    paths += ["suppressions", "templates", "templates/reset", "webhooks", "audit", "staff"]

    for path in paths:
        page.goto(f"{url}/ops/{path}")
        assert page.evaluate("document.documentElement.scrollWidth") == 375, path


def test_tables_are_neither_cut_off_nor_break_an_address_on_a_laptop(site, open_page):
    address = "maria.fernandez@empresa.example"
    job = site.send("payment_notice", "ana@correo.universidad-de-ejemplo.example")
    site.deliver()
    change(site, job, delivery="bounced")
    staff_client(site, "admin", address).act(f"/ops/jobs/{job.id}/copy")
    url, page = site.serve(), log_in(open_page(locale="es"), site)

    page.goto(f"{url}/ops/")
    for table in page.locator("#delivery .table-wrap").all():
        assert table.evaluate("wrap => wrap.scrollWidth - wrap.clientWidth") == 0
    page.goto(f"{url}/ops/audit")
    assert page.locator("td").get_by_text(address).evaluate(LINES) == 1
    assert page.locator("table").evaluate("t => t.offsetWidth <= t.parentNode.clientWidth")


def test_the_search_button_stays_on_a_phone_with_large_text(site, open_page):
    url, page = site.serve(), log_in(open_page(locale="es", phone=True), site)
    page.goto(f"{url}/ops/jobs")

    page.locator(".top-search *").evaluate_all("all => all.forEach(e => e.style.fontSize = '32px')")

    box = page.locator(".top-search button").bounding_box()
    assert box["x"] + box["width"] <= 375
