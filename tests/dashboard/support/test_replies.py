"""The replies that are about no one mail, and the language of every reply."""

import re
from html import unescape

import pytest
from sqlalchemy import update

from app import InvalidEmail
from app.base.vocabulary import SkipReason
from app.outbox.models import Event
from app.outbox.recipients import record_skipped
from app.outbox.states import is_probably_delivered
from tests.accounts.visitor import ANA
from tests.dashboard.support.pages import change, offered, part, search
from tests.support.smtp import ACCEPT_THEN_DROP
from tests.support.staff import failed, form_on, text_of

pytestmark = pytest.mark.backend("sqlite")
ADDRESS = f"/ops/address?email={ANA}"
IN_SPANISH = {"Accept-Language": "es"}


def test_an_address_with_no_request_has_a_reply(site, viewer):
    for page in (viewer.get(ADDRESS), search(viewer, ANA)):
        assert f"no record of a request for an email to {ANA}" in part(page, "ticket")

    site.send()

    for page in (viewer.get(ADDRESS), search(viewer, ANA), search(viewer, ANA, status="failed")):
        assert "no record of a request" not in page.text


@pytest.mark.parametrize(
    ("reason", "words"),
    [
        ("invalid", "a fault on our side"),
        ("key_conflict", "a fault on our side"),
        ("rate_limited", "too many requests"),
        ("no_account", "no account had that address"),
        ("already_verified", "already confirmed"),
    ],
)
def test_a_request_that_made_no_mail_has_a_reply(site, viewer, reason, words):
    with site.transaction() as conn:
        record_skipped(conn, ANA, "reset", SkipReason(reason), trigger=None)

    for page in (viewer.get(ADDRESS), search(viewer, ANA)):
        assert re.search(f"{ANA} was asked for on .*{words}", part(page, "ticket"))


def test_one_subject_by_template_and_ready_made_went_out_twice(site, viewer):
    welcome = site.send()
    site.deliver()
    assert "no recent email that went to" in part(viewer.get(ADDRESS), "twice-ticket")

    site.send(None, subject=welcome.subject, text="Hello")
    site.deliver()

    page = viewer.get(ADDRESS)
    assert "2 mails with this subject went out" in part(page, "twice")
    assert "We sent 2 emails with the same subject" in part(page, "twice-ticket")


def test_subjects_are_compared_whole_and_codes_go_by_their_kind(site, viewer):
    def twice_after(subject):
        for code in ("481516", "234200"):
            site.send(None, subject=subject.format(code), text="Hello")
        site.deliver()
        return part(viewer.get(ADDRESS), "twice")

    assert "Nothing went out twice" in twice_after("Order {}")
    assert "went out 2 times" in twice_after("{} is your login code")


def test_a_reply_leaves_a_hidden_code_out_of_the_subject(site, viewer):
    job = site.send(None, subject="481516 is your login code", text="Hello")
    site.deliver()

    page = text_of(viewer.get(f"/ops/jobs/{job.id}"))

    assert page.count("The subject of our email is “… is your login code”") == 2


def test_a_mail_that_we_sent_twice_has_a_reply_on_both_pages(site, smtp, viewer):
    smtp.on("dot", ACCEPT_THEN_DROP, times=1)
    job = site.send("reset")
    site.deliver()
    site.deliver()
    site.wait_for_job(job, status="sent")

    for path in (ADDRESS, f"/ops/jobs/{job.id}"):
        assert "so we sent it again on" in part(viewer.get(path), "twice-ticket")


def test_a_retry_after_a_providers_error_is_told_as_a_possible_double(site, smtp, viewer):
    smtp.on("dot", "451 4.3.0 Try later", times=1)
    job = site.send()
    site.deliver()
    change(site, job, maybe_sent=True)
    with site.transaction() as conn:
        error = update(Event).values(detail={"ending": "temporary", "rule": "provider_error"})
        conn.execute(error.filter_by(type="retry_scheduled"))
    site.travel(minutes=2)
    site.deliver()

    assert "gave an error, but may have taken it" in part(viewer.get(ADDRESS), "twice")


def test_duplicates_do_not_make_the_count_of_requests_untrue(site, viewer):
    for key in "aaabb":
        site.send(dedupe_key=key)
    site.deliver()

    page = viewer.get(ADDRESS)

    assert "went out 2 times, each for a request of its own" in part(page, "twice")
    assert "asked for more than once, and went out 2 times" in part(page, "twice-ticket")


@pytest.mark.parametrize("rule", ["provider_error", "rate_limited"])
def test_a_mail_that_met_an_error_and_was_asked_for_again_may_be_double(site, smtp, viewer, rule):
    first = failed(site, smtp, reply="451 4.3.0 Try later")
    change(site, first, maybe_sent=True, last_rule=rule)
    with site.transaction() as conn:
        error = update(Event).values(detail={"ending": "temporary", "rule": "provider_error"})
        conn.execute(error.filter_by(type="retry_scheduled"))
    assert "Nothing went out twice" in part(viewer.get(ADDRESS), "twice")

    site.send(dedupe_key="again")
    site.deliver()

    page = viewer.get(ADDRESS)
    assert "Up to 2 mails like this one" in part(page, "twice")
    assert "may have sent more than one" in part(page, "twice-ticket")


def test_a_providers_error_does_not_outweigh_a_request_that_got_no_answer(site, smtp):
    job = failed(site, smtp, reply=ACCEPT_THEN_DROP)
    change(site, job, last_rule="provider_error")
    assert is_probably_delivered(site.job(job))

    change(site, job, last_ending="temporary")
    assert not is_probably_delivered(site.job(job))


def test_an_applications_link_is_told_by_when_it_was_asked_for_and_sent(site, viewer):
    reset = site.send(None, subject="Reset your password", text="Hello")
    site.send(None, subject="Your receipt", text="Hello")
    site.deliver()

    page = viewer.get(ADDRESS)

    assert re.search("Reset.*cannot know how long.*asked for on.*sent on", part(page, "links"))
    for each in (page, viewer.get(f"/ops/jobs/{reset.id}")):
        assert re.search("asked for on .* and sent on .*“Reset your", part(each, "link-ticket"))


def test_a_mail_of_unknown_language_is_answered_in_the_members(site, viewer):
    job = site.send(None, subject="Hola", text="Hola")
    path = f"/ops/jobs/{job.id}"

    for headers, start in (({}, "Our email"), (IN_SPANISH, "Nuestro correo")):
        page = viewer.get(path, headers=headers)
        assert part(page, "ticket").startswith(start)
        assert not re.search("mail is in|correo está en", page.text)
    assert "LanguageUnknown" in text_of(viewer.get(path))

    change(site, job, locale="de")
    page = viewer.get(path, headers=IN_SPANISH)
    assert part(page, "ticket").startswith("Our email")
    assert "está en alemán" in page.text


def test_the_chosen_language_survives_each_action(site, smtp, support):
    def press(page, action):
        url = unescape(re.search(rf'action="([^"]*/{action}[^"]*)"', page.text)[1])
        page = support.act(url, **form_on(page, url))
        assert 'id="ticket" class="ticket" lang="es"' in page.text, action
        return page

    page = support.get(f"/ops/jobs/{failed(site, smtp).id}?reply=es")
    for action in ("requeue", "cancel", "copy"):
        page = press(page, action)


def test_a_refusals_cause_and_the_overviews_kinds_are_in_spanish(site, viewer):
    with pytest.raises(InvalidEmail):
        site.send("payment_notice", variables={"amount": "5 €"})
    site.send("payment_notice")

    assert "aviso de pago" in part(viewer.get("/ops/", headers=IN_SPANISH), "kinds")
    refused = part(viewer.get(ADDRESS, headers=IN_SPANISH), "skipped")
    assert re.search(r"Falta un valor[^.]*\. variables.invoice$", refused)


def test_a_request_that_was_refused_for_its_address_is_offered_and_answered(site, viewer):
    for slip in ("ana@gmail,com", "ana@gmail", "leo..diaz@example.com", "mia @example.com"):
        with pytest.raises(InvalidEmail):
            site.send(to=slip)

    assert offered(search(viewer, "ana@gmail.com")) == ["ana@gmail,com", "ana@gmail"]
    assert offered(search(viewer, "leo.diaz@example.com")) == ["leo..diaz@example.com"]
    assert offered(search(viewer, "mia@example.com")) == ["mia @example.com"]
    for page in (viewer.get("/ops/address?email=ana@gmail,com"), search(viewer, "ana@gmail,com")):
        assert "to ana@gmail,com, which cannot receive mail" in part(page, "ticket")
