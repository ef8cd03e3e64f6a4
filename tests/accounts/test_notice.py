import html
import re

import pytest
from sqlalchemy import select, update

from app.accounts.models import Link
from app.base.vocabulary import SuppressionReason
from app.outbox.models import Job
from app.outbox.suppressions import suppress
from app.outbox.transitions import expire_overdue
from tests.accounts.visitor import ANA, PASSWORD, Visitor, at_once, stage, words
from tests.providers.webhooks import News, connect
from tests.support.smtp import ACCEPT_THEN_DROP

TRY_LATER = "451 4.3.0 Try later"
sqlite = pytest.mark.backend("sqlite")


def polling(visitor):
    found = re.search(r'hx-get="(.+?)" hx-trigger="(.+?)"', visitor.get(visitor.status_url).text)
    return found and (html.unescape(found[1]), found[2])


def test_the_notice_follows_the_mail_to_a_confirmation_elsewhere(site, smtp, ana, next_link):
    smtp.on("rcpt", "451 4.3.0 Try later", times=1)
    assert stage(ana.sign_up()) == "queued"
    site.deliver()
    assert ana.stage == "delayed"
    site.travel(minutes=2)
    link = next_link()
    assert ana.stage == "sent"

    Visitor(site).post(link, password=PASSWORD)

    assert ana.stage == "confirmed"
    assert polling(ana) is None


@sqlite
def test_a_mail_that_no_worker_takes_is_called_delayed(site, ana):
    ana.sign_up()
    site.travel(seconds=31)

    assert ana.stage == "delayed"


@sqlite
def test_the_notice_reflects_what_the_provider_reports(site, ana):
    ana.sign_up()
    site.deliver()
    shown = {}
    for delivery in ("delivered", "bounced", "withheld", "complained"):
        with site.transaction() as conn:
            conn.execute(update(Job).values(delivery=delivery))
        shown[delivery] = ana.stage

    assert shown == {
        "delivered": "delivered",
        "bounced": "undeliverable",
        "withheld": "undeliverable",
        "complained": "delivered",
    }


@sqlite
def test_a_suppressed_address_reads_like_one_that_bounced(site, smtp, ana):
    smtp.on("rcpt", "550 5.1.1 No such user")
    with site.transaction() as conn:
        suppress(conn, "eva@example.com", SuppressionReason.MANUAL, actor="test")
    suppressed = words(ana.sign_up("eva@example.com"))
    ana.sign_up()
    site.deliver()

    assert words(ana.get(ana.status_url)) == suppressed.replace("eva@", "ana@")
    assert "Could not be delivered" in suppressed


@sqlite
def test_an_unknown_outcome_reads_the_same_for_both_kinds(site, smtp, member, ana):
    smtp.on("dot", ACCEPT_THEN_DROP)
    eva = Visitor(site)
    ana.sign_up()
    eva.sign_up("eva@example.com")
    site.deliver()

    assert [job.maybe_sent for job in site.jobs()[-2:]] == [True, True]
    assert ana.stage == eva.stage == "sent"


@sqlite
def test_a_strangers_signup_is_not_confirmed_by_the_owners_link(site, ana, next_link):
    stranger = Visitor(site)
    stranger.sign_up(name="Not Ana")
    site.deliver()
    site.travel(minutes=2)
    ana.sign_up(name="Ana")

    assert "Hello, Ana" in words(ana.post(next_link(), password=PASSWORD))
    assert (ana.stage, stranger.stage) == ("confirmed", "sent")


@sqlite
def test_signing_up_again_after_confirming_starts_afresh(member):
    assert stage(member.sign_up()) == "queued"


def test_only_the_browser_that_signed_up_sees_the_notice(site, ana):
    ana.sign_up()
    other, url = Visitor(site), ana.status_url

    for page in (other.get(url), other.get(f"{url}/notice"), other.post(f"{url}/resend")):
        assert (page.status_code, ANA in page.text) == (404, False)
    assert ANA not in other.get(f"/signup?correct={url.rpartition('/')[2]}").text
    assert ana.get("/signup/status/%00").status_code == 404


@sqlite
def test_polling_swaps_only_on_a_change_slows_down_and_stops(site, ana):
    ana.sign_up()
    url, pace = polling(ana)
    assert (pace, ana.get(url).status_code) == ("every 1s", 204)

    site.deliver()
    assert stage(ana.get(url)) == "sent"
    url, pace = polling(ana)
    assert pace == "every 5s"

    site.travel(minutes=31)
    last = ana.get(url)
    assert (stage(last), "hx-get" in last.text) == ("sent", False)
    assert "This page has stopped updating" in words(last)


@sqlite
def test_a_typo_gets_a_suggestion_but_is_not_blocked(site, ana):
    assert "Did you mean ana@gmail.com" in words(ana.sign_up("ana@gmial.com"))
    assert [job.recipient for job in site.jobs()] == ["ana@gmial.com"]


@sqlite
def test_wrong_address_leads_to_the_form_as_it_was_filled_in(ana):
    page = ana.sign_up(name="Ana")

    form = ana.get(re.search(r'href="([^"]+)">Wrong address\?', page.text)[1]).text

    assert f'value="{ANA}"' in form
    assert 'value="Ana"' in form


def test_resend_explains_its_cooldown_and_then_sends_once_for_two_taps(site, ana):
    ana.sign_up()
    site.deliver()
    site.travel(seconds=20)

    assert re.search(r"moments ago\. You can ask for another in (40|[23]\d) s", words(ana.resend()))
    assert len(site.jobs()) == 1

    site.travel(seconds=41)
    pages = at_once(*(lambda t=t: t.post(f"{ana.status_url}/resend") for t in (ana, ana.twin())))
    assert [stage(page) for page in pages] == ["queued", "queued"]
    assert [job.trigger for job in site.jobs()] == ["signup", "resend"]


@sqlite
def test_resend_hurries_a_waiting_retry(site, smtp, ana):
    smtp.on("rcpt", "451 4.3.0 Try later", times=1)
    ana.sign_up()
    site.deliver()

    ana.resend()
    site.deliver()

    assert [(job.status, job.attempts) for job in site.jobs()] == [("sent", 2)]


def run_out_of_retries(site):
    while site.jobs(status="pending"):
        site.deliver()
        site.travel(minutes=6)


@pytest.mark.parametrize(
    ("reply", "dismissed", "expected"),
    [
        (TRY_LATER, False, "We could not send it. Try again"),
        (TRY_LATER, True, "We could not send it. Try again"),
        ("550 5.1.1 No such user", False, "Check the address for a typo"),
        ("550 5.1.1 No such user", True, "Check the address for a typo"),
    ],
)
def test_only_a_refusal_blames_the_address(site, smtp, ana, reply, dismissed, expected):
    smtp.on("rcpt", reply)
    ana.sign_up()
    run_out_of_retries(site)
    if dismissed:
        assert site.cli("jobs", "cancel", site.jobs()[0].id).exit_code == 0

    assert expected in words(ana.get(f"{ana.status_url}/notice"))


def test_mail_that_we_could_not_send_uses_up_no_limit(site, ana):
    ana.sign_up()
    for _ in range(7):
        with site.transaction() as conn:
            conn.execute(update(Job).values(deadline_at=Job.created_at))
            expire_overdue(conn)
        assert ana.stage == "not_sent"
        assert stage(ana.resend()) == "queued"

    assert len(site.jobs()) == 8


def correct(visitor, **fields):
    link = re.search(r'href="([^"]+)">Wrong address\?', visitor.get(visitor.status_url).text)[1]
    notice = re.search(r'name="correct" value="(\w+)"', visitor.get(link).text)[1]
    return visitor.sign_up(correct=notice, **fields)


def test_correcting_the_address_cancels_the_waiting_mail(site, smtp, ana):
    smtp.on("rcpt", TRY_LATER, times=1)
    ana.sign_up("ana@gmial.com")
    site.deliver()

    correct(ana, email="ana@gmail.com")
    site.travel(minutes=5)
    site.deliver()

    assert [(job.recipient, job.status) for job in site.jobs()] == [
        ("ana@gmial.com", "cancelled"),
        ("ana@gmail.com", "sent"),
    ]


def test_a_corrected_name_is_kept(site, ana, next_link):
    ana.sign_up(name="Anna")

    correct(ana, name="Ana")

    assert 'value="Ana"' in ana.get(next_link()).text


def test_a_stranger_can_neither_rename_nor_cancel_the_owners_mail(site, ana, next_link):
    ana.sign_up(name="Ana")
    stranger = Visitor(site)
    stranger.sign_up(name="Not Ana")

    correct(stranger, name="Still not Ana")
    correct(stranger, email="eva@example.com")
    site.deliver()

    assert ana.stage == "sent"
    assert site.rows(select(Link.name).filter_by(job_id=site.jobs()[0].id)) == [("Ana",)]


def test_an_out_of_office_reply_leaves_the_notice_at_delivered(site):
    ses, ana = connect(site, "ses"), Visitor(site)
    ana.sign_up()
    site.deliver()
    job_id = site.jobs()[0].id
    ses.tell("delivered", job_id=job_id)
    reply = ses.event(News("soft", job_id=job_id, text=""))
    reply["bounce"] |= {"bounceType": "Undetermined", "bounceSubType": "Undetermined"}

    assert ses.post(reply).status_code == 200
    assert ana.stage == "delivered"


def test_correcting_the_address_ends_its_links_and_its_notice(site, ana, next_link):
    ana.sign_up(name="Ana García")
    links, typos_notice = [next_link()], ana.status_url
    ana.post("/forgot", email=ANA)
    links.append(next_link())

    correct(ana, email="eva@example.com", name="Ana García")

    stranger = Visitor(site)
    for link in links:
        for page in (stranger.get(link), stranger.post(link, password=PASSWORD)):
            assert (page.status_code, "García" in page.text) == (404, False)
    assert stage(ana.post(f"{typos_notice}/resend")) == "withdrawn"
    assert len(site.jobs(recipient=ANA)) == 2
    site.deliver()
    stranger.post("/forgot", email=ANA)
    page = stranger.get(next_link())
    assert (page.status_code, "García" in page.text) == (200, False)


@sqlite
def test_a_link_that_another_browser_asked_for_stays_but_loses_the_name(site, ana, next_link):
    ana.sign_up(name="Ana García")
    link, owner = next_link(), Visitor(site)
    owner.sign_up()

    correct(ana, email="eva@example.com")

    assert "García" not in owner.get(link).text
    assert owner.post(link, password=PASSWORD).request.path == "/account"


@sqlite
def test_going_back_to_the_first_address_sends_a_live_link_at_once(site, smtp, ana, next_link):
    ana.sign_up()
    next_link()
    correct(ana, email="eva@example.com")

    correct(ana, email=ANA)

    assert ana.post(next_link(), password=PASSWORD).request.path == "/account"
    assert ana.stage == "confirmed"


@pytest.mark.parametrize("has_account", [False, True])
def test_a_lost_reply_starts_the_cooldown(site, smtp, ana, has_account, request):
    if has_account:
        request.getfixturevalue("member")
    smtp.on("dot", ACCEPT_THEN_DROP)
    ana.sign_up()
    site.deliver()
    while site.jobs(status="pending"):
        site.travel(seconds=10)
        site.deliver()
    jobs = len(site.jobs())

    for _ in range(2):
        assert "We sent one moments ago" in words(ana.resend())
    assert len(site.jobs()) == jobs
    site.travel(seconds=61)
    assert stage(ana.resend()) == "queued"


@pytest.mark.parametrize(
    ("asks_here", "opens_here", "expected"),
    [(True, False, "confirmed"), (False, True, "confirmed"), (False, False, "sent")],
)
def test_a_signup_that_is_finished_through_forgot_keeps_its_name(
    site, ana, next_link, asks_here, opens_here, expected
):
    ana.sign_up(name="Ana")
    next_link()
    (ana if asks_here else Visitor(site)).post("/forgot", email=ANA)

    page = (ana if opens_here else Visitor(site)).post(next_link(), password=PASSWORD)

    assert "Hello, Ana" in words(page)
    # A browser that had no part in that link may be a stranger's.
    assert ana.stage == expected


@sqlite
def test_a_full_mailbox_is_named_while_it_lasts_and_when_it_ends(site, smtp, ana):
    smtp.on("rcpt", "452 4.2.2 Mailbox full")
    ana.sign_up()
    site.deliver()
    assert "Your mailbox is full" in words(ana.get(ana.status_url))

    run_out_of_retries(site)

    assert "Your mailbox was full. Make room" in words(ana.get(ana.status_url))
