"""A django-allauth site that knows Acuse by its mail settings alone, and sets no header."""

import re

import pytest
import requests
from sqlalchemy import select

from app.base.tables import Base
from app.outbox.models import SkippedRequest
from app.outbox.transitions import expire_overdue
from tests.api.calls import key_for
from tests.clients.shops import start_shop
from tests.support.staff import staff_client, text_of
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("sqlite")

ANA, PASSWORD = "ana@example.com", "correct horse battery"


class Customer:
    def __init__(self, shop, language="en"):
        self.shop, self.browser = shop, requests.Session()
        self.browser.headers["Accept-Language"] = language

    def post(self, path, **form):
        page = self.browser.post(self.shop + path.removeprefix(self.shop), form, timeout=120)
        assert page.status_code == 200
        return page

    def sign_up(self, email=ANA):
        return self.post("/accounts/signup/", email=email, password1=PASSWORD)

    def ask_for_reset(self):
        return self.post("/accounts/password/reset/", email=ANA)

    def ask_for_code(self):
        return self.post("/accounts/login/code/", email=ANA)


@pytest.fixture
def shop(site):
    return start_shop(site, "django_shop.py")


@pytest.fixture
def next_mail(site, smtp):
    def next_mail():
        before = len(smtp.received)
        site.deliver()
        return smtp.wait_for_mail(before + 1)[before]

    return next_mail


@pytest.fixture
def ana(shop, next_mail):
    """Signed up and verified."""
    customer = Customer(shop)
    customer.sign_up()
    customer.post(next_mail().link)
    return customer


@pytest.fixture
def desk(site):
    return lambda path: text_of(staff_client(site).get(f"/ops/{path}", follow_redirects=True))


def code_in(mail):
    return re.search(r"(?m)^[A-Z\d-]{6,}(?=\r?$)", mail.text)[0]


def test_each_mail_works_and_is_known_for_what_it_is(site, shop, ana, next_mail):
    ana.ask_for_reset()
    form = ana.browser.get(next_mail().link, timeout=60).url
    ana.post(form, password1="another good one", password2="another good one")
    logged_in = Customer(shop).post("/accounts/login/", login=ANA, password="another good one")
    phone = Customer(shop, "es")
    phone.ask_for_code()
    by_code = phone.post("/accounts/login/code/confirm/", code=code_in(next_mail()))
    ana.post("/newsletter", readers=1)

    assert logged_in.url == by_code.url == f"{shop}/accounts/email/"
    assert next_mail().message["List-Unsubscribe"] == "<https://shop.example.com/leave>"
    assert [(job.kind, job.status, job.source, job.locale) for job in site.jobs()] == [
        (kind, "sent", "shop", "und") for kind in ("verification", "reset", "sign_in", "newsletter")
    ]


def test_a_code_leaves_ahead_of_a_newsletter(ana, next_mail):
    ana.post("/newsletter", readers=600)

    ana.ask_for_code()

    assert next_mail().recipients == [ANA]


def test_no_code_or_link_shows_anywhere(site, shop, next_mail, desk):
    ana = Customer(shop)
    ana.sign_up()
    link = next_mail().link
    ana.post(link)
    ana.ask_for_code()
    code = code_in(next_mail())
    ana.post("/order", email=ANA, number="482913")
    next_mail()

    key, api = {"Authorization": f"Bearer {key_for(site, 'admin')}"}, site.app.test_client()
    paths = ["emails", "events", *(f"emails/{job.id}" for job in site.jobs())]
    shown = [api.get(f"/api/v1/{path}", headers=key).text for path in paths]
    lists = [shown[0], desk(f"jobs?q={ANA}"), site.cli("jobs", "list", "--csv").output]
    shown += [desk(f"jobs/{job.id}{part}") for job in site.jobs() for part in ("", "/body")]
    shown += [str(site.rows(select(table))) for table in Base.metadata.sorted_tables]

    assert all("Sign-In Code" in text for text in lists)
    for secret in (code, link.rstrip("/").rpartition("/")[2], "order 482913", "On its way"):
        assert [text for text in shown + lists if secret in text] == []


def test_a_double_click_on_reset_is_one_mail_and_the_desk_says_so(site, smtp, ana, desk):
    # allauth's link changes with each second, so only two clicks within one are the same mail.
    wait_for(lambda: ana.ask_for_reset() and site.rows(select(SkippedRequest)), 60)
    site.deliver()

    links = [mail.link for mail in smtp.received[1:]]
    assert len(links) == len(set(links)) == len(site.jobs(kind="reset"))
    assert "no second was made" in desk(f"jobs/{site.jobs()[-1].id}")
    assert "password1" in ana.browser.get(links[-1], timeout=60).text


def test_a_code_ends_with_its_deadline_and_is_not_offered_again(site, smtp, ana, desk):
    smtp.on("rcpt", "451 4.3.0 Try later")
    ana.ask_for_code()
    site.deliver()
    site.travel(minutes=61)
    with site.transaction() as conn:
        expire_overdue(conn)
    smtp.script.clear()
    site.deliver()

    (job,) = site.jobs(kind="sign_in")
    assert (job.status, len(smtp.received)) == ("failed", 1)
    page = desk(f"jobs/{job.id}")
    assert ("It is too late for this one" in page, "Send a copy" in page) == (True, False)


def test_the_rest_is_named_by_the_suggested_rule(site, shop, desk, tmp_path):
    (kinds := tmp_path / "kinds").mkdir()
    site.configure(EMAIL_TEMPLATES_DIR=kinds)
    for number in (1041, 1042, 1043):
        Customer(shop).post("/order", email=f"buyer{number}@example.com", number=number)
    assert "Your order * has shipped" in desk("unnamed")

    assert site.cli("kinds", "suggest", "--write").exit_code == 0
    restarted = start_shop(site.configure(), "django_shop.py")
    Customer(restarted).post("/order", email=ANA, number=1044)

    (kind,) = kinds.iterdir()
    assert [job.kind for job in site.jobs()] == ["message"] * 3 + [kind.name]


def test_the_desk_answers_i_never_got_it(site, smtp, shop, desk):
    smtp.on("rcpt", "550 5.1.1 No such user", to="ana@gmial.com")
    for address in ("ana@gmial.com", "leo@example.com"):
        Customer(shop).sign_up(address)
    site.deliver()
    typo, sent = site.jobs()

    search = desk("jobs?q=ana@gmail.com")
    assert ("No mail is on record" in search, "ana@gmial.com" in search) == (True, True)
    assert "looks like a slip for ana@gmail.com" in desk(f"jobs/{typo.id}")
    assert "We sent an email to leo@example.com" in desk(f"jobs/{sent.id}")
    assert "the mail is in" not in desk(f"jobs/{sent.id}")


def test_the_desk_answers_i_got_it_twice_and_my_link_expired(site, ana, next_mail, desk):
    ana.ask_for_reset()
    next_mail()
    wait_for(lambda: ana.ask_for_reset() and len(site.jobs(kind="reset")) == 2)
    next_mail()
    site.travel(days=4)
    older, newer = (desk(f"jobs/{job.id}") for job in site.jobs(kind="reset"))

    assert "Please use the newest, and ignore the others" in desk(f"address?email={ANA}")
    assert ["A newer mail stands in" in page for page in (older, newer)] == [True, False]
    job = site.jobs()[-1]
    asked, sent = (at.strftime("%-d %B %Y") for at in (job.created_at, job.sent_at))
    assert re.search(f"was asked for on {asked} at .* and sent on {sent} at ", newer)
    assert "We cannot know how long a link or code in it lasts" in newer
