"""What is particular to one provider."""

import json
import textwrap

import pytest
from sqlalchemy import select

from app.feedback.models import ProviderEvent
from app.feedback.subscriptions import dismiss_confirmation, pending_confirmations
from tests.feedback.state import news_of, stops
from tests.providers.webhooks import News, connect

pytestmark = pytest.mark.backend("sqlite")

SNS_URL = "https://sns.eu-west-1.amazonaws.com/?Action=ConfirmSubscription&Token=abc"
TOPIC = "arn:aws:sns:eu-west-1:123456789012:mail"
NO_REPORT = {"bouncedRecipients": [{"emailAddress": "ana@example.com"}]}
MANUAL = {"RecordType": "SubscriptionChange", "SuppressionReason": "ManualSuppression"}

# A stock event, what is changed in it, the event on the timeline, and the scope suppressed.
VARIANTS = {
    "ses": [
        ("soft", {"bounceSubType": "General"} | NO_REPORT, None, None),
        ("soft", {"bounceSubType": "General"}, "bounced", None),
        ("hard", {"bounceType": "Undetermined"}, "bounced", None),
        ("hard", {"bounceType": "Undetermined"} | NO_REPORT, None, None),
        ("hard", {"bounceSubType": "Suppressed"}, "withheld", None),
        ("complained", {"complaintFeedbackType": "not-spam"}, None, None),
        ("complained", {"complaintFeedbackType": "auth-failure"}, None, None),
        ("complained", {"complaintSubType": "OnAccountSuppressionList"}, "withheld", None),
        ("complained", {"complaintFeedbackType": "abuse"}, "complained", "marketing"),
    ],
    "sendgrid": [
        ("hard", {"type": "blocked"}, "bounced", None),
        ("hard", {"type": "expired"}, "bounced", None),
        ("hard", {"status": "5.7.1", "reason": "No"}, "bounced", None),
        ("opened", {"event": "processed"}, None, None),
        ("opened", {"event": "click"}, None, None),
        ("opened", {"event": "unsubscribe"}, "unsubscribed", "marketing"),
    ],
    "mailgun": [
        ("hard", {"reason": "espblock"}, "bounced", None),
        ("deferred", {"reason": "old"}, "bounced", None),
        ("hard", {"reason": "generic", "delivery-status": None}, "bounced", None),
        ("hard", {"reason": "suppress-complaint"}, "withheld", None),
        ("opened", {"event": "rejected", "recipient": None}, "withheld", None),
        ("hard", {"reason": "generic"}, "bounced", "all"),
        ("opened", {"event": "unsubscribed"}, "unsubscribed", "marketing"),
    ],
    "postmark": [
        ("hard", {"Type": "AutoResponder"}, None, None),
        ("hard", {"Type": "Blocked"}, "bounced", None),
        ("hard", {"Type": "DMARCPolicy"}, "bounced", None),
        ("hard", {"Type": "SpamNotification"}, "bounced", None),
        ("opened", MANUAL | {"SuppressSending": False}, None, None),
        ("hard", {"Type": "BadEmailAddress"}, "bounced", "all"),
        ("opened", MANUAL | {"SuppressSending": True}, "unsubscribed", "marketing"),
    ],
}


@pytest.mark.parametrize("name", VARIANTS)
def test_each_variant_of_an_event_has_its_meaning(site, name):
    provider = connect(site, name)
    for number, (what, change, type, scope) in enumerate(VARIANTS[name]):
        job = site.send(to=f"user{number}@example.com")
        event = provider.event(News(what, job.to, job.id))
        (event[event["eventType"].lower()] if name == "ses" else event).update(change)
        event = json.loads(json.dumps(event).replace("ana@example.com", job.to))

        assert provider.post(event).status_code == 200

        assert [news.type for news in news_of(site, job)] == ([type] if type else []), change
        assert [s[1] for s in stops(site) if s[0] == job.to] == ([scope] if scope else []), change
    assert len(site.rows(select(ProviderEvent))) == sum(bool(row[2]) for row in VARIANTS[name])


def test_a_bare_password_goes_with_any_user(site):
    postmark = connect(site, "postmark")
    assert postmark.post({}, "other:correct horse").status_code == 401

    site.configure(MAIL_WEBHOOK_SECRET="contraseña")

    assert postmark.post({}, "anyone:contraseña").status_code == 200
    assert postmark.post({}, "contraseña:").status_code == 401


def test_ses_is_told_the_configuration_set(site, smtp):
    connect(site, "ses")
    site.configure(MAIL_SES_CONFIGURATION_SET="acuse").send()
    site.deliver()

    assert smtp.received[0].message["X-SES-CONFIGURATION-SET"] == "acuse"


def test_an_ses_identity_notification_may_name_several_recipients_and_come_raw(site):
    ses, job = connect(site, "ses"), site.send()
    event = ses.event(News("hard", "rfc822; Ana@example.com"))
    event["notificationType"] = event.pop("eventType")
    event["mail"]["headers"].append({"name": "X-Acuse-Job", "value": job.id})
    event["bounce"]["bouncedRecipients"].append({"emailAddress": '"Bo" <bo@example.com>'})

    assert ses.post_body(json.dumps(event).encode()).json == {"recorded": 2}
    assert ses.post(event).json == {"recorded": 0}

    assert site.job(job).delivery == "bounced"
    assert {stop[0] for stop in stops(site)} == {"ana@example.com", "bo@example.com"}


def test_an_undetermined_bounce_after_a_delivery_changes_nothing(site):
    ses, job = connect(site, "ses"), site.send()
    ses.tell("delivered", job)
    event = ses.event(News("hard", job.to, job.id, text="Out of the office"))
    event["bounce"] |= {"bounceType": "Undetermined", "bounceSubType": "Undetermined"}

    assert ses.post(event).json == {"recorded": 0}

    assert [news.type for news in news_of(site, job)] == [site.job(job).delivery] == ["delivered"]


def test_the_test_message_of_ses_is_accepted(site):
    envelope = {"Type": "Notification", "Message": "Successfully validated SNS topic."}

    assert connect(site, "ses").post_body(json.dumps(envelope).encode()).status_code == 200


def ask_to_confirm(ses, url):
    envelope = {"Type": "SubscriptionConfirmation", "TopicArn": TOPIC, "SubscribeURL": url}
    return ses.post_body(json.dumps(envelope).encode()).status_code


@pytest.mark.backend("sqlite", "postgresql")
def test_the_latest_sns_confirmation_waits_until_dismissed_or_dead(site):
    ses = connect(site, "ses")
    assert ask_to_confirm(ses, SNS_URL) == ask_to_confirm(ses, SNS_URL + "2") == 200

    with site.transaction() as conn:
        (waiting,) = pending_confirmations(conn)
        assert (waiting.topic, waiting.url) == (TOPIC, SNS_URL + "2")
        assert not dismiss_confirmation(conn, 10**30)
        assert dismiss_confirmation(conn, waiting.id)
        assert pending_confirmations(conn) == []

    ask_to_confirm(ses, SNS_URL)
    site.travel(hours=49)
    with site.transaction() as conn:
        assert pending_confirmations(conn) == []


def test_a_confirmation_link_that_leads_elsewhere_is_refused(site):
    ses = connect(site, "ses")
    for url in ["javascript:void(0)", SNS_URL.replace(".com/", ".com.example/"), None]:
        assert ask_to_confirm(ses, url) == 400


def test_a_full_sendgrid_batch_is_stored_around_its_odd_events(site):
    sendgrid, first, last = connect(site, "sendgrid"), site.send(), site.send("reset")
    opens = [sendgrid.event(News("opened"))] * 3200
    odd = [None, 7, [], {"event": ["bounce"]}, {"event": "bounce", "email": {}}]
    wanted = [sendgrid.event(News("delivered", job_id=job.id)) for job in (first, last)]
    body = json.dumps([wanted[0], *odd, *opens, wanted[1]]).encode()
    assert len(body) > 768 * 1024

    assert sendgrid.post_body(body).status_code == 200

    assert site.job(first).delivery == site.job(last).delivery == "delivered"


def test_sendgrids_signature_covers_the_body_and_the_timestamp(site):
    headers = connect(site, "sendgrid").sign(b"[]", site.settings["MAIL_WEBHOOK_SECRET"])

    def status(body, **changed):
        changed = {f"X-Twilio-Email-Event-Webhook-{name}": v for name, v in changed.items()}
        client = site.app.test_client()
        return client.post("/webhooks/sendgrid", data=body, headers=headers | changed).status_code

    assert status(b"[]") == 200
    assert status(b"[ ]") == status(b"[]", Timestamp="1") == status(b"[]", Signature="é") == 403


def test_sendgrids_key_may_be_pem_and_a_wrong_one_names_the_setting(site):
    sendgrid = connect(site, "sendgrid")
    lines = ["-----BEGIN PUBLIC KEY-----", *textwrap.wrap(sendgrid.secret, 64)]
    site.configure(MAIL_WEBHOOK_SECRET="\n".join([*lines, "-----END PUBLIC KEY-----"]))
    assert sendgrid.post_body(b"[]").status_code == 200

    site.configure(MAIL_WEBHOOK_SECRET="SG.an-api-key")
    response = sendgrid.post_body(b"[]")

    assert response.status_code == 503
    assert response.json["error"]["message"].startswith("MAIL_WEBHOOK_SECRET is not")


@pytest.mark.backend("sqlite", "postgresql")
def test_a_mailgun_signature_vouches_for_one_event_and_for_one_day(site):
    mailgun = connect(site, "mailgun")

    def status(body):
        return mailgun.post_body(json.dumps(body).encode()).status_code

    retried = mailgun.wrap(mailgun.event(News("opened")), mailgun.secret, age=8 * 3600)
    bounce = mailgun.event(News("hard"))

    assert status(retried) == status(retried) == 200
    assert status(retried | {"event-data": bounce}) == 403
    assert status(mailgun.wrap(bounce, mailgun.secret, age=25 * 3600)) == 403
    assert stops(site) == set()


def test_a_subaccounts_event_is_vouched_for_by_its_parents_signature_and_only_that_event(site):
    mailgun = connect(site, "mailgun")

    def status(event, **signatures):
        body = {"signature": proof | signatures, "event-data": event}
        return mailgun.post_body(json.dumps(body).encode()).status_code

    proof = mailgun.wrap({}, mailgun.secret)["signature"]
    proof["parent-signature"] = proof["signature"]

    assert status(mailgun.event(News("deferred")), signature="the subaccount's") == 200
    assert status(mailgun.event(News("hard")), signature="another") == 403


def test_a_mailgun_id_names_another_event_on_another_day(site):
    mailgun = connect(site, "mailgun")
    event = mailgun.event(News("deferred"))

    mailgun.post(event)

    assert mailgun.post(event | {"timestamp": event["timestamp"] + 86400}).json == {"recorded": 1}
