"""Stand-ins for the providers' webhooks: each words and signs an event as its documents say."""

import base64
import hmac
import json
import time
import uuid
from dataclasses import dataclass, field

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

NO_SUCH_USER = "550 5.1.1 The email account that you tried to reach does not exist"
TEXTS = {
    "delivered": "250 2.0.0 OK",
    "deferred": "421 4.7.0 Try again later",
    "hard": NO_SUCH_USER,
    "soft": "552 5.2.2 Mailbox full",
}


@dataclass
class News:
    """`what` is a key of TEXTS, or withheld, complained or opened."""

    what: str
    to: str = "ana@example.com"
    job_id: str | None = None
    provider_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    message_id: str | None = None
    text: str | None = None
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __post_init__(self):
        if self.text is None:
            self.text = TEXTS.get(self.what, "")


class StandIn:
    secret = "hooks:correct horse"
    wrong_secret = "hooks:wrong"
    refusal = 401

    def __init__(self, site):
        self.site = site

    def tell(self, what, job=None, **facts):
        news = News(what, **({"to": job.to, "job_id": job.id} if job else {}) | facts)
        self.repeat(news)
        return news

    def repeat(self, news):
        response = self.post(self.event(news))
        assert response.status_code == 200, response.text

    def post(self, event, secret=None):
        return self.post_body(json.dumps(self.wrap(event, secret or self.secret)).encode(), secret)

    def post_body(self, body, secret=None):
        headers = self.sign(body, secret or self.secret)
        client = self.site.app.test_client()
        return client.post(f"/webhooks/{self.name}", data=body, headers=headers)

    def wrap(self, event, secret):
        return event

    def sign(self, body, secret):
        return {"Authorization": "Basic " + base64.b64encode(secret.encode()).decode()}


class Ses(StandIn):
    name = "ses"

    def job_id_in(self, mail):
        return mail.message["X-SES-MESSAGE-TAGS"].removeprefix("job_id=")

    def wrap(self, event, secret):
        return {
            "Type": "Notification",
            "MessageId": str(uuid.uuid4()),
            "Message": json.dumps(event),
        }

    def event(self, news):
        failed = [{"emailAddress": news.to, "diagnosticCode": news.text and f"smtp; {news.text}"}]

        def bounce(type, subtype):
            facts = {"bounceType": type, "bounceSubType": subtype, "bouncedRecipients": failed}
            return "Bounce", facts | {"feedbackId": news.id}

        name, facts = {
            "delivered": ("Delivery", {"recipients": [news.to], "smtpResponse": news.text}),
            "deferred": ("DeliveryDelay", {"delayType": "General", "delayedRecipients": failed}),
            "hard": bounce("Permanent", "General"),
            "soft": bounce("Transient", "MailboxFull"),
            "withheld": bounce("Permanent", "OnAccountSuppressionList"),
            "complained": ("Complaint", {"complainedRecipients": failed, "feedbackId": news.id}),
            "opened": ("Open", {"ipAddress": "192.0.2.1"}),
        }[news.what]
        return {
            "eventType": name,
            name[0].lower() + name[1:]: facts | {"timestamp": "2026-03-01T10:00:00.000Z"},
            "mail": {
                "messageId": news.provider_id,
                "destination": [news.to],
                "headers": [{"name": "Message-ID", "value": news.message_id}],
                "tags": {"job_id": [news.job_id]} if news.job_id else {},
            },
        }


def public_key(private_key):
    der = private_key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    return base64.b64encode(der).decode()


class SendGrid(StandIn):
    name = "sendgrid"
    refusal = 403
    keys = tuple(ec.derive_private_key(number, ec.SECP256R1()) for number in (1234, 5678))
    secret, wrong_secret = map(public_key, keys)

    def job_id_in(self, mail):
        return json.loads(mail.message["X-SMTPAPI"])["unique_args"]["job_id"]

    def wrap(self, event, secret):
        return [event]

    def sign(self, body, secret):
        timestamp = str(int(time.time()))
        key = self.keys[secret != SendGrid.secret]
        signature = key.sign(timestamp.encode() + body, ec.ECDSA(hashes.SHA256()))
        return {
            "X-Twilio-Email-Event-Webhook-Timestamp": timestamp,
            "X-Twilio-Email-Event-Webhook-Signature": base64.b64encode(signature).decode(),
        }

    def event(self, news):
        return {
            "delivered": {"event": "delivered", "response": news.text},
            "deferred": {"event": "deferred", "response": news.text, "attempt": "1"},
            "hard": {"event": "bounce", "type": "bounce", "reason": news.text},
            "soft": {"event": "bounce", "type": "blocked", "reason": news.text},
            "withheld": {"event": "dropped", "reason": "Bounced Address"},
            "complained": {"event": "spamreport"},
            "opened": {"event": "open", "ip": "192.0.2.1"},
        }[news.what] | {
            "email": news.to,
            "timestamp": 1772359200,
            "sg_event_id": news.id,
            "sg_message_id": f"{news.provider_id}.filterdrecv-5645d9c87f-6r2ch-1-62C9B2F6-1.0",
            "smtp-id": news.message_id,
            "job_id": news.job_id,
        }


class Mailgun(StandIn):
    name = "mailgun"
    refusal = 403
    secret, wrong_secret = "signing-key", "another-key"

    def job_id_in(self, mail):
        return json.loads(mail.message["X-Mailgun-Variables"])["job_id"]

    def wrap(self, event, secret, age=0):
        timestamp, token = str(int(time.time() - age)), uuid.uuid4().hex
        signature = hmac.new(secret.encode(), (timestamp + token).encode(), "sha256").hexdigest()
        proof = {"timestamp": timestamp, "token": token, "signature": signature}
        return {"signature": proof, "event-data": event}

    def sign(self, body, secret):
        return {}

    def event(self, news):
        return {
            "delivered": {"event": "delivered"},
            "deferred": {"event": "failed", "severity": "temporary", "reason": "generic"},
            "hard": {"event": "failed", "severity": "permanent", "reason": "bounce"},
            "soft": {"event": "failed", "severity": "permanent", "reason": "old"},
            "withheld": {"event": "failed", "severity": "permanent", "reason": "suppress-bounce"},
            "complained": {"event": "complained"},
            "opened": {"event": "opened", "ip": "192.0.2.1"},
        }[news.what] | {
            "id": news.id,
            "timestamp": 1772359200.0,
            "recipient": news.to,
            "delivery-status": {"message": news.text} if news.text else None,
            "message": {"headers": {"message-id": (news.message_id or "").strip("<>")}},
            "user-variables": {"job_id": news.job_id} if news.job_id else {},
        }


class Postmark(StandIn):
    name = "postmark"

    def job_id_in(self, mail):
        assert mail.message["X-PM-KeepID"] == "true"
        return mail.message["X-PM-Metadata-job-id"]

    def event(self, news):
        when = "2026-03-01T05:00:00.0000000-05:00"
        bounce = {"RecordType": "Bounce", "ID": int(news.id[:12], 16), "BouncedAt": when}
        bounce["Email"] = news.to
        return {
            "delivered": {"RecordType": "Delivery", "Recipient": news.to, "DeliveredAt": when},
            "deferred": bounce | {"Type": "Transient"},
            "hard": bounce | {"Type": "HardBounce"},
            "soft": bounce | {"Type": "SoftBounce"},
            "withheld": bounce | {"Type": "SMTPApiError"},
            "complained": bounce | {"RecordType": "SpamComplaint", "Type": "SpamComplaint"},
            "opened": {"RecordType": "Open", "Recipient": news.to},
        }[news.what] | {
            "MessageID": news.provider_id,
            "Details": news.text and f"smtp;{news.text}",
            "Metadata": {"job-id": news.job_id} if news.job_id else {},
        }


class Resend(StandIn):
    name = "resend"
    refusal = 403
    secret, wrong_secret = (f"whsec_{base64.b64encode(key * 24).decode()}" for key in (b"a", b"b"))

    def job_id_in(self, mail):
        assert mail.message["Resend-Idempotency-Key"].startswith(mail.job_id)
        return mail.job_id

    def sign(self, body, secret, age=0):
        id, timestamp = f"msg_{uuid.uuid4().hex}", int(time.time() - age)
        key = base64.b64decode(secret.removeprefix("whsec_"))
        signature = hmac.digest(key, f"{id}.{timestamp}.".encode() + body, "sha256")
        signatures = f"v1,b2xkIGtleQ== v1,{base64.b64encode(signature).decode()}"
        return {"svix-id": id, "svix-timestamp": str(timestamp), "svix-signature": signatures}

    def event(self, news):
        def bounce(type, subtype):
            prose = "Sending to addresses that bounce can harm your reputation as a sender."
            facts = {"type": type, "subType": subtype, "message": prose}
            return {"bounce": facts | {"diagnosticCode": [news.text and f"smtp; {news.text}"]}}

        name, facts = {
            "delivered": ("delivered", {}),
            "deferred": ("delivery_delayed", {}),
            "hard": ("bounced", bounce("Permanent", "General")),
            "soft": ("bounced", bounce("Transient", "MailboxFull")),
            "withheld": ("suppressed", {"suppressed": {"message": "It is on your list."}}),
            "complained": ("complained", {}),
            "opened": ("opened", {}),
        }[news.what]
        mail = {
            "email_id": news.provider_id,
            "message_id": news.message_id,
            "to": [news.to],
            "tags": {"job_id": news.job_id} if news.job_id else {},
        }
        when = "2026-03-01T10:00:00.000Z"
        return {"type": f"email.{name}", "created_at": when, "data": mail | facts}


STAND_INS = {stand_in.name: stand_in for stand_in in (Ses, SendGrid, Mailgun, Postmark, Resend)}


def connect(site, name, prefix="MAIL_"):
    stand_in = STAND_INS[name](site)
    site.configure(**{f"{prefix}PROVIDER": name, f"{prefix}WEBHOOK_SECRET": stand_in.secret})
    return stand_in
