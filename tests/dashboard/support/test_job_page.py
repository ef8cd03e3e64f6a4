import re
from datetime import UTC, datetime, timedelta
from html import unescape

import pytest

from app.base import db
from app.base.vocabulary import (
    Delivery,
    Ending,
    EventType,
    Reason,
    SkipReason,
    Status,
    SuppressionReason,
)
from app.dashboard.support import sentences, timeline
from app.dashboard.support.situations import Phase
from app.dispatch import pauses
from app.feedback.bounces import judge
from app.outbox import leases
from app.outbox.events import NewEvent, append
from app.outbox.states import STATES
from app.outbox.suppressions import suppress
from app.providers.reports import Hardness, Report
from tests.accounts.visitor import Visitor
from tests.dashboard.support.pages import change, main_action, part, with_a_worker
from tests.support.site import LINK
from tests.support.smtp import ACCEPT_THEN_DROP
from tests.support.staff import text_of

on_sqlite = pytest.mark.backend("sqlite")
HARD = Hardness.HARD


@pytest.fixture
def page_of(support):
    def page_of(job):
        response = support.get(f"/ops/jobs/{job.id}")
        assert response.status_code == 200
        assert "{time}" not in response.text
        return response

    return page_of


def report(site, job, type, **detail):
    with site.transaction() as conn:
        append(conn, [NewEvent(job.id, db.now(conn), type, "provider:ses", detail=detail or None)])


def test_every_word_of_the_vocabulary_has_its_sentence():
    states = {*Status, *Reason, *Delivery}

    assert set(STATES) == states
    assert set(sentences.VERDICTS) == {*states, *Phase} - {Status.FAILED, Status.CANCELLED}
    assert set(timeline.ENDINGS) == set(Ending)
    assert set(timeline.EVENTS) == set(EventType)
    assert set(sentences.SKIPPED) == set(SkipReason)


def test_a_sent_mail_is_called_delivered_only_once_the_provider_says_so(site, page_of):
    job = site.send()
    site.deliver()

    page = page_of(job)
    assert "Our mail provider accepted this mail" in part(page, "story")
    assert "delivered" not in text_of(page).lower()
    assert main_action(page) == "Send a copy"

    for delivery, words in {
        "delivered": "delivered to the person's mail server",
        "bounced": "it bounced",
        "withheld": "did not send it on",
        "complained": "marked it as spam",
    }.items():
        change(site, job, delivery=delivery)
        assert words in part(page_of(job), "story")


@on_sqlite
def test_a_waiting_mail_says_what_it_waits_for(site, smtp, page_of):
    job = site.send()
    later = site.send(to="leo@example.com", send_at=datetime.now(UTC) + timedelta(days=1))
    assert "no worker is running" in part(page_of(job), "story")
    assert "is scheduled for" in part(page_of(later), "story")
    assert main_action(page_of(later)) == "Send now"

    with_a_worker(site)
    assert "waiting for its turn" in part(page_of(job), "story")

    smtp.stop()
    site.deliver()
    assert "provider is not taking mail" in part(page_of(job), "story")

    with site.transaction() as conn:
        pauses.pause(conn, "welcome", actor="cli")
    assert "sending is paused" in part(page_of(job), "story")
    assert re.search("is scheduled for.*paused now", part(page_of(later), "story"))
    assert "is scheduled" in part(page_of(later), "ticket")

    with site.transaction() as conn:
        suppress(conn, job.to, SuppressionReason.MANUAL, actor="cli")
    assert main_action(page_of(job)) == "See the suppression"


@on_sqlite
def test_a_mail_in_a_workers_hands_says_when_that_worker_has_stopped(site, page_of):
    job = site.send()
    with site.transaction() as conn:
        lease = {"actor": "worker:a", "provider": "primary", "lease_seconds": 600}
        leases.claim(conn, [job.id], **lease)
    assert "being sent right now" in part(page_of(job), "story")

    site.travel(minutes=11)
    assert "has stopped" in part(page_of(job), "story")


def test_a_retry_gives_its_cause_and_the_timeline_each_attempt(site, smtp, page_of):
    smtp.on("rcpt", "452 4.2.2 Mailbox full <b>now</b>", times=1)
    job = site.send(locale="es-MX")
    site.deliver()

    page = page_of(job)
    assert "The mailbox is full" in part(page, "story")
    assert "el buzón está lleno" in part(page, "ticket")
    assert main_action(page) == "Send now"

    site.travel(minutes=2)
    site.deliver()
    page = page_of(job)
    assert re.search("Attempt 1.*mailbox is full.*Attempt 2.*accepted the mail", text_of(page))
    assert "Raw reply</summary><pre>452 4.2.2 Mailbox full &lt;b&gt;now" in page.text
    assert re.match(r"Enviamos un correo a ana@example.com el \d+ de ", part(page, "ticket"))
    assert "In English: We sent an email to ana@example.com" in text_of(page)


@on_sqlite
def test_a_bounce_gives_its_cause_even_after_its_link_has_run_out(site, page_of):
    Visitor(site).sign_up()
    site.deliver()
    (job,) = site.jobs()
    change(site, job, delivery="bounced", handed_over_at=datetime(2024, 1, 1, tzinfo=UTC))
    report(site, job, EventType.BOUNCED, hard=False, rule="mailbox_full")

    page = page_of(job)

    assert re.search("it bounced.*The mailbox is full.*ran out", part(page, "story"))
    assert "the mailbox is full" in part(page, "ticket")


@on_sqlite
def test_each_way_of_ending_is_told_in_its_own_words(site, page_of):
    job = site.send()
    site.deliver()
    told = set()

    for number, reason in enumerate(Reason):
        status = "failed" if number < 6 else "cancelled"
        change(site, job, status=status, reason=reason, sent_at=None, maybe_sent=False)
        page = page_of(job)
        told.add(part(page, "story"))
        assert (main_action(page) == "Requeue") == (status == "failed")

        change(site, job, maybe_sent=True)
        page = page_of(job)
        # A later "no such user" outweighs the attempt that got no answer.
        is_probable = reason is not Reason.BAD_ADDRESS
        assert ("probably delivered" in part(page, "ticket")) == is_probable
        assert ("This mail was probably delivered" in part(page, "story")) == is_probable
        assert ("was not sent" not in part(page, "story")) == is_probable
    assert len(told) == len(Reason)


@on_sqlite
@pytest.mark.parametrize(
    ("text", "why", "blames_address"),
    [
        ("550 5.1.1 No such user", "This address does not exist", True),
        ("550 5.7.26 Not accepted due to the domain's DMARC policy", "An engineer needs", False),
        ("554 5.7.1 Client host [192.0.2.9] blocked using a DNSBL", "An engineer needs", False),
        ("550 5.7.1 Message rejected as spam", "took the mail for spam", False),
    ],
)
def test_only_a_hard_bounce_is_blamed_on_the_address(site, page_of, text, why, blames_address):
    job = site.send()
    site.deliver()
    judged = judge(Report(EventType.BOUNCED, job.to, (), None, diagnostic=text, hardness=HARD))
    change(site, job, delivery="bounced")
    report(site, job, EventType.BOUNCED, hard=judged.is_hard, rule=judged.rule)

    page = page_of(job)

    assert why in part(page, "story")
    assert ("spelling" in part(page, "story")) == blames_address
    assert ("spelling" in part(page, "ticket")) == blames_address


def test_a_deferred_mail_may_still_arrive_and_a_withheld_one_blames_nobody(site, page_of):
    job = site.send()
    site.deliver()
    report(site, job, EventType.DEFERRED)
    assert re.search("still trying.*may get both", part(page_of(job), "story"))
    assert "may still arrive" in part(page_of(job), "ticket")

    change(site, job, delivery="withheld")
    assert "We were not able to send" in part(page_of(job), "ticket")


@on_sqlite
def test_a_bounce_outweighs_an_unknown_outcome_that_was_dismissed(site, smtp, page_of):
    smtp.on("dot", ACCEPT_THEN_DROP)
    job = site.send()
    site.deliver()
    change(site, job, status="cancelled", reason="by_staff", delivery="bounced")
    report(site, job, EventType.BOUNCED, hard=True)

    page = page_of(job)

    assert "it bounced" in part(page, "story")
    assert "probably" not in part(page, "story") + part(page, "ticket")


def test_a_suppressed_mail_that_holds_its_key_can_be_sent_anew(site, smtp, support, page_of):
    support.act("/ops/suppressions/add", address="ana@example.com")
    job = site.send("payment_notice", dedupe_key="invoice-42")
    assert main_action(page_of(job)) == "See the suppression"
    assert site.cli("suppressions", "remove", job.to).exit_code == 0
    assert site.send("payment_notice", dedupe_key="invoice-42").duplicate
    assert main_action(page_of(job)) == "Send a copy"

    def copy_and_ask_about_doubles():
        support.act(f"/ops/jobs/{job.id}/copy")
        site.deliver()
        return part(support.get(f"/ops/address?email={job.to}"), "twice")

    assert "Nothing went out twice" in copy_and_ask_about_doubles()
    assert len(smtp.received) == 1
    site.travel(minutes=2)
    assert copy_and_ask_about_doubles().count("Staff sent a copy") == 1


@on_sqlite
def test_an_unknown_outcome_warns_before_a_requeue(site, smtp, page_of):
    smtp.on("dot", ACCEPT_THEN_DROP)
    job = site.send()
    site.deliver()

    page = page_of(job)

    assert "may get the mail twice" in part(page, "story")
    assert main_action(page) == "Requeue"


@on_sqlite
def test_a_requeue_that_would_be_refused_is_not_offered(site, smtp, page_of):
    smtp.on("rcpt", "550 5.1.1 No such user", to="gone@example.com")
    smtp.on("dot", "552 5.3.4 Message too big")
    gone, old = site.send(to="gone@example.com"), site.send("reset", dedupe_key="reset:7")
    site.deliver()
    newer = site.send("reset", dedupe_key="reset:7")

    assert "cannot be requeued. This address is suppressed" in part(page_of(gone), "story")
    assert main_action(page_of(gone)) == "See the suppression"
    assert f'href="/ops/jobs/{newer.id}">Open the newer mail' in page_of(old).text


@on_sqlite
def test_the_timeline_tells_of_every_type_of_event(site, page_of):
    job = site.send()
    with site.transaction() as conn:
        append(conn, [NewEvent(job.id, db.now(conn), type, "api:shop") for type in EventType])

    page = page_of(job)

    assert page.text.count('class="event ') == len(EventType) + 1
    assert "By the API key “shop”" in text_of(page)


def test_duplicates_and_copies_are_linked_to_the_job(site, support, page_of):
    job = site.send()
    site.send()
    site.send()
    site.deliver()

    copy_page = support.act(f"/ops/jobs/{job.id}/copy")

    assert f'This is a copy of <a href="/ops/jobs/{job.id}"' in copy_page.text
    assert f'href="{copy_page.request.path}">Copy of' in page_of(job).text
    assert "2 repeated requests" in text_of(page_of(job))


@on_sqlite
def test_the_preview_is_sandboxed_and_shows_no_secret(site, support, page_of):
    job = site.send("reset", variables={"name": "<i>Ana</i>"})

    page, preview = page_of(job), support.get(f"/ops/jobs/{job.id}/preview")

    assert preview.headers["Content-Security-Policy"].startswith("sandbox;")
    assert "password" in preview.text
    for response in (page, preview):
        assert LINK.rpartition("/")[2] not in response.text
        assert "<i>" not in response.text
    site.deliver()
    assert main_action(page_of(job)) is None
    assert "cannot be copied" in part(page_of(job), "story")


@on_sqlite
def test_a_mail_that_cannot_be_shown_says_why(site, support, page_of):
    job = site.send("payment_notice")
    site.deliver()

    change(site, job, template_version=9)
    assert "has no version 9" in text_of(page_of(job))
    assert "has no version 9" in support.get(f"/ops/jobs/{job.id}/preview").text

    change(site, job, template_version=1, recipient="", variables={})
    assert "There is no preview This person's data was erased" in text_of(page_of(job))
    assert main_action(page_of(job)) is None
    assert "Erased" in text_of(support.get("/ops/jobs"))


@on_sqlite
def test_an_open_job_is_redrawn_only_when_it_changes(site, support, page_of):
    job = site.send()
    live = unescape(re.search(r'id="job"[^>]* hx-get="([^"]+)"', page_of(job).text)[1])
    assert support.get(live).status_code == 204

    site.deliver()

    redrawn = support.get(live)
    assert "accepted this mail" in part(redrawn, "story")
    assert 'hx-trigger="every 10s"' in redrawn.text
    change(site, job, delivery="delivered")
    assert "hx-trigger" not in support.get(live).text


@on_sqlite
def test_a_viewer_reads_the_page_but_gets_no_button(site, viewer):
    job = site.send()
    site.deliver()

    page = viewer.get(f"/ops/jobs/{job.id}")

    assert main_action(page) is None
    assert "needs the support role" in part(page, "story")


def test_an_unknown_job_is_not_found(viewer):
    for path in ["job_nope", "job%00", "x" * 5000, "job_nope/preview", "job_nope/live"]:
        response = viewer.get(f"/ops/jobs/{path}")
        assert (response.status_code, "There is no job" in response.text) == (404, True)
