import re
from html import unescape

import pytest
from sqlalchemy import text

from app import InvalidEmail
from app.base import db
from app.dashboard.support import listing
from app.monitoring.history import history
from app.monitoring.rollups import roll_up
from app.monitoring.windows import DAY
from app.runtime.installation import runtime
from tests.accounts.visitor import ANA, PASSWORD, Visitor
from tests.dashboard.support.pages import change, listed, main_action, offered, part, search
from tests.support.smtp import ACCEPT_THEN_DROP
from tests.support.staff import failed, staff_client, text_of

FRESH_LINK = "/ops/address/fresh-link"
on_sqlite = pytest.mark.backend("sqlite")


@pytest.fixture
def page_of(support):
    return lambda address=ANA: support.get("/ops/address", query_string={"email": address})


def test_it_shows_the_mail_and_the_requests_that_made_none(site, page_of):
    job = site.send()
    site.send()
    site.send(to="ana@exampel.com")
    Visitor(site).post("/forgot", email=ANA)

    page = page_of("Ana <ANA@example.com>")

    assert listed(page) == [job.id]
    assert "so no second was made" in part(page, "skipped")
    assert "made no mail. This address had no account" in part(page, "never")
    assert "Nothing went out twice" in part(page, "twice")
    assert offered(page) == ["ana@exampel.com"]


@on_sqlite
def test_a_suppression_is_explained_and_can_be_lifted(site, smtp, support, page_of):
    smtp.on("rcpt", "550 5.1.1 No such user")
    site.send()
    site.deliver()
    page = page_of()
    assert "This address is suppressed" in text_of(page)
    assert "provider keeps a list of its own" in text_of(page)

    form = re.search(r'action="/ops/suppressions/lift".*?</form>', page.text, re.DOTALL)[0]
    fields = {k: unescape(v) for k, v in re.findall(r'name="(\w+)" value="([^"]*)"', form)}
    after = support.act("/ops/suppressions/lift", **fields)

    assert after.request.path == "/ops/address"
    assert "This address is suppressed" not in text_of(after)


@on_sqlite
def test_got_it_twice_names_two_requests_but_not_two_different_mails(site, page_of):
    for invoice in ("1", "2"):
        site.send("payment_notice", variables={"amount": "5 €", "invoice": invoice})
    site.deliver()
    assert "Nothing went out twice" in part(page_of(), "twice")

    site.send(dedupe_key="a", trigger="signup")
    site.send(dedupe_key="b", trigger="import")
    site.deliver()
    assert re.search("went out 2 times, each.*import.*signup", part(page_of(), "twice"))


def test_got_it_twice_names_a_resend_a_requeue_and_a_copy(site, smtp, support, page_of):
    smtp.on("dot", ACCEPT_THEN_DROP, times=1)
    job = site.send()
    site.deliver()
    assert "Nothing went out twice" in part(page_of(), "twice")

    support.act(f"/ops/jobs/{job.id}/requeue")
    site.deliver()
    assert "support@staff.example.com requeued it" in part(page_of(), "twice")

    support.act(f"/ops/jobs/{job.id}/copy")
    site.deliver()
    assert "Staff sent a copy" in part(page_of(), "twice")

    smtp.on("dot", ACCEPT_THEN_DROP, times=1)
    reset = site.send("reset")
    site.deliver()
    site.deliver()
    site.wait_for_job(reset, status="sent")
    assert "to be safe we sent it again" in part(page_of(), "twice")
    assert len(smtp.received) == 5


def test_my_link_expired_says_when_each_was_used_ran_out_or_ended(site, smtp, page_of):
    ana = Visitor(site)
    ana.sign_up()
    site.deliver()
    assert "has not been used, and works until" in part(page_of(), "links")

    site.travel(hours=25)
    support = staff_client(site, "support")
    expired = support.get(f"/ops/jobs/{site.jobs()[0].id}")
    assert re.search("expired on.*spam", part(expired, "ticket"))
    assert "spam folder" in part(expired, "story")
    assert main_action(expired) == "Send a fresh verification"

    for _ in range(2):
        support.act(FRESH_LINK, email=ANA)
        site.deliver()
        site.travel(minutes=2)
    ana.post(smtp.wait_for_mail(3)[-1].link, name="Ana", password=PASSWORD)

    page = support.get(f"/ops/address?email={ANA}")
    assert re.search("was used on.*stopped working on.*ran out on", part(page, "links"))
    assert main_action(page) == "Send a password reset"


def test_a_fresh_link_is_audited_and_a_double_click_sends_one(site, smtp, support):
    Visitor(site).sign_up()
    site.deliver()
    site.travel(minutes=2)

    first, second = support.act(FRESH_LINK, email=ANA), support.act(FRESH_LINK, email=ANA)
    site.deliver()

    assert "Made a fresh verification mail" in text_of(first)
    assert "no other was made" in text_of(second)
    assert len(smtp.received) == 2
    audited = site.rows(text("SELECT actor, action, target FROM audit_entries"))
    assert audited[0] == ("staff:support@staff.example.com", "send_fresh_link", ANA)


@on_sqlite
def test_a_fresh_link_needs_an_account_and_the_support_role(site, support, viewer):
    assert "no account with this address" in text_of(support.act(FRESH_LINK, email=ANA))
    assert viewer.act(FRESH_LINK, email=ANA).status_code == 403
    assert site.jobs() == []


def test_a_bad_address_or_cursor_is_refused_with_its_cause(viewer):
    for query, cause in [
        ("", "Enter an email address"),
        ("email=ana", "has no @"),
        ("email=a%00@example.com", "unreadable"),
        (f"email={ANA}&cursor=x", "is broken"),
    ]:
        response = viewer.get(f"/ops/address?{query}")
        assert (response.status_code, cause in text_of(response)) == (400, True), query


def test_never_got_it_shows_a_failed_mail_however_much_came_after(site, smtp, page_of, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)
    failed(site, smtp, "payment_notice", dedupe_key="invoice-1")
    site.send("marketing")
    site.deliver()

    assert re.search("Payment notice Failed.*not sent.*Marketing Sent", part(page_of(), "never"))

    site.send("payment_notice", dedupe_key="invoice-1", replace=True)
    site.deliver()
    assert "Failed" not in part(page_of(), "never")


def test_never_got_it_gives_the_cause_of_a_refused_request(site, page_of):
    with pytest.raises(InvalidEmail):
        site.send("payment_notice", variables={"amount": "5 €"})
    site.send("marketing")

    assert re.search("payment notice mail.*made no mail.*invoice", part(page_of(), "never"))


@on_sqlite
def test_got_it_twice_sees_through_a_greeting_and_ignores_what_bounced(site, page_of):
    notice = {"amount": "5 €", "invoice": "INV-70"}
    first = site.send("payment_notice", variables=notice)
    site.send("payment_notice", variables=notice | {"name": "Ana"})
    site.deliver()
    assert "went out 2 times, each for a request" in part(page_of(), "twice")

    change(site, first, delivery="bounced")
    assert "Nothing went out twice" in part(page_of(), "twice")

    for body in ("One", "Two"):
        site.send(None, subject="Your receipt", text=body)
    site.deliver()
    assert "2 mails with this subject went out" in part(page_of(), "twice")


@on_sqlite
def test_a_new_link_is_a_second_mail_only_while_the_first_still_works(site, smtp, support, page_of):
    ana = Visitor(site)
    ana.sign_up()
    site.deliver()
    ana.post(smtp.received[-1].link, name="Ana", password=PASSWORD)
    site.deliver()

    def reset():
        support.act(FRESH_LINK, email=ANA)
        site.deliver()
        return part(page_of(), "twice")

    reset()
    ana.post(smtp.received[-1].link, password=PASSWORD)
    site.travel(minutes=10)
    assert "Nothing went out twice" in reset()
    site.travel(hours=2)
    assert "Nothing went out twice" in reset()
    site.travel(minutes=2)
    assert "went out 2 times, each for a request" in reset()


@on_sqlite
def test_no_fresh_link_is_offered_to_a_mistyped_address(site, page_of):
    Visitor(site).sign_up("lucia@gmial.com")

    page = page_of("lucia@gmial.com")

    assert "slip for lucia@gmail.com" in text_of(page)
    assert main_action(page) is None


def test_duplicates_avoided_leaves_out_unsent_mail_and_staffs_own_clicks(site, smtp, support):
    def avoided():
        with site.transaction() as conn:
            figure = history(conn, DAY, db.now(conn)).total.duplicates_avoided
        return figure, listed(search(support, figure="duplicates_avoided"))

    Visitor(site).sign_up()
    support.act(FRESH_LINK, email=ANA)
    kept, dropped = site.send(), site.send(to="leo@example.com")
    for job in (kept, dropped, dropped):
        site.send(to=job.to)
    assert avoided() == (3, [dropped.id, kept.id])

    site.travel(hours=3)
    while roll_up(site.engine, runtime(site.app).settings):
        pass
    support.act(f"/ops/jobs/{dropped.id}/cancel")
    site.deliver()
    for _ in range(2):
        support.act(f"/ops/jobs/{kept.id}/copy")
    assert avoided() == (1, [kept.id])
