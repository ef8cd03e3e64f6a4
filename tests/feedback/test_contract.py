"""What holds for every provider."""

import copy
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from app.addresses.normal_form import address_hash
from app.base.vocabulary import Scope
from app.feedback.models import ProviderEvent
from app.feedback.recording import match_feedback
from app.feedback.webhooks import LARGEST_BODY
from app.outbox.models import Suppression
from app.outbox.suppressions import lift
from app.providers.registry import PROVIDERS
from tests.feedback.state import blank_recipient, everything_stored, news_of, stops
from tests.providers.webhooks import NO_SUCH_USER, STAND_INS, News, connect
from tests.support.site import LINK
from tests.support.smtp_script import ACCEPT_THEN_DROP, Gate

ANA = "ana@example.com"
BOUNCED = {(ANA, "all", "hard_bounce")}
sqlite = pytest.mark.backend("sqlite")


def only(*names):
    return pytest.mark.parametrize("provider", names, indirect=True)


every_provider = only(*PROVIDERS)


@pytest.fixture
def provider(site, request):
    return connect(site, request.param)


def sent(site, kind="welcome", to=ANA):
    job = site.send(kind, to)
    site.deliver()
    return job


@sqlite
@every_provider
def test_the_mail_carries_its_job_id_in_the_providers_header(site, smtp, provider):
    job = sent(site)

    assert provider.job_id_in(smtp.received[0]) == job.id


@sqlite
@every_provider
def test_each_event_reaches_the_job_and_only_the_right_ones_suppress(site, provider):
    expected = {
        "delivered": ("delivered", "delivered", None),
        "deferred": ("deferred", None, None),
        "hard": ("bounced", "bounced", ("all", "hard_bounce")),
        "soft": ("bounced", "bounced", None),
        "withheld": ("withheld", "withheld", None),
        "complained": ("complained", "complained", ("marketing", "complaint")),
    }
    for what, (type, delivery, stop) in expected.items():
        job = sent(site, to=f"{what}@example.com")

        provider.tell(what, job, to=job.to.upper())

        (event,) = news_of(site, job)
        assert (event.type, event.actor) == (type, f"provider:{provider.name}")
        assert event.detail["happened_at"] == "2026-03-01T10:00:00.000000Z"
        assert (site.job(job).status, site.job(job).delivery) == ("sent", delivery)
        assert [s[1:] for s in stops(site) if s[0] == job.to] == ([stop] if stop else [])


@every_provider
def test_every_order_and_repetition_gives_the_same_end(site, provider):
    whats = ["withheld", "delivered", "hard", "complained"]
    orders = [*itertools.permutations(whats, 2), *itertools.permutations(whats)]
    for number, order in enumerate(orders):
        job = site.send(to=f"user{number}@example.com")

        told = [provider.tell(what, job) for what in order]
        for news in reversed(told):
            provider.repeat(news)

        last_word = max(order, key=whats.index).replace("hard", "bounced")
        assert (site.job(job).status, site.job(job).delivery) == ("sent", last_word)
        assert len(news_of(site, job)) == len(order)
        scopes = {scope for address, scope, _ in stops(site) if address == job.to}
        assert ("all" in scopes, "marketing" in scopes) == ("hard" in order, "complained" in order)


@only("postmark")
def test_one_event_posted_many_times_at_once_is_recorded_once(site, provider):
    job = sent(site)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(provider.repeat, [News("hard", job_id=job.id)] * 8))

    assert len(news_of(site, job)) == 1


@sqlite
@every_provider
def test_a_hard_label_on_a_block_or_a_full_mailbox_suppresses_nobody(site, provider):
    for text in [
        "550 5.7.1 Message rejected as spam",
        "554 5.7.1 Service unavailable; client host [192.0.2.9] blocked using a DNSBL",
        "550 5.7.26 Unauthenticated email is not accepted due to the domain's DMARC policy",
        "550 5.1.1 Mailbox full",
    ]:
        job = site.send(dedupe_key=text)
        provider.tell("hard", job, text=text)
        assert site.job(job).delivery == "bounced"

    assert stops(site) == set()


@sqlite
@every_provider
def test_a_hard_label_stands_when_no_words_speak_against_it(site, provider):
    provider.tell("hard", text="")
    provider.tell("hard", to="bo@example.com", text="550 Delivery failed")
    provider.tell("hard", to="cy@example.com", text="550 Computer says no")

    assert stops(site) == BOUNCED | {("bo@example.com", "all", "hard_bounce")}


@sqlite
@every_provider
def test_a_complaint_stops_marketing_and_never_a_reset(site, provider):
    provider.tell("complained", sent(site))

    assert site.send("marketing").reason == "unsubscribed"
    assert site.job(sent(site, "reset")).status == "sent"


@sqlite
@every_provider
def test_a_repeat_does_not_undo_a_lifting_but_a_new_bounce_does(site, provider):
    news = provider.tell("hard", sent(site))
    with site.transaction() as conn:
        lift(conn, address_hash(ANA), Scope.ALL)

    provider.repeat(news)
    assert stops(site) == set()

    provider.tell("hard", sent(site, "reset"))
    assert stops(site) == BOUNCED


@sqlite
@every_provider
def test_an_event_about_another_recipient_leaves_the_job_alone(site, provider):
    job = sent(site)

    provider.tell("hard", job, to="forward@example.net")
    provider.tell("complained", job, to="not an address")

    assert (site.job(job).delivery, news_of(site, job)) == (None, [])
    assert stops(site) == {("forward@example.net", "all", "hard_bounce")}


@sqlite
@every_provider
def test_an_event_with_no_job_is_kept_and_suppresses(site, provider):
    provider.tell("hard", job_id="job_of_another_site")

    (kept,) = site.rows(select(ProviderEvent))
    assert (kept.address, kept.job_id) == (ANA, None)
    assert NO_SUCH_USER in kept.reply
    assert stops(site) == BOUNCED


@sqlite
@only("ses", "sendgrid", "mailgun")
def test_our_message_id_finds_the_job_when_nothing_else_does(site, provider):
    job = sent(site)

    provider.tell("complained", message_id=f"<{job.id}@elsewhere.example>")
    provider.tell("delivered", message_id=site.job(job).message_id)

    assert site.job(job).delivery == "delivered"


@sqlite
@only("ses", "sendgrid")
def test_our_job_id_outranks_the_providers_id_and_that_the_message_id(site, provider):
    first, second = site.job(sent(site)), site.job(sent(site, "reset"))

    provider.tell("delivered", job_id=first.id, provider_id=second.provider_message_id)
    provider.tell("soft", provider_id=second.provider_message_id, message_id=first.message_id)

    assert (site.job(first).delivery, site.job(second).delivery) == ("delivered", "bounced")


@pytest.mark.parametrize(
    ("provider", "clue"),
    [("mailgun", "job_id"), ("ses", "provider_id"), ("sendgrid", "provider_id")],
    indirect=["provider"],
)
def test_an_event_before_our_own_sent_gives_the_same_end(site, smtp, provider, clue):
    gate = Gate()
    smtp.on("dot", gate)
    job = site.send()
    worker = threading.Thread(target=site.deliver)
    worker.start()
    assert gate.reached.wait(30)

    news = provider.tell("hard", **{clue: job.id if clue == "job_id" else "Q1234"})
    gate.open("250 Ok: queued as Q1234")
    worker.join()
    while match_feedback(site.engine, None):
        pass
    provider.repeat(news)

    row = site.job(job)
    assert (row.status, row.delivery, row.provider_message_id) == ("sent", "bounced", "Q1234")
    (event,) = news_of(site, job)
    assert NO_SUCH_USER in event.reply
    assert site.rows(select(Suppression.source_job_id)) == [(job.id,)]
    assert site.rows(select(ProviderEvent.job_id, ProviderEvent.address)) == [(job.id, None)]


@sqlite
@every_provider
def test_an_event_settles_an_unknown_outcome(site, smtp, provider):
    smtp.on("dot", ACCEPT_THEN_DROP)
    job = sent(site)
    # Under Resend's idempotency key, it waits to be repeated.
    assert site.job(job).reason == (None if provider.name == "resend" else "unknown_outcome")

    provider.tell("delivered", job)

    assert (site.job(job).status, site.job(job).delivery) == ("sent", "delivered")


@sqlite
@every_provider
def test_no_link_token_or_open_is_stored_or_logged(site, provider, capsys):
    token = LINK.rpartition("/")[2]
    wiped = sent(site, "reset")
    waiting = site.send("verification", secrets={"link": "https://example.com/open-sesame-please"})

    provider.tell("hard", wiped, text=f"554 5.7.1 Listed: {LINK} ({token})")
    provider.tell("soft", waiting, text="554 5.7.1 We saw open-sesame-please")
    provider.tell("opened", wiped)

    assert "https://shop.example.com/[hidden]" in news_of(site, wiped)[0].reply
    assert len(site.rows(select(ProviderEvent))) == 2
    written = everything_stored(site) + capsys.readouterr().err
    assert [word for word in (token, "sesame", "192.0.2.1") if word in written] == []


@sqlite
@every_provider
def test_an_event_about_an_erased_job_stores_no_address_or_text(site, provider):
    job = sent(site)
    blank_recipient(site, job)

    provider.tell("hard", job, text=f"550 5.1.1 <{ANA}>: no such user")

    assert [event.reply for event in news_of(site, job)] == [None]
    assert site.rows(select(ProviderEvent.address, ProviderEvent.reply)) == [(None, None)]
    assert site.rows(select(Suppression.address, Suppression.detail)) == [(None, None)]
    assert site.send("reset").reason == "suppressed"


@every_provider
def test_no_late_event_stores_an_erased_address_again(site, provider):
    sent(site)
    other = sent(site, to="bo@example.com")
    site.cli("erase", ANA)
    quoting = f"550-{ANA.upper()} is unknown\n550 5.1.1 <{ANA}>: no such user"

    provider.tell("hard", text=quoting)
    provider.tell("complained", job_id="job_that_was_pruned")
    provider.tell("soft", other, to=ANA, text=quoting)
    provider.tell("soft", other, text=quoting)

    assert ANA not in everything_stored(site).lower()
    assert "<[erased]>: no such user" in news_of(site, other)[0].reply
    assert stops(site) == {(None, "all", "hard_bounce"), (None, "marketing", "complaint")}


@only("postmark")
def test_an_erased_person_who_has_come_back_is_named_again(site, provider):
    sent(site)
    site.cli("erase", ANA)
    sent(site, "reset")

    provider.tell("hard")

    assert stops(site) == BOUNCED


@sqlite
@every_provider
def test_a_stranger_is_refused_and_changes_nothing(site, provider):
    event = provider.event(News("hard"))

    wrong = provider.post(event, provider.wrong_secret)
    unsigned = site.app.test_client().post(f"/webhooks/{provider.name}", json=event)

    assert wrong.status_code == unsigned.status_code == provider.refusal
    assert ("WWW-Authenticate" in unsigned.headers) == (provider.refusal == 401)
    assert site.rows(select(ProviderEvent)) == []


@sqlite
@every_provider
def test_only_a_provider_that_is_set_up_with_a_secret_has_a_webhook(site, provider):
    client = site.app.test_client()
    for name in {*STAND_INS, "smtp"} - {provider.name}:
        assert client.post(f"/webhooks/{name}", json={}).status_code == 404

    site.configure(MAIL_WEBHOOK_SECRET="")
    assert provider.post(provider.event(News("hard"))).status_code == 404


@sqlite
@every_provider
def test_the_fallback_has_a_webhook_and_a_secret_of_its_own(site, provider):
    site.configure(
        MAIL_WEBHOOK_SECRET=provider.wrong_secret,
        MAIL_FALLBACK_SERVER="127.0.0.1",
        MAIL_FALLBACK_PORT=site.settings["MAIL_PORT"],
        MAIL_FALLBACK_PROVIDER=provider.name,
        MAIL_FALLBACK_WEBHOOK_SECRET=provider.secret,
    )
    job = sent(site)

    provider.tell("delivered", job)

    assert [event.provider for event in news_of(site, job)] == ["fallback"]


@sqlite
@every_provider
def test_a_malformed_or_huge_body_is_refused_with_its_cause(provider):
    for body in [b"", b"{", b"\xff\xfe\x00", b"null", b'"text"', b"[" * 100_000, b"1" * 5000]:
        response = provider.post_body(body)
        assert response.status_code == 400
        assert "JSON" in response.json["error"]["message"]

    response = provider.post_body(b" " * (LARGEST_BODY + 1))
    assert response.status_code == 413
    assert str(LARGEST_BODY) in response.json["error"]["message"]


def spoilt(event, odd):
    """Copies of an event, each with one member, at any depth, replaced."""
    for key in event if isinstance(event, dict) else range(len(event)):
        inner = spoilt(event[key], odd) if isinstance(event[key], dict | list) else []
        for value in [odd, *inner]:
            changed = copy.copy(event)
            changed[key] = value
            yield changed


@pytest.mark.backend("postgresql")
@every_provider
def test_no_odd_member_fails_a_request(site, provider):
    job = sent(site)
    for odd in [None, [[]], {"a": 1}, 1e300, "a\x00\ud800", "0001-01-01T00:00+23:00", "x" * 9000]:
        count = len([*spoilt(provider.event(News("hard", job_id=job.id)), odd)])
        for index in range(count):
            # A new event each time, as a repeat would not be written.
            event = [*spoilt(provider.event(News("hard", job_id=job.id)), odd)][index]
            assert provider.post(event).status_code == 200, event


@only("postmark")
def test_a_bounce_that_quotes_the_subject_does_not_show_its_code(site, provider):
    job = site.send(None, ANA, subject="482913 is your login code", text="Hi")
    site.deliver()

    provider.tell("hard", job, text="550 5.7.1 Refused: 482913 is your login code")

    assert news_of(site, job)[0].reply == "smtp;550 5.7.1 Refused: [hidden] is your login code"
