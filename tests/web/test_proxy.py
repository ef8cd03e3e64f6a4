"""Pages, redirects, cookies and links behind a proxy."""

import html
import re
from urllib.parse import urlsplit

import pytest
from flask import request
from werkzeug.test import Client

from tests.accounts.visitor import ANA, PASSWORD
from tests.support import staff

BASE = "https://example.com/mail"
OVER_HTTP = {"X-Forwarded-Proto": "http"}


class Browser:
    """At example.com, through a proxy that gives the app another Host."""

    def __init__(self, site, strips_path=True):
        app = site.configure(BASE_URL=BASE).app

        def proxy(environ, start):
            path = environ["PATH_INFO"]
            assert f"{path}/".startswith("/mail/"), f"{path} is another app's"
            changes = {
                "PATH_INFO": path.removeprefix("/mail") if strips_path else path,
                "HTTP_HOST": "10.0.0.5:8000",
                "HTTP_X_FORWARDED_PROTO": "https",
                "wsgi.url_scheme": "http",
            }
            return app(environ | changes, start)

        self.client = Client(proxy)

    def open(self, url, **options):
        assert urlsplit(url).netloc in ("", "example.com")
        options = {"follow_redirects": True, "buffered": True} | options
        url = url.removeprefix("https://example.com")
        return self.client.open(url, base_url="https://example.com", **options)

    def submit(self, url, **fields):
        page = self.open(url)
        action = re.search(r'<form[^>]* action="([^"]+)"', page.text)[1]
        fields["csrf_token"] = staff.csrf_token_in(page)
        return self.open(action, method="POST", data=fields)


@pytest.mark.parametrize("strips_path", [True, False])
def test_signup_works_under_a_path(site, smtp, strips_path):
    browser = Browser(site, strips_path)

    notice = browser.submit("/mail", email=ANA)
    site.deliver()
    link = smtp.wait_for_mail()[0].link
    account = browser.submit(link, password=PASSWORD)

    assert notice.request.path.startswith("/mail/signup/status/")
    assert link.startswith(f"{BASE}/verify/")
    assert (account.request.path, account.status_code) == ("/mail/account", 200)
    assert browser.client.get_cookie("__Secure-acuse-login", "example.com", "/mail").secure
    assert 'href="/mail/"' in browser.open("/mail/nothing").text
    assert 'href="/mail/login"' in browser.open("/mail/login", method="POST").text


def test_the_staff_log_in_under_a_path(site):
    address = staff.make_staff(site).address
    browser = Browser(site)

    assert browser.open("/mail/ops", follow_redirects=False).location == "/mail/ops/"
    wanted = re.search(r'name="next" value="(.+?)"', browser.open("/mail/ops/staff").text)[1]
    page = browser.submit("/mail/ops/login", email=address, password=staff.PASSWORD, next=wanted)

    assert (page.request.path, page.status_code) == ("/mail/ops/staff", 200)


def test_no_page_of_the_dashboard_leads_out_of_the_path(site, smtp):
    browser, address = Browser(site), staff.make_staff(site).address
    staff.failed(site, smtp, reply="550 5.1.1 No such user", step="rcpt")
    staff.failed(site, smtp, "reset", "bo@example.com", "451 4.3.0 Try later")
    site.send("marketing", "eva@example.com")
    site.cli("pause", "--kind", "marketing")
    browser.submit("/mail/ops/login", email=address, password=staff.PASSWORD)
    waiting, seen, strays = ["/mail/ops/"], set(), set()

    while waiting:
        page = browser.open(waiting.pop())
        for url in re.findall(r'(?:href|src|action|hx-get|hx-post)="(/[^"]*)"', page.text):
            shape = re.sub(r"job_\w+|templates/\w+|\?.*", "", url)
            if not url.startswith("/mail/"):
                strays.add((page.request.path, url))
            elif shape not in seen:
                seen.add(shape)
                waiting.append(html.unescape(url))

    assert strays == set()
    assert {"/mail/ops/jobs/", "/mail/ops/review", "/mail/ops/audit"} <= seen


def test_a_page_asked_for_over_http_is_redirected_before_a_form_is_read(site):
    client = site.configure(BASE_URL=BASE).app.test_client()

    page = client.get("/mail/login?after=logout", headers=OVER_HTTP)
    form = client.post("/ops/login", headers=OVER_HTTP)

    assert (page.status_code, page.location) == (302, f"{BASE}/login?after=logout")
    assert (form.status_code, form.location) == (303, f"{BASE}/ops/login")
    assert client.get("/login", headers=OVER_HTTP).status_code == 302


def test_programs_are_answered_over_http(site):
    client = site.configure(BASE_URL=BASE).app.test_client()

    assert client.get("/healthz", headers=OVER_HTTP).status_code == 200
    assert client.get("/api/v1/emails", headers=OVER_HTTP).status_code == 401
    assert client.post("/unsubscribe/x", headers=OVER_HTTP).status_code == 404


def test_a_proxy_that_ends_tls_in_silence_costs_one_redirect_and_no_loop(site):
    client = site.configure(BASE_URL="https://localhost").app.test_client()

    first = client.get("/login")

    assert (first.status_code, "; Secure" in first.headers["Set-Cookie"]) == (302, True)
    assert client.get("/login").status_code == 200


@pytest.mark.parametrize(
    ("proxies", "client"), [(0, "127.0.0.1"), (1, "127.0.0.4"), (2, "127.0.0.3")]
)
def test_the_client_is_the_address_before_those_of_the_trusted_proxies(site, proxies, client):
    app = site.configure(TRUSTED_PROXIES=proxies).app
    app.add_url_rule("/who", view_func=lambda: f"{request.remote_addr} {request.scheme}")
    headers = {"X-Forwarded-For": "127.0.0.2, 127.0.0.3, 127.0.0.4", "X-Forwarded-Proto": "https"}

    assert app.test_client().get("/who", headers=headers).text == f"{client} https"
