"""Against a real OpenID provider on loopback."""

import json
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.requirements import CACHE, missing, need
from tests.support.staff import audit_trail, make_staff, text_of

ADMIN = "admin@staff.example.com"


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    packages, folder, port = (
        CACHE / "node/node_modules",
        tmp_path_factory.mktemp("sso"),
        free_port(),
    )
    if not (packages / "oidc-provider").is_dir():
        missing("the OpenID provider is not installed")
    (folder / "node_modules").symlink_to(packages)
    script = Path(__file__).with_name("openid_provider.mjs").read_text()
    command = [need("node"), "--input-type=module", "--eval", script]
    provider = Process(command, {"PORT": str(port)}, folder)
    try:
        provider.wait_for_output("listening")
        yield f"http://localhost:{port}"
    finally:
        provider.kill()


@pytest.fixture
def client(site, issuer):
    site.configure(
        OIDC_ISSUER=issuer, OIDC_CLIENT_ID="acuse", OIDC_CLIENT_SECRET="a secret for tests"
    )
    make_staff(site)
    return site.app.test_client()


def at_provider(client, **claims):
    """Sign on there, or with no claims refuse. Returns the path that leads back."""
    with requests.Session() as browser:
        form = browser.get(client.get("/ops/login/sso?next=/ops/review").location, timeout=30)
        typed = {"claims": json.dumps(claims) if claims else ""}
        done = browser.post(form.url, typed, allow_redirects=False, timeout=30)
        last = browser.get(done.headers["Location"], allow_redirects=False, timeout=30)
    back = urlsplit(last.headers["Location"])
    return f"{back.path}?{back.query}"


def is_logged_in(client):
    return client.get("/ops/review").status_code == 200


@pytest.mark.parametrize("claims", [{}, {"email_verified": "true"}, {"by_userinfo_alone": True}])
def test_a_member_signs_on_and_reaches_the_page_asked_for(site, client, claims):
    back = at_provider(client, email="Admin@Staff.example.com", **{"email_verified": True} | claims)

    assert back.startswith("/ops/login/callback?")
    assert client.get(back).location == "/ops/review"
    assert is_logged_in(client)
    assert audit_trail(site) == [(f"staff:{ADMIN}", "log_in", ADMIN)]


@pytest.mark.parametrize("proof", [True, "1"])
def test_microsoft_entras_own_proof_is_accepted(client, proof):
    client.get(at_provider(client, email=ADMIN, xms_edov=proof))

    assert is_logged_in(client)


@pytest.mark.parametrize(
    ("claims", "told", "audited"),
    [
        ({"email": ADMIN, "email_verified": False}, "has not verified", True),
        ({"email": ADMIN, "email_verified": "false"}, "has not verified", True),
        ({"email": ADMIN}, "has not verified", True),
        ({"email": ADMIN, "xms_edov": False}, "has not verified", True),
        ({"email": ADMIN, "xms_edov": "0"}, "has not verified", True),
        ({"email": ADMIN, "xms_edov": True, "email_verified": False}, "has not verified", True),
        ({"email": "eva@staff.example.com", "email_verified": True}, "no staff account", True),
        ({"email": "\uff41dmin@staff.example.com", "email_verified": True}, "gave no email", False),
        ({"email_verified": True}, "gave no email", False),
    ],
)
def test_only_a_members_verified_address_gets_in(site, client, claims, told, audited):
    page = client.get(at_provider(client, **claims))

    assert (page.status_code, told in text_of(page), is_logged_in(client)) == (401, True, False)
    assert audit_trail(site) == [("visitor", "failed_login", claims.get("email"))] * audited


def test_an_answer_counts_once_and_only_in_the_browser_that_asked(site, client):
    back = at_provider(client, email=ADMIN, email_verified=True)
    other = site.app.test_client()

    codes = [each.get(back).status_code for each in (other, client, client)]

    assert (codes, is_logged_in(other)) == ([401, 303, 401], False)


def test_a_refusal_at_the_provider_leads_back_to_the_form(client):
    page = client.get(at_provider(client))

    assert (page.status_code, "did not complete" in text_of(page)) == (401, True)


def test_the_provider_is_given_the_base_url_and_a_code_challenge(site, client):
    asked = parse_qs(urlsplit(client.get("/ops/login/sso").location).query)

    assert asked["redirect_uri"] == [f"{site.url}/ops/login/callback"]
    assert asked["code_challenge_method"] == ["S256"]


def test_a_wrong_client_secret_lets_nobody_in(site, client):
    client = site.configure(OIDC_CLIENT_SECRET="another").app.test_client()

    page = client.get(at_provider(client, email=ADMIN, email_verified=True))

    assert (page.status_code, is_logged_in(client)) == (401, False)


def test_a_provider_that_is_away_leaves_the_password_form(site, client):
    site.configure(OIDC_ISSUER=f"http://127.0.0.1:{free_port()}")

    page = site.app.test_client().get("/ops/login/sso")

    assert (page.status_code, 'name="password"' in page.text) == (502, True)


def test_without_the_settings_there_is_no_sign_on(site):
    make_staff(site)
    client = site.app.test_client()

    assert "single sign-on" not in client.get("/ops/login").text
    assert {client.get(f"/ops/login/{path}").status_code for path in ("sso", "callback")} == {404}


def test_a_member_with_no_password_signs_on_in_a_browser(site, client, open_page):
    sam = "sam@staff.example.com"
    assert site.cli("staff", "add", sam, "--role", "viewer", "--no-password").exit_code == 0
    page = open_page()
    page.goto(f"{site.serve()}/ops/review")

    page.get_by_role("link", name="Log in with single sign-on").click()
    page.fill("[name=claims]", json.dumps({"email": sam, "email_verified": True}))
    page.get_by_role("button", name="Authorize").click()

    page.wait_for_url(f"{site.url}/ops/review")
    assert sam in page.inner_text("header")
