"""Each provider as it wants to be used, with no setting."""

import json
from datetime import UTC, datetime

import pytest
from sqlalchemy import select

from app import send_email
from app.dispatch.models import ProviderState
from app.dispatch.pacing import Slots
from app.outbox.models import Suppression
from app.providers.registry import rate_of
from app.runtime.installation import runtime
from tests.providers.apis import only
from tests.support.http_api import Answer
from tests.support.smtp_script import ACCEPT_THEN_DROP

pytestmark = pytest.mark.backend("sqlite")


def deliver(site, *kinds):
    jobs = []
    for kind in kinds:
        jobs.append(site.send(kind))
        site.deliver()
    return jobs


@only("postmark")
def test_postmark_gets_bulk_mail_on_its_broadcast_stream_and_is_asked_there(http_site, api):
    api.script.append(ACCEPT_THEN_DROP)
    job, _ = deliver(http_site, "marketing", "reset")
    http_site.deliver()

    assert [*api.streams.values()] == ["broadcast", "outbound"]
    assert (http_site.job(job).status, http_site.job(job).maybe_sent) == ("sent", False)


def test_over_smtp_a_header_names_the_stream_unless_the_app_has(site, smtp):
    deliver(site.configure(MAIL_PROVIDER="postmark"), "marketing", "reset")
    with site.transaction():
        own = {"X-PM-Message-Stream": "news"}
        send_email("marketing", to="bo@example.com", subject="News", text="Hi", headers=own)
    site.deliver()

    streams = [mail.message.get_all("X-PM-Message-Stream") for mail in smtp.received]
    assert streams == [["broadcast"], None, ["news"]]


@only("postmark")
def test_an_address_that_left_postmarks_broadcast_stream_still_gets_its_reset(http_site, api):
    api.script.append(api.refusals["recipient"])

    news, reset = deliver(http_site, "marketing", "reset")

    assert (http_site.job(news).reason, http_site.job(reset).status) == ("rejected", "sent")
    assert http_site.rows(select(Suppression)) == []


@only("postmark")
@pytest.mark.parametrize("code", [422, 1480])
def test_postmarks_refusal_of_our_account_ends_no_mail(http_site, api, code):
    http_site.configure(RETRY_INTERVALS="1")
    api.script.append(Answer(422, {"ErrorCode": code, "Message": "Not from this server."}))
    (job,) = deliver(http_site, "welcome")

    http_site.travel(minutes=1)
    http_site.deliver()

    assert (http_site.job(job).status, len(api.posts)) == ("sent", 2)


UNTRACKED = {
    "postmark": b'"TrackLinks": "None"',
    "sendgrid": b'"tracking_settings": {"click_tracking": {"enable": false, "enable_text": false}}',
    "mailgun": b'name="o:tracking-clicks"\r\n\r\nno\r\n',
    "ses": b'"ConfigurationOverrides": {"Tracking": {"ClickTrackingEnabled": "DISABLED"}}',
}
UNTRACKED_OVER_SMTP = {
    "postmark": b"X-PM-TrackLinks: None\r\n",
    "sendgrid": b'"filters": {"clicktrack": {"settings": {"enable": 0',
    "mailgun": b"X-Mailgun-Track-Clicks: no\r\n",
}


@only(*UNTRACKED)
def test_click_tracking_is_off_for_private_mail_alone(http_site, api):
    deliver(http_site, "reset", "marketing")

    assert [UNTRACKED[api.name] in call.body for call in api.posts] == [True, False]


@only("sendgrid")
def test_a_guessed_reset_is_treated_as_a_named_one(http_site, api):
    with http_site.transaction():
        send_email(to="bo@example.com", subject="Reset your password", text="Open the link.")

    http_site.deliver()

    assert {"tracking_settings", "mail_settings"} <= api.posts[0].json.keys()


@only("postmark")
def test_unnamed_mail_is_not_tracked_since_it_may_be_a_reset(http_site, api):
    for named in ({}, {"kind": "message"}, {"headers": {"List-Id": "<news.example.com>"}}):
        with http_site.transaction():
            send_email(to=f"bo{len(api.posts)}@example.com", subject="Nenosiri", text="Hi", **named)
        http_site.deliver()

    assert [call.json.get("TrackLinks") for call in api.posts] == ["None", None, None]


@pytest.mark.parametrize("name", UNTRACKED_OVER_SMTP)
def test_click_tracking_is_off_over_smtp_too(site, smtp, name):
    deliver(site.configure(MAIL_PROVIDER=name), "reset", "marketing")

    unfolded = [mail.raw.replace(b"\r\n ", b" ") for mail in smtp.received]
    assert [UNTRACKED_OVER_SMTP[name] in raw for raw in unfolded] == [True, False]


@only("sendgrid")
def test_account_mail_passes_sendgrids_opt_outs_and_never_its_bounces(http_site, api):
    deliver(http_site, "reset", "marketing")

    passed = {f"bypass_{name}_management": {"enable": True} for name in ("spam", "unsubscribe")}
    assert [call.json.get("mail_settings") for call in api.posts] == [passed, None]


def test_over_smtp_sendgrids_lists_stand_since_its_one_bypass_skips_bounces(site, smtp):
    deliver(site.configure(MAIL_PROVIDER="sendgrid"), "reset")

    assert [*json.loads(smtp.received[0].message["X-SMTPAPI"])["filters"]] == ["clicktrack"]
    assert "MAIL_TRANSPORT=http" in site.cli("doctor").output


@only("resend")
@pytest.mark.parametrize(
    ("given", "before", "after"), [("", "5 per 1", "40 per 2"), ("9/second", "9 per 1", "9 per 1")]
)
def test_resend_is_paced_as_its_headers_say_unless_a_rate_is_given(
    http_site, api, given, before, after
):
    told = {"ratelimit-limit": "40", "ratelimit-policy": "40;w=2"}
    api.script.append(Answer(200, {"id": "1"}, told))
    provider = runtime(http_site.configure(MAIL_RATE_LIMIT=given).app).settings.mail
    assert str(rate_of(provider)) == f"{before} second"

    deliver(http_site, "welcome")

    assert str(rate_of(provider)) == f"{after} second"
    assert http_site.rows(select(ProviderState.next_slot_at))[0][0] is not None


@only("resend")
def test_being_paced_is_no_outage(http_site, api, smtp):
    http_site.configure(MAIL_FALLBACK_SERVER="127.0.0.1", MAIL_FALLBACK_PORT=smtp.port)
    slower = api.refusals["throttled"].body, {"ratelimit-limit": "100"}
    api.script += [Answer(429, *slower)] * 8
    jobs = [http_site.send(to=f"user{number}@example.com") for number in range(8)]

    http_site.deliver()
    states = http_site.rows(select(ProviderState.blocked_since, ProviderState.faults_in_a_row))
    http_site.travel(seconds=5)
    http_site.deliver()

    assert (states, smtp.received, len(api.received)) == ([(None, 0)], [], 8)
    assert {http_site.job(job).retries_used for job in jobs} == {0}


@only("resend")
def test_a_short_retry_after_holds_every_slot_back(http_site, api):
    api.script.append(Answer(429, api.refusals["throttled"].body, {"retry-after": "10"}))
    deliver(http_site, "welcome")
    provider, now = runtime(http_site.app).settings.mail, datetime.now(UTC)

    assert Slots.of(provider, None, now).first > now
