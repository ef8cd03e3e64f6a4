"""Walks the URL map, so a route is covered from the moment it is added."""

import re

import pytest
from sqlalchemy import select

from app.base.tables import Base
from app.dashboard.navigation import own_page
from tests.support.staff import csrf_token_in, failed, staff_client

pytestmark = pytest.mark.backend("sqlite")

# The forms that change nothing but the visitor's own session, password and language.
LOGIN, LOGOUT, PASSWORD = "/ops/login", "/ops/logout", "/ops/password"
LANGUAGE = "/ops/language"
# A POST only because a pasted ticket is long.
SEARCH = "/ops/search"
ADMIN_ONLY = ("/ops/audit", "/ops/staff", "/ops/subscriptions")


@pytest.fixture
def routes(site, smtp):
    """(method, path) of every /ops route, naming things that exist."""
    job = failed(site, smtp)
    values = {"job_id": job.id, "name": job.kind, "address": job.to}
    found = [
        (method, re.sub(r"<(?:\w+:)?(\w+)>", lambda name: values.get(name[1], "1"), rule.rule))
        for rule in site.app.url_map.iter_rules()
        if rule.rule.startswith("/ops") and not rule.rule.startswith(LOGIN)
        for method in rule.methods - {"HEAD", "OPTIONS"}
    ]
    assert ("POST", f"/ops/jobs/{job.id}/requeue") in found
    return sorted(found)


@pytest.fixture
def changes(routes):
    return [
        (method, path)
        for method, path in routes
        if method != "GET" and path not in (LOGOUT, PASSWORD, LANGUAGE, SEARCH)
    ]


def everything_stored(site):
    return {table.name: site.rows(select(table)) for table in Base.metadata.sorted_tables}


def end_user(site, smtp):
    client, password = site.app.test_client(), "a long enough password"
    token = csrf_token_in(client.get("/signup"))
    client.post("/signup", data={"csrf_token": token, "email": "admin@staff.example.com"})
    site.deliver()
    link = re.search(r"/verify/\S+", smtp.received[-1].text)[0]
    token = csrf_token_in(client.get(link))
    client.post(link, data={"csrf_token": token, "name": "Ana", "password": password})
    assert client.get("/account").status_code == 200
    return client


@pytest.mark.parametrize("who", ["stranger", "end user with a staff member's address"])
def test_every_route_sends_outsiders_to_the_login_page(site, smtp, admin, routes, who):
    client = site.app.test_client() if who == "stranger" else end_user(site, smtp)
    form = {"csrf_token": csrf_token_in(client.get(LOGIN))}
    before = everything_stored(site)
    for method, path in routes:
        plain = client.open(path, method=method, data=form)
        assert (plain.location or "").startswith(LOGIN), (method, path)
        live = client.open(path, method=method, data=form, headers={"HX-Request": "true"})
        assert live.headers.get("HX-Redirect", "").startswith(LOGIN), (method, path)
    assert everything_stored(site) == before


def test_every_change_refuses_viewers_get_and_a_missing_token(site, admin, viewer, changes):
    before = everything_stored(site)
    for method, path in changes:
        form = {"csrf_token": viewer.csrf_token}
        assert viewer.open(path, method=method, data=form).status_code == 403, path
        assert admin.open(path, method=method).status_code == 400, path
        assert admin.open(path, method=method, data=form).status_code == 400, path
        assert admin.get(path).status_code in (404, 405), path
    assert viewer.act(SEARCH, q="ana").status_code == 200
    assert admin.get(LOGOUT).status_code == 405
    assert admin.post(LOGOUT).status_code == admin.post(PASSWORD).status_code == 400
    assert everything_stored(site) == before


def test_no_page_changes_anything_or_shows_a_viewer_a_button(site, admin, viewer, routes):
    before = everything_stored(site)
    for path in (path for method, path in routes if method == "GET"):
        assert admin.get(path).status_code < 500, path
        forms = re.findall(r'method="post" action="([^"]+)"', viewer.get(path).text)
        assert set(forms) <= {LOGOUT, LANGUAGE, PASSWORD, SEARCH}, path
    assert everything_stored(site) == before


def test_only_admins_reach_the_audit_log_and_the_staff(site, routes):
    support = staff_client(site, "support")
    answers = {
        support.open(path, method=method, data={"csrf_token": support.csrf_token}).status_code
        for method, path in routes
        if path.startswith(ADMIN_ONLY)
    }
    assert answers == {403}


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/ops/",
        "//example.com/ops/",
        "/\\example.com",
        "/ops/..//example.com",
        "/ops/jobs/%2E%2e/../signup",
        "/ops/\r\nSet-Cookie: a=b",
        "/signup",
        "",
        None,
    ],
)
def test_a_form_never_leads_out_of_the_dashboard(url):
    assert own_page(url, "/ops/") == "/ops/"


def test_a_form_may_lead_to_any_page_of_the_dashboard():
    url = "/ops/jobs?q=a..b%40example.com&status=failed"
    assert own_page(url, "/ops/") == url


@pytest.mark.backend("postgresql")
@pytest.mark.parametrize("value", ["a\0b", "9" * 30, "x" * 1001, "00010101T000000.0+23:00~a"])
def test_an_unusable_field_is_never_a_server_error(site, admin, routes, value):
    names = "q reason kind rule id after before version locale address email to scope role note"
    for name in names.split():
        for path in ("review", "suppressions", "audit", "templates/welcome"):
            assert admin.get(f"/ops/{path}", query_string={name: value}).status_code < 500
    for path in (path for method, path in routes if method == "POST" and path != LOGOUT):
        for name in ("kind", "id", "address", "address_hash", "email", "to", "run"):
            form = {"csrf_token": admin.csrf_token, name: value}
            assert admin.post(path, data=form).status_code < 500, (path, name)
