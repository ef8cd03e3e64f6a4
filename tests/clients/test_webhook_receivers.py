"""Receivers written for Resend take our webhooks unchanged."""

import pytest
import resend
from anymail.message import AnymailMessage
from anymail.signals import tracking
from django.conf import settings as django_settings
from django.core.mail import get_connection
from django.test import RequestFactory, override_settings

from app.local import rehearsal
from tests.api.calls import key_for
from tests.support.receiver import tell

pytestmark = pytest.mark.backend("sqlite")

TAGS = ["invoice", "año nuevo"]
METADATA = {"user": 7, "name": 'Ana "Ñu" <Muñoz>', "note": "long words " * 20}


def test_resends_sdk_verifies_with_either_secret_during_a_rotation(site, receiver):
    old = receiver.add_to(site).secret
    new = site.cli("webhook", "rotate", receiver.url + "/hook").stdout.strip()
    job = site.send("payment_notice", tags={"for": "Muñoz 🧾"})
    site.deliver()
    tell(site)

    (call,) = receiver.posts
    headers = {name: call.headers[f"svix-{name}"] for name in ("id", "timestamp", "signature")}
    for secret in (old, new):
        options = {"payload": call.body.decode(), "headers": headers, "webhook_secret": secret}
        data = resend.Webhooks.verify(options)["data"]
        assert (data["email_id"], data["tags"]) == (job.id, {"for": "Muñoz 🧾"})


def test_anymails_signal_names_the_send_and_each_recipient(site, receiver):
    if not django_settings.configured:
        django_settings.configure()
    from anymail.webhooks.resend import ResendTrackingWebhookView

    receiver.url = receiver.url.replace("//", "//app:pass@")
    receiver.add_to(site)
    door = {"api_url": f"{site.serve()}/resend", "api_key": key_for(site, "send")}
    backend = get_connection("anymail.backends.resend.EmailBackend", **door)
    mail = AnymailMessage("Hi", "Hello", "mail@acuse.example.com", ["Ana <ana@example.com>"])
    mail.bcc, mail.tags, mail.metadata = ["bo@example.com"], TAGS, METADATA
    backend.send_messages([mail])
    site.deliver()
    rehearsal.report(site.app, site.jobs(recipient="bo@example.com")[0].id, "bounced")
    for word in ("delivered", "complained"):
        rehearsal.report(site.app, site.jobs(recipient="ana@example.com")[0].id, word)
    tell(site)

    events = []
    tracking.connect(listener := lambda event, **_: events.append(event))
    view = ResendTrackingWebhookView.as_view()
    secrets = {"RESEND_SIGNING_SECRET": receiver.secret, "WEBHOOK_SECRET": "app:pass"}
    for call in receiver.posts:
        request = RequestFactory().post("/", call.body, "application/json", headers=call.headers)
        with override_settings(ANYMAIL=secrets):
            assert view(request).status_code == 200
    tracking.disconnect(listener)

    assert sorted((e.recipient, e.event_type, e.reject_reason) for e in events) == [
        ("ana@example.com", "complained", None),
        ("ana@example.com", "delivered", None),
        ("ana@example.com", "sent", None),
        ("bo@example.com", "bounced", "bounced"),
        ("bo@example.com", "sent", None),
    ]
    for event in events:
        assert event.message_id == mail.anymail_status.recipients[event.recipient].message_id
        assert (event.tags, event.metadata) == (TAGS, METADATA)
    assert len({event.event_id for event in events}) == 5
