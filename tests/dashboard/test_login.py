import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from app.dashboard import login_page
from app.dispatch.wakeups import wakeups_of
from tests.support.ports import free_port
from tests.support.staff import (
    PASSWORD,
    audit_trail,
    csrf_token_in,
    make_staff,
    staff_client,
    text_of,
)

ADMIN = "admin@staff.example.com"
one_database = pytest.mark.backend("sqlite")


def try_login(client, email=ADMIN, password=PASSWORD, ip="192.0.2.1", **fields):
    token = csrf_token_in(client.get("/ops/login", follow_redirects=True))
    form = {"csrf_token": token, "email": email, "password": password} | fields
    return client.post("/ops/login", data=form, environ_base={"REMOTE_ADDR": ip})


@pytest.fixture
def client(site):
    make_staff(site)
    return site.app.test_client()


@one_database
def test_the_dashboard_is_closed_until_an_account_exists_and_says_how_to_make_one(site):
    page = site.app.test_client().get("/ops/review", follow_redirects=True)
    assert "acuse staff add" in page.text
    assert 'name="password"' not in page.text


def test_logging_in_leads_to_the_page_that_was_asked_for(client):
    login = client.get("/ops/review?reason=expired", follow_redirects=True)
    assert 'name="next" value="/ops/review?reason=expired"' in login.text
    done = try_login(client, " Admin@Staff.example.com ", next="/ops/review?reason=expired")
    assert done.location == "/ops/review?reason=expired"
    assert "HttpOnly" in done.headers["Set-Cookie"]
    assert ADMIN in client.get(done.location).text


@one_database
@pytest.mark.parametrize("email", [ADMIN, "nobody@staff.example.com", "no address", "a\0@b.com"])
def test_a_wrong_password_and_an_unknown_address_get_the_same_answer(client, email):
    refused = try_login(client, email, "not the password")
    assert refused.status_code == 401
    assert "do not match a staff account" in text_of(refused)
    assert client.get("/ops/review").status_code == 302


def limit_to(monkeypatch, name, most):
    lowered = replace(getattr(login_page, name), rates=f"{most}/10 minutes")
    monkeypatch.setattr(login_page, name, lowered)


def test_guessing_is_limited_even_with_the_public_limits_off(site, monkeypatch):
    limit_to(monkeypatch, "PER_ACCOUNT_AND_CLIENT", 2)
    make_staff(site.configure(RATELIMIT_ENABLED="false"))
    client = site.app.test_client()
    assert [try_login(client, password="guess").status_code for _ in range(3)] == [401, 401, 429]

    right = try_login(client)
    assert right.status_code == 429
    assert 500 < int(right.headers["Retry-After"]) <= 600
    assert try_login(site.app.test_client(), ip="192.0.2.2").status_code == 303
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 601)
    assert try_login(client).status_code == 303


@one_database
def test_a_flush_or_an_outage_of_redis_gives_no_more_guesses(site, client, monkeypatch):
    limit_to(monkeypatch, "PER_ACCOUNT_AND_CLIENT", 1)
    assert try_login(client, password="guess").status_code == 401
    wakeups_of(site.app).redis.flushdb()
    assert try_login(client, password="guess").status_code == 429

    away = site.configure(REDIS_URL=f"redis://127.0.0.1:{free_port()}/0").app.test_client()
    assert [try_login(away, password="guess").status_code for _ in range(2)] == [401, 429]


@one_database
def test_parallel_guesses_gain_nothing(site, client, monkeypatch):
    limit_to(monkeypatch, "PER_ACCOUNT", 2)

    def guess(number):
        return try_login(site.app.test_client(), password="x", ip=f"192.0.2.{number}").status_code

    with ThreadPoolExecutor(6) as threads:
        assert sorted(threads.map(guess, range(6))) == [401] * 2 + [429] * 4


@one_database
def test_guesses_are_also_limited_across_clients_and_across_accounts(client, monkeypatch):
    limit_to(monkeypatch, "PER_ACCOUNT", 2)
    limit_to(monkeypatch, "PER_CLIENT", 2)
    spread = [try_login(client, password="guess", ip=f"192.0.2.{n}") for n in (5, 6, 7)]
    sprayed = [try_login(client, f"{name}@example.com", "guess") for name in "abc"]
    assert [r.status_code for r in spread + sprayed] == [401, 401, 429] * 2


@one_database
def test_logins_that_succeed_never_use_the_limit_up(site, client, monkeypatch):
    limit_to(monkeypatch, "PER_ACCOUNT_AND_CLIENT", 2)
    # The three slips count here, and the three logins do not.
    for limit in ("PER_ACCOUNT", "PER_CLIENT"):
        limit_to(monkeypatch, limit, 4)
    for _ in range(3):
        assert try_login(site.app.test_client(), password="a slip").status_code == 401
        assert try_login(site.app.test_client()).status_code == 303


def test_logging_out_ends_the_session_on_the_server(viewer):
    cookie = viewer.get_cookie("acuse-staff").value
    assert "You are logged out" in viewer.act("/ops/logout").text
    viewer.set_cookie("acuse-staff", cookie)
    assert viewer.get("/ops/review").status_code == 302


def test_a_session_lasts_twelve_hours(site, viewer):
    site.travel(hours=11, minutes=59)
    assert viewer.get("/ops/review").status_code == 200
    site.travel(minutes=2)
    assert viewer.get("/ops/review").status_code == 302


@one_database
@pytest.mark.parametrize("method", ["GET", "POST"])
def test_an_htmx_request_without_a_session_sends_the_browser_to_the_login_page(site, method):
    headers = {"HX-Request": "true", "HX-Current-URL": f"{site.url}/ops/review?kind=reset"}
    path = "/ops/review" if method == "GET" else "/ops/jobs/job_1/requeue"
    answer = site.app.test_client().open(path, method=method, headers=headers)
    assert answer.headers["HX-Redirect"] == "/ops/login?next=/ops/review?kind%3Dreset"
    assert answer.text == ""


def test_an_ipv6_network_is_one_client(client, monkeypatch):
    limit_to(monkeypatch, "PER_ACCOUNT_AND_CLIENT", 2)
    ips = ("2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8:0:1::1")
    codes = [try_login(client, password="guess", ip=ip).status_code for ip in ips]
    assert codes == [401, 401, 429, 401]


def test_failed_logins_are_audited_without_what_may_be_a_password(site, client):
    try_login(client, password="a slip")
    try_login(client, email=PASSWORD)

    assert audit_trail(site) == [
        ("visitor", "failed_login", ADMIN),
        ("visitor", "failed_login", "(no address)"),
    ]


def test_a_new_password_from_an_admin_ends_a_lockout(site, client, monkeypatch):
    limit_to(monkeypatch, "PER_ACCOUNT_AND_CLIENT", 1)
    assert [try_login(client, password="guess").status_code for _ in range(2)] == [401, 429]

    other_admin = staff_client(site, "admin", "other@staff.example.com")
    other_admin.act("/ops/staff/change", email=ADMIN, password="a new password")

    assert try_login(client, password="a new password").status_code == 303


def test_a_member_changes_their_own_password_with_the_current_one(site, viewer, monkeypatch):
    elsewhere = staff_client(site, "viewer")

    def change(current, new="a new password"):
        return viewer.act("/ops/password", current_password=current, password=new).status_code

    assert [change("a guess"), change(PASSWORD, "short"), change(PASSWORD)] == [422, 422, 200]
    assert [each.get("/ops/review").status_code for each in (viewer, elsewhere)] == [200, 302]
    assert try_login(elsewhere, "viewer@staff.example.com", "a new password").status_code == 303
    limit_to(monkeypatch, "PER_ACCOUNT_AND_CLIENT", 1)
    assert [change("a guess"), change("a new password")] == [422, 429]
