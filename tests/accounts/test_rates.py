import re

import pytest
from sqlalchemy import select

from app.accounts import pages
from app.accounts.models import User
from app.outbox.models import SkippedRequest
from app.web import limits
from tests.accounts.test_notice import run_out_of_retries
from tests.accounts.visitor import ANA, Visitor, words
from tests.support.ports import free_port

sqlite = pytest.mark.backend("sqlite")
REFUSED = select(SkippedRequest.address, SkippedRequest.kind, SkippedRequest.trigger).where(
    SkippedRequest.reason == "rate_limited"
)


def resend_slowly(site, visitor, times):
    for _ in range(times):
        site.deliver()
        site.travel(seconds=61)
        page = visitor.resend()
    return page


def test_the_seventh_mail_in_an_hour_is_refused_and_recorded(site, ana):
    ana.sign_up()

    page = resend_slowly(site, ana, 6)

    assert page.status_code == 429
    assert re.search(r"Try again in (5\d|60) minutes", words(page))
    assert 3000 < int(page.headers["Retry-After"]) <= 3600
    assert len(site.jobs()) == 6
    assert site.rows(REFUSED) == [(ANA, "verification", "resend")]


@sqlite
def test_the_limits_can_be_turned_off(site):
    ana = Visitor(site.configure(RATELIMIT_ENABLED="false"))
    ana.sign_up()

    assert resend_slowly(site, ana, 7).status_code == 200
    assert len(site.jobs()) == 8


@sqlite
def test_an_office_can_sign_up_together_but_a_flood_is_stopped(site, ana):
    codes = [ana.sign_up(f"person{n}@example.com").status_code for n in range(60)]
    refused = ana.sign_up(name="Ana")

    assert (set(codes), refused.status_code) == ({200}, 429)
    assert f'value="{ANA}"' in refused.text
    assert site.rows(select(User).where(User.address == ANA)) == []
    assert site.rows(REFUSED) == [(ANA, "verification", "signup")]
    assert Visitor(site, ip="192.0.2.2").sign_up().status_code == 200


@sqlite
def test_forgot_limits_its_mail_and_answers_alike_with_and_without_an_account(
    site, member, ana, monkeypatch
):
    monkeypatch.setattr(pages, "FORGOT_TAKES_SECONDS", 0)
    answers = set()
    for _ in range(11):
        for address in (ANA, "nobody@example.com"):
            page = ana.post("/forgot", email=address)
            answers.add((page.status_code, re.sub(r"\d+ s|\S+@\S+", "", words(page))))
        site.deliver()
        site.travel(seconds=61)

    assert [code for code, _ in answers] == [200]
    assert len(site.jobs(kind="reset")) == 10
    assert site.rows(REFUSED) == [(ANA, "reset", "forgot")]


def test_taps_on_forgot_during_an_outage_lock_nobody_out(
    site, smtp, member, ana, next_link, monkeypatch
):
    monkeypatch.setattr(pages, "FORGOT_TAKES_SECONDS", 0)
    smtp.on("rcpt", "451 4.3.0 Try later", times=44)
    for _ in range(11):
        ana.post("/forgot", email=ANA, resend=1)
        page = ana.post("/forgot", email=ANA, resend=1)
        run_out_of_retries(site)
    assert {job.status for job in site.jobs(kind="reset")} == {"cancelled", "failed"}
    assert (page.status_code, "on its way" in words(page)) == (200, False)

    ana.post("/forgot", email=ANA, resend=1)

    assert "/reset/" in next_link()


@sqlite
def test_wrong_passwords_stop_that_client_but_not_the_owner(site, member):
    other = Visitor(site, ip="192.0.2.9")

    assert [other.log_in(password="wrong").status_code for _ in range(11)] == [422] * 10 + [429]
    assert member.log_in().status_code == 200


@sqlite
def test_an_ipv6_network_is_one_client(site):
    def client(address):
        with site.app.test_request_context(environ_base={"REMOTE_ADDR": address}):
            return limits.client()

    assert client("2001:db8::1") == client("2001:db8::2") != client("2001:db8:0:1::1")
    assert client("::ffff:192.0.2.1") == client("192.0.2.1") == "192.0.2.1"


@sqlite
def test_signup_and_its_limits_work_while_redis_is_away(site):
    ana = Visitor(site.configure(REDIS_URL=f"redis://127.0.0.1:{free_port()}/0"))

    assert ana.sign_up().status_code == 200
    assert [ana.log_in().status_code for _ in range(11)][-2:] == [422, 429]
    assert len(site.jobs()) == 1
