"""SendGrid: its v3 API, and its signed Event Webhook."""

import base64
import json
import re
from typing import Any, ClassVar

import werkzeug
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key
from werkzeug.exceptions import Forbidden

from app.base.http import Response
from app.base.payloads import Payload
from app.base.settings import ProviderSettings
from app.base.vocabulary import EventType
from app.mime.headers import Mailbox, head_of, json_in
from app.providers.authentication import UnusableSecret
from app.providers.http.api import Request, Unsendable, post_json
from app.providers.http.parts import parts_of
from app.providers.http.transport import HttpTransport
from app.providers.interface import Mail
from app.providers.replies.causes import Cause
from app.providers.reports import Hardness, Posted, Report, diagnostic

# Sending

_UNTRACKED = {"click_tracking": {"enable": False, "enable_text": False}}
# Without these, one complaint or unsubscribe there drops every later reset. Bounces still count.
_PAST_OPT_OUTS = {f"bypass_{name}_management": {"enable": True} for name in ("spam", "unsubscribe")}


def headers(provider: ProviderSettings, mail: Mail) -> dict[str, str]:
    # No list is bypassed here: over SMTP the only such filter skips the bounces too.
    untracked = {"filters": {"clicktrack": {"settings": {"enable": 0, "enable_text": False}}}}
    own = {"unique_args": {"job_id": mail.job_id}, **(untracked if mail.is_private else {})}
    return {"X-SMTPAPI": json.dumps(own)}


class Api(HttpTransport):
    usual_url = "https://api.sendgrid.com"
    largest_megabytes = 30
    causes: ClassVar = {
        r"40[13] .*(credits exceeded|messaging limits)": Cause.ACCOUNT_RESTRICTED,
        r"40[03] (from\b|.*verified sender identity)": Cause.SENDER_REFUSED,
        r"400 personalizations\.0\.to(\.0(\.email)?)?:": Cause.BAD_RECIPIENT,
    }

    def request_for(self, mail: Mail) -> Request:
        parts = parts_of(mail)
        bodies = {"text/plain": parts.text, "text/html": parts.html}
        reply_to = [*map(_mailbox, parts.reply_to)]
        fields = {
            "personalizations": [{"to": [_mailbox(parts.to)]}],
            "from": _mailbox(parts.sender),
            **({"reply_to": reply_to[0]} if len(reply_to) == 1 else {"reply_to_list": reply_to}),
            "subject": parts.subject,
            "content": [{"type": type, "value": body} for type, body in bodies.items() if body],
            "headers": {k: v for k, v in parts.headers.items() if k.lower() != "x-smtpapi"},
            "attachments": [
                # It refuses a type with parameters.
                {"filename": file.name, "type": file.media_type}
                | {"content": file.base64(names_charset=False)}
                | ({"disposition": "inline", "content_id": cid} if (cid := file.content_id) else {})
                for file in parts.files
            ],
            **_from_smtpapi(json_in(head_of(mail.mime), "X-SMTPAPI"), mail.job_id),
            "tracking_settings": mail.is_private and _UNTRACKED,
            "mail_settings": mail.is_account_mail and _PAST_OPT_OUTS,
        }
        return post_json("/v3/mail/send", fields)

    def accepted_id(self, reply: Response) -> str:
        return Payload(reply.headers.get("x-message-id")).word

    def complaint(self, reply: Response) -> str:
        errors = ((error["field"].word, error["message"].text) for error in reply.json["errors"])
        return "; ".join(": ".join(filter(None, error)) for error in errors)

    def verifies(self, sender: str) -> bool | None:
        # A key that may only send gets a 403 for each of these.
        scopes = self.ask("/v3/scopes", unless="403 .")
        if scopes and "mail.send" not in [scope.word for scope in scopes["scopes"]]:
            raise Unsendable(Cause.KEY_REFUSED, "The key lacks the Mail Send permission.")
        domain = sender.partition("@")[2].lower()
        domains = self.ask(f"/v3/whitelabel/domains?domain={domain}", unless="403 .")
        senders = self.ask("/v3/verified_senders", unless="403 .")
        verified = [each["domain"] for each in domains if each["valid"].value]
        verified += [each["from_email"] for each in senders["results"] if each["verified"].value]
        if {domain, sender.lower()} & {each.word.lower() for each in verified}:
            return True
        return False if domains and senders else None


def _from_smtpapi(asked: dict[str, Any], job_id: str) -> dict[str, object]:
    """What an app's own X-SMTPAPI header asks of the SMTP server, as the API's fields."""
    if asked.get("sub") or Payload(asked)["filters"]["templates"].value:
        cause = "X-SMTPAPI fills in the mail's text, which only SendGrid's SMTP server does."
        raise Unsendable(Cause.CANNOT_CARRY, cause)
    category, arguments = asked.get("category"), asked.get("unique_args")
    own = arguments.items() if isinstance(arguments, dict) else ()
    return {
        "custom_args": {name: str(value) for name, value in own} | {"job_id": job_id},
        "categories": [category] if isinstance(category, str) else category,
        "asm": asked.get("asm_group_id") and {"group_id": asked["asm_group_id"]},
        "ip_pool_name": asked.get("ip_pool"),
    }


def _mailbox(mailbox: Mailbox) -> dict[str, str]:
    return {"email": mailbox.address} | ({"name": mailbox.name} if mailbox.name else {})


# Events

_EVENTS = {
    "delivered": EventType.DELIVERED,
    "deferred": EventType.DEFERRED,
    "bounce": EventType.BOUNCED,
    "dropped": EventType.WITHHELD,
    "spamreport": EventType.COMPLAINED,
    "unsubscribe": EventType.UNSUBSCRIBED,
    "group_unsubscribe": EventType.UNSUBSCRIBED,
}
_HARDNESS = {"bounce": Hardness.HARD, "": Hardness.UNEXPLAINED}
# sg_message_id is the id of the 250 reply, then the name of one of SendGrid's machines.
_MACHINE = re.compile(r"\.(?:filter|recvd|stfilter).*")


def authenticate(request: werkzeug.Request, secret: str) -> None:
    key = _verification_key(secret)
    signature = request.headers.get("X-Twilio-Email-Event-Webhook-Signature", "")
    timestamp = request.headers.get("X-Twilio-Email-Event-Webhook-Timestamp", "")
    signed = timestamp.encode() + request.get_data()
    try:
        key.verify(base64.b64decode(signature), signed, ec.ECDSA(SHA256()))
    except (InvalidSignature, ValueError):
        raise Forbidden("The signature is missing or wrong.") from None


def _verification_key(secret: str) -> ec.EllipticCurvePublicKey:
    try:
        key = load_der_public_key(base64.b64decode(re.sub(r"-----[A-Z ]+-----", "", secret)))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePublicKey):
        raise UnusableSecret("is not the verification key of SendGrid's signed Event Webhook.")
    return key


def read(body: bytes) -> Posted:
    events = Payload.parse(body, list)
    return Posted(tuple(_report(event) for event in events if event["event"].word in _EVENTS))


def _report(event: Payload) -> Report:
    name, bounce_type = event["event"].word, event["type"].word
    sendgrid_id = event["sg_message_id"].word
    return Report(
        _EVENTS[name],
        event["email"].word,
        identity=(event["sg_event_id"].word or f"{sendgrid_id} {event['timestamp'].word}",),
        happened_at=event["timestamp"].time,
        job_id=event["job_id"].word,
        provider_message_id=_MACHINE.sub("", sendgrid_id),
        message_id=event["smtp-id"].word,
        label=bounce_type or name,
        diagnostic=diagnostic(event["status"], event["reason"].text or event["response"].text),
        hardness=_HARDNESS.get(bounce_type, Hardness.SOFT),
    )
