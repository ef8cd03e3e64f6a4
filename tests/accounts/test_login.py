import pytest

from app.accounts import login
from tests.accounts.visitor import ANA, PASSWORD, Visitor, at_once, words

sqlite = pytest.mark.backend("sqlite")


def test_logging_out_ends_this_login_for_good_and_no_other(site, member, ana):
    assert ana.log_in(" ANA@example.com").request.path == "/account"
    copied_cookies = ana.twin()

    assert "You have logged out." in words(ana.post("/logout"))

    assert not ana.is_logged_in
    assert not copied_cookies.is_logged_in
    assert member.is_logged_in


def test_a_double_tap_on_login_and_on_logout_ends_well(member, ana):
    taps = [ana, ana.twin()]
    assert {page.request.path for page in at_once(*(tap.log_in for tap in taps))} == {"/account"}
    assert ana.log_in().request.path == "/account"

    taps = [ana, ana.twin()]
    pages = [*at_once(*(lambda tap=tap: tap.post("/logout") for tap in taps)), ana.post("/logout")]
    assert all("You have logged out." in words(page) for page in pages)


@sqlite
def test_a_login_lasts_fourteen_days(site, member):
    site.travel(days=13)
    assert member.is_logged_in
    site.travel(days=1)
    assert not member.is_logged_in


@sqlite
def test_a_password_matches_however_the_keyboard_encodes_it(ana, next_link):
    ana.sign_up()
    ana.post(next_link(), password="contrase\u00f1a \uff11")

    assert ana.log_in(password="contrasen\u0303a 1").status_code == 200


def test_the_old_password_cannot_slip_in_during_a_reset(site, member, ana, next_link, monkeypatch):
    member.post("/forgot", email=ANA)
    link, matches = next_link(), login.password_matches

    def reset_meanwhile(*arguments):
        at_once(lambda: member.post(link, password="another good password"))
        return matches(*arguments)

    monkeypatch.setattr(login, "password_matches", reset_meanwhile)

    assert ana.log_in().status_code == 422


@sqlite
@pytest.mark.parametrize("referrer", [{}, {"Referer": "https://app.example.com/login"}], ids=str)
def test_behind_a_proxy_that_rewrites_the_host_only_the_token_counts(site, member, referrer):
    site.configure(BASE_URL="https://app.example.com")
    ana = Visitor(site)
    headers = referrer | {"X-Forwarded-Proto": "https"}

    def log_in(token):
        data = {"csrf_token": token, "email": ANA, "password": PASSWORD}
        return ana.client.post("/login", data=data, headers=headers).status_code

    assert (log_in(Visitor(site).csrf_token), log_in(ana.csrf_token)) == (400, 303)


@sqlite
def test_over_https_every_cookie_is_secure_and_bound_to_the_host(site, member):
    base = "https://localhost"
    site.configure(BASE_URL=base)
    ana = Visitor(site)
    data = {"csrf_token": ana.csrf_token, "email": ANA, "password": PASSWORD}

    answer = ana.client.post("/login", data=data, base_url=base, headers={"Referer": f"{base}/"})

    cookies = answer.headers.getlist("Set-Cookie")
    assert [c.split("=")[0] for c in cookies] == ["__Host-acuse-browser", "__Host-acuse-login"]
    assert all(flag in c for c in cookies for flag in ("Secure", "HttpOnly", "SameSite=Lax"))


def test_someone_who_is_logged_in_is_not_asked_to_log_in(member):
    assert member.get("/login").request.path == "/account"
    assert f"You are logged in as {ANA}" in member.get("/signup").text
