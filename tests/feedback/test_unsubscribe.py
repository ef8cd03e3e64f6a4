import base64

import pytest
from sqlalchemy import delete

from app.addresses.normal_form import address_hash
from app.feedback.tokens import unsubscribe_url
from app.outbox.models import Job
from app.runtime.installation import runtime
from tests.feedback.state import blank_recipient, stops
from tests.support.browser import serious_axe_findings

ANA = "ana@example.com"
UNSUBSCRIBED = {(ANA, "marketing", "unsubscribed")}
sqlite = pytest.mark.backend("sqlite")


def link_in(mail):
    return mail.message["List-Unsubscribe"].strip("<>")


def mailed_link(site, smtp, **fields):
    job = site.send("marketing", **fields)
    site.deliver()
    return job, link_in(smtp.received[-1])


def one_click(site, link):
    """As a mailbox provider does it: no cookie, no CSRF token."""
    form = {"List-Unsubscribe": "One-Click"}
    return site.app.test_client().post(link, data=form, content_type="multipart/form-data")


@sqlite
def test_only_unsubscribable_mail_has_the_headers_and_the_footer_link(site, smtp):
    site.send("payment_notice")
    _, link = mailed_link(site, smtp)

    notice, marketing = smtp.received
    assert link.startswith(f"{site.url}/unsubscribe/")
    assert f"\r\nList-Unsubscribe: <{link}>\r\n".encode() in marketing.raw
    assert marketing.message["List-Unsubscribe-Post"] == "List-Unsubscribe=One-Click"
    assert link in marketing.text
    assert link in marketing.html
    assert b"List-Unsubscribe" not in notice.raw


@sqlite
def test_every_attempt_has_the_same_link_and_it_shows_nothing_of_the_address(site, smtp):
    smtp.on("dot", "451 4.3.0 Try again later", times=1)
    job = site.send("marketing")
    site.deliver()
    site.travel(minutes=5)
    site.deliver()

    link = link_in(smtp.received[0])
    with site.app.app_context():
        assert link == unsubscribe_url(runtime().settings, site.job(job))
    sealed = base64.urlsafe_b64decode(link.rpartition("/")[2] + "==")
    assert ANA.encode() not in sealed
    assert bytes.fromhex(address_hash(ANA)) not in sealed


def test_get_shows_and_post_stops_marketing_alone(site, smtp):
    job, link = mailed_link(site, smtp)
    waiting = site.send("marketing", dedupe_key="next week")

    assert "<form" in site.app.test_client().get(link).text
    assert stops(site) == set()
    assert one_click(site, link).status_code == one_click(site, link).status_code == 200

    assert stops(site) == UNSUBSCRIBED
    assert [event.type for event in site.events(job)].count("unsubscribed") == 1
    reset = site.send("reset")
    site.deliver()
    assert (site.job(waiting).reason, site.job(reset).status) == ("unsubscribed", "sent")


@sqlite
def test_a_link_works_for_as_long_as_its_key_is_listed(site, smtp):
    _, link = mailed_link(site, smtp)
    old_key = site.settings["SECRET_KEY"]

    assert one_click(site.configure(SECRET_KEY="another key altogether"), link).status_code == 404
    assert one_click(site.configure(SECRET_KEY_FALLBACKS=old_key), link).status_code == 200
    assert stops(site) == UNSUBSCRIBED


@sqlite
@pytest.mark.parametrize("fate", ["pruned", "erased"])
def test_a_link_outlives_its_job_and_brings_no_address_back(site, smtp, fate):
    job, link = mailed_link(site, smtp)
    blank_recipient(site, job)
    if fate == "pruned":
        with site.transaction() as conn:
            conn.execute(delete(Job))

    assert "You are unsubscribed" in one_click(site, link).text

    assert stops(site) == {(None, "marketing", "unsubscribed")}
    assert site.send("marketing", dedupe_key="later").reason == "unsubscribed"


@sqlite
def test_a_damaged_link_says_so_in_the_browsers_language(site, smtp):
    job, link = mailed_link(site, smtp)
    base, _, token = link.rpartition("/")

    for damaged in [token[:-1], token[:-4], token.swapcase(), token + "!x", job.id, "é", "A", "AA"]:
        response = site.app.test_client().post(
            f"{base}/{damaged}", headers={"Accept-Language": "es-MX"}
        )
        assert response.status_code == 404
        assert "Este enlace no funciona" in response.text
    assert stops(site) == set()


@sqlite
def test_a_person_unsubscribes_in_the_language_of_the_mail(site, smtp, open_page):
    _, link = mailed_link(site, smtp, locale="es")
    site.serve()
    page = open_page(phone=True)

    page.goto(link)
    assert page.locator("html").get_attribute("lang") == "es"
    assert "a***@example.com" in page.inner_text("main")
    assert serious_axe_findings(page) == []
    page.get_by_role("button", name="Darme de baja").click()

    page.get_by_role("heading", name="Te has dado de baja").wait_for()
    assert stops(site) == UNSUBSCRIBED
    page.get_by_role("button", name="Deshacer").click()
    page.get_by_role("heading", name="Has vuelto a suscribirte").wait_for()
    assert stops(site) == set()
    assert page.errors == []


def test_a_link_works_with_the_punctuation_that_a_mail_client_added(site, smtp):
    _, link = mailed_link(site, smtp)

    assert {one_click(site, link + added).status_code for added in (".", ")", ").", ">", "/")} == {
        200
    }
    assert stops(site) == UNSUBSCRIBED


def test_undo_takes_back_an_unsubscribe_and_nothing_else(site, smtp):
    job, link = mailed_link(site, smtp)
    client = site.app.test_client()
    assert 'name="undo"' in one_click(site, link).text

    assert "You are subscribed again" in client.post(link, data={"undo": 1}).text
    assert site.events(job)[-1].type == "resubscribed"
    assert site.send("marketing", dedupe_key="next week").status == "pending"

    site.cli("suppressions", "add", ANA, "--scope", "marketing")
    assert 'name="undo"' not in client.post(link, data={"undo": 1}).text
    assert stops(site) == {(ANA, "marketing", "manual")}
