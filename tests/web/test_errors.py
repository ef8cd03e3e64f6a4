import re

import pytest
from flask import abort

from tests.accounts.visitor import ANA, Visitor, words
from tests.support.ports import free_port
from tests.support.staff import staff_client

pytestmark = pytest.mark.backend("sqlite")


def test_a_missing_page_is_explained_in_the_readers_language(site):
    page = Visitor(site, language="es").get("/nothing")

    assert (page.status_code, "Página no encontrada" in words(page)) == (404, True)
    assert "Accept-Language" in page.headers["Vary"]


def test_a_wrong_method_keeps_its_allow_header(site):
    page = Visitor(site).get("/logout")

    assert (page.status_code, "POST" in page.headers["Allow"]) == (405, True)
    assert "cannot be opened that way" in words(page)


def test_a_huge_form_is_told_the_limit(site):
    page = Visitor(site).sign_up(name="n" * 100_000)

    assert (page.status_code, "up to 64 kB" in words(page)) == (413, True)


def test_a_stale_form_changes_nothing_and_leads_back(site):
    page = Visitor(site).post("/signup", email=ANA, csrf_token="stale")

    assert (page.status_code, "This form has expired" in words(page)) == (400, True)
    assert 'href="/signup"' in page.text
    assert site.jobs() == []


def test_the_way_back_never_leaves_the_site(site):
    def page(referrer):
        return site.app.test_client().post("/logout", headers={"Referer": referrer}).text

    assert 'href="/account"' in page(f"{site.url}/account")
    for referrer in (f"{site.url}//other.example", f"{site.url}/\\other.example", "http://["):
        assert 'class="button" href="/"' in page(referrer)


def test_too_many_requests_says_how_long_to_wait(site):
    site.app.add_url_rule("/busy", "busy", lambda: abort(429, retry_after=150))

    page = Visitor(site).get("/busy")

    assert (page.status_code, page.headers["Retry-After"]) == (429, "150")
    assert "Try again in 3 minutes." in words(page)


def test_a_fault_shows_a_reference_and_no_detail(site):
    site.app.add_url_rule("/broken", "broken", lambda: 1 / 0)

    page = Visitor(site).get("/broken")

    assert (page.status_code, "division" in page.text) == (500, False)
    assert page.headers["X-Request-ID"] in words(page)


def test_a_database_that_is_away_is_a_503(site):
    site.configure(DATABASE_URL=f"postgresql://acuse@127.0.0.1:{free_port()}/acuse")
    ana = Visitor(site)

    page = ana.sign_up()

    assert (page.status_code, page.headers["Retry-After"]) == (503, "30")
    assert "cannot reach its database" in words(page)
    assert ana.get("/healthz").json["status"] == "stopped"


def test_routes_for_programs_get_no_page(site):
    client = site.app.test_client()

    for path in ("/api/v1/nothing", "/webhooks/a/b", "/metrics/x", "/healthz/x"):
        assert "public.css" not in client.get(path).text
    assert "public.css" in client.get("/apiary").text


@pytest.mark.parametrize("form", ["application/x-www-form-urlencoded", "multipart/form-data"])
def test_a_huge_form_is_refused_by_every_page_logged_in_or_not(site, form):
    rules = [rule for rule in site.app.url_map.iter_rules() if "POST" in rule.methods]
    pages = [rule for rule in rules if rule.endpoint.startswith(("ops.", "accounts."))]
    paths = {re.sub("<.+?>", "reset", rule.rule) for rule in pages}

    for client in (site.app.test_client(), staff_client(site)):
        huge = {"data": {"email": "x" * 70_000}, "content_type": form}
        assert {path: client.post(path, **huge).status_code for path in paths} == dict.fromkeys(
            paths, 413
        )
    assert "/ops/login" in paths
