"""SendGrid's signed Event Webhook."""

import base64
import json
import re

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_public_key
from werkzeug import Request
from werkzeug.exceptions import Forbidden

from app.providers.authentication import UnusableSecret
from app.providers.payloads import Payload, diagnostic
from app.providers.reports import Hardness, Posted, Report
from app.settings import ProviderSettings
from app.vocabulary import EventType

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


def headers(provider: ProviderSettings, job_id: str) -> dict[str, str]:
    return {"X-SMTPAPI": json.dumps({"unique_args": {"job_id": job_id}})}


def authenticate(request: Request, secret: str) -> None:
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
    events = Payload.parse(body, list).items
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
