import pytest
from sqlalchemy import select

from app.accounts import notices
from app.accounts.models import Link, User
from app.outbox.models import SkippedRequest
from tests.accounts.visitor import ANA, PASSWORD, Visitor, at_once, stage, words

sqlite = pytest.mark.backend("sqlite")


def test_a_person_signs_up_confirms_and_is_welcomed(site, smtp, ana, next_link):
    assert stage(ana.sign_up(" Ana@Example.com ", name="Ana")) == "queued"
    link = next_link()
    assert link.startswith(f"{site.url}/verify/")
    assert "valid for 24 hours" in smtp.received[0].text
    assert 'value="Ana"' in ana.get(link).text

    page = ana.post(link, name="Ana María", password=PASSWORD)
    site.deliver()

    assert "Hello, Ana María" in words(page)
    assert "Ana María" in smtp.received[1].text
    (user,) = site.rows(select(User))
    assert [(job.dedupe_key, job.user_id, job.trigger, job.status) for job in site.jobs()] == [
        (f"verification:{user.id}", user.id, "signup", "sent"),
        (f"welcome:{user.id}", user.id, "verify", "sent"),
    ]


def test_fifty_identical_signups_at_once_make_one_user_and_one_mail(site, smtp, ana, next_link):
    pages = at_once(*(ana.twin().sign_up for _ in range(50)))

    assert {(page.status_code, page.request.path) for page in pages} == {
        (200, pages[0].request.path)
    }
    assert ana.get(next_link()).status_code == 200
    assert len(site.rows(select(User))) == len(site.rows(select(Link))) == len(smtp.received) == 1
    assert sum(count for (count,) in site.rows(select(SkippedRequest.count))) == 49


def test_a_fault_late_in_a_signup_leaves_no_user_token_or_job(site, ana, monkeypatch):
    monkeypatch.setattr(notices, "post_signup_notice", lambda *_: 1 / 0)

    assert ana.sign_up().status_code == 500
    assert site.rows(select(User)) == site.rows(select(Link)) == site.jobs() == []


@sqlite
def test_mail_to_an_unverified_address_holds_nothing_that_was_typed(site, smtp, ana, next_link):
    ana.sign_up(name="Visit cheap-pills")
    next_link()

    assert "cheap-pills" not in smtp.received[0].text + smtp.received[0].html


@sqlite
def test_links_come_from_base_url_whatever_the_host_header(site, ana, next_link):
    data = {"csrf_token": ana.csrf_token, "email": ANA}
    ana.client.post("/signup", data=data, headers={"X-Forwarded-Host": "other.example"})

    assert next_link().startswith(site.url)


@sqlite
@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"email": ""}, "Enter an email address."),
        ({"email": "ana.example.com"}, "The address has no @."),
        ({"email": "josé@example.com"}, "with “é” before the @"),
        ({"email": "a" * 5000 + "@example.com"}, "longer than 254"),
        ({"email": ANA, "name": "n" * 101}, "The name is longer than 100 characters."),
    ],
)
def test_a_refusal_names_its_cause_and_keeps_what_was_typed(site, ana, fields, cause):
    page = ana.sign_up(**fields)

    assert page.status_code == 422
    assert cause in words(page)
    assert all(f'value="{typed}"' in page.text for typed in fields.values())
    assert site.jobs() == []


def test_a_nul_is_refused_by_name_in_both_fields(ana):
    page = ana.sign_up("a\0@example.com", name="A\0na")

    assert page.status_code == 422
    assert words(page).count("unreadable character (U+0000)") == 2
    assert "\0" not in page.text


@sqlite
def test_markup_stays_text_on_every_page(ana, next_link):
    name = '"><img src=x>'
    pages = [ana.sign_up("<b>", name=name), ana.sign_up("ana@gmial.com", name=name)]
    link = next_link()
    pages += [ana.get(link), ana.post(link, password=PASSWORD)]

    assert all("&lt;img src=x&gt;" in page.text and "<img" not in page.text for page in pages)


@sqlite
def test_a_spanish_browser_gets_spanish_pages_refusals_and_mail(site, smtp, next_link):
    ana = Visitor(site, language="es-MX,en;q=0.5")

    assert "La dirección no tiene @." in words(ana.sign_up("ana"))
    assert '<html lang="es">' in ana.sign_up().text
    page = Visitor(site, language="es").post(next_link(), name="Ana", password=PASSWORD)

    assert "Hola, Ana" in words(page)
    assert [job.locale for job in site.jobs()] == ["es", "es"]


@sqlite
def test_with_accounts_off_their_routes_are_gone_and_the_root_leads_to_the_dashboard(site):
    client = site.configure(ACCOUNTS_ENABLED="false").app.test_client()

    for path in ("/signup", "/login", "/forgot", "/account", "/verify/x", "/reset/x"):
        assert client.get(path).status_code == 404
    assert client.get("/").location == "/ops/"


@sqlite
def test_the_root_leads_to_signup_or_to_the_account(ana, member):
    assert ana.get("/").request.path == "/signup"
    assert member.get("/").request.path == "/account"


@pytest.mark.parametrize("expires", [False, True])
def test_a_spanish_signup_stays_spanish_in_an_english_browser(site, ana, next_link, expires):
    Visitor(site, "es").sign_up()
    link = next_link()
    if expires:
        site.travel(hours=25)
        ana.post(link, renew=1)
        link = next_link()

    ana.post(link, password=PASSWORD)

    assert site.jobs()[-1].kind == "welcome"
    assert {job.locale for job in site.jobs()} == {"es"}
