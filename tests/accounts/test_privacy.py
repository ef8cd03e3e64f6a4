"""Nothing public tells who has an account, and no log holds a token."""

import hashlib
import re
from functools import partial
from types import SimpleNamespace
from urllib.request import Request, urlopen

import pytest
from sqlalchemy import select

from app.accounts import pages as views
from app.outbox.models import SkippedRequest
from tests.accounts.visitor import ANA, PASSWORD, Visitor
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("sqlite")

UNVERIFIED, UNKNOWN = "eva@example.com", "ida@example.com"


@pytest.fixture
def addresses(site, member):
    Visitor(site).sign_up(UNVERIFIED)
    site.deliver()
    site.travel(minutes=5)
    return ANA, UNVERIFIED, UNKNOWN


def as_seen(page, address):
    """Every header and byte of the answers, but for what is random or the time."""
    seen = "".join(f"{r.status}{r.headers}{r.text}" for r in (*page.history, page))
    noise = r'[0-9a-f]{16,32}|name="csrf_token" value=".+?"|\d\d:\d\d:\d\d|cooldown="\d+|in \d+ s'
    return re.sub(noise, "", seen.replace(address, ""))


def test_signup_looks_the_same_for_every_address(site, addresses):
    seen = set()
    for address in addresses:
        visitor = Visitor(site)
        queued = visitor.sign_up(address)
        site.deliver()
        pages = (queued, visitor.get(visitor.status_url), visitor.resend())
        seen.add(tuple(as_seen(page, address) for page in pages))

    assert len(seen) == 1
    assert [job.kind for job in site.jobs()[-3:]] == ["account_exists", *["verification"] * 2]


def test_forgot_looks_the_same_for_every_address_and_support_can_tell(site, addresses):
    seen = {as_seen(Visitor(site).post("/forgot", email=a), a) for a in addresses}

    assert len(seen) == 1
    assert [job.kind for job in site.jobs(trigger="forgot")] == ["reset", "verification"]
    skipped = select(SkippedRequest.address, SkippedRequest.kind, SkippedRequest.reason)
    assert site.rows(skipped) == [(UNKNOWN, "reset", "no_account")]


def test_a_forgot_between_signups_does_not_tell_addresses_apart(site, addresses):
    seen = set()
    for address in addresses:
        visitor = Visitor(site)
        sign_up = partial(visitor.sign_up, address)
        forgot = partial(visitor.post, "/forgot", email=address)
        pages = []
        for step, seconds_after in [
            (sign_up, 65),
            (forgot, 30),
            (sign_up, 35),
            (visitor.resend, 0),
        ]:
            pages.append(as_seen(step(), address))
            site.deliver()
            site.travel(seconds=seconds_after)
        seen.add(tuple(pages))

    assert len(seen) == 1


def test_forgot_does_not_answer_early_when_there_is_no_mail_to_queue(ana, monkeypatch):
    waits = []
    monkeypatch.setattr(views, "time", SimpleNamespace(monotonic=lambda: 0, sleep=waits.append))

    ana.post("/forgot", email=UNKNOWN)

    assert waits == [views.FORGOT_TAKES_SECONDS]


def test_a_failed_login_looks_and_costs_the_same_for_every_address(site, addresses, monkeypatch):
    costs, scrypt = [], hashlib.scrypt

    def counted(password, *, salt, **cost):
        costs.append(cost)
        return scrypt(password, salt=salt, **cost)

    monkeypatch.setattr(hashlib, "scrypt", counted)

    seen = {as_seen(Visitor(site).log_in(a, "a wrong password"), a) for a in addresses}

    assert len(seen) == 1
    assert costs == [costs[0]] * 3


def test_the_readable_session_cookie_holds_only_the_csrf_token(member):
    with member.client.session_transaction() as session:
        assert [*session] == ["csrf_token"]


def test_gunicorns_access_log_holds_no_token(site, member, ana, next_link):
    ana.sign_up(UNKNOWN)
    links = [next_link()]
    ana.post("/forgot", email=ANA)
    links.append(next_link())
    web = site.start_web("--access-logfile=-")

    for link in links:
        for url in (link, f"{link}).", f"{site.url}/static/public.css"):
            with urlopen(Request(url, headers={"Referer": link}), timeout=60) as page:
                assert page.status == 200

    wait_for(lambda: web.output.count('"GET /') == 6)
    assert "GET /verify/[hidden]" in web.output
    for secret in (*(link.rpartition("/")[2] for link in links), PASSWORD):
        assert secret not in web.output
