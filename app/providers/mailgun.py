"""Mailgun's JSON webhooks."""

import hmac
import json
from datetime import UTC, datetime

from werkzeug import Request
from werkzeug.exceptions import Forbidden

from app.providers.authentication import SIGNATURE_LIFE, is_same
from app.providers.payloads import Payload, diagnostic
from app.providers.reports import Hardness, Posted, Report
from app.settings import ProviderSettings
from app.vocabulary import EventType

_EVENTS = {
    "delivered": EventType.DELIVERED,
    "failed": EventType.BOUNCED,
    "rejected": EventType.WITHHELD,
    "complained": EventType.COMPLAINED,
    "unsubscribed": EventType.UNSUBSCRIBED,
}
# "Permanent" also covers retries used up, and blocks.
_HARDNESS = {"bounce": Hardness.HARD, "old": Hardness.SOFT, "espblock": Hardness.SOFT}


def headers(provider: ProviderSettings, job_id: str) -> dict[str, str]:
    return {"X-Mailgun-Variables": json.dumps({"job_id": job_id})}


def authenticate(request: Request, secret: str) -> None:
    proof = Payload.parse(request.get_data())["signature"]
    expected = hmac.digest(secret.encode(), _signed(proof).encode(), "sha256").hex()
    # A subaccount's event is also signed with its parent account's key.
    if not any(is_same(proof[name].word, expected) for name in ("signature", "parent-signature")):
        raise Forbidden("The signature is missing or wrong.")
    signed_at = proof["timestamp"].time
    if signed_at is None or abs(datetime.now(UTC) - signed_at) > SIGNATURE_LIFE:
        raise Forbidden("The signature's timestamp is more than a day from now.")


def _signed(proof: Payload) -> str:
    return proof["timestamp"].word + proof["token"].word


def read(body: bytes) -> Posted:
    payload = Payload.parse(body)
    event = payload["event-data"]
    reports = (_report(event),) if event["event"].word in _EVENTS else ()
    # What was signed, as only one of the two signatures has been checked.
    return Posted(reports, loose_signature=_signed(payload["signature"]))


def _report(event: Payload) -> Report:
    type, reason = _EVENTS[event["event"].word], event["reason"].word
    if type is EventType.BOUNCED and reason.startswith("suppress-"):
        type = EventType.WITHHELD
    elif type is EventType.BOUNCED and event["severity"].word != "permanent" and reason != "old":
        # The last try has the reason "old", and may still be called temporary.
        type = EventType.DEFERRED
    status, mail_headers = event["delivery-status"], event["message"]["headers"]
    words = status["message"].text or status["description"].text or event["reject"]["reason"].text
    happened_at = event["timestamp"].time
    return Report(
        type,
        event["recipient"].word or mail_headers["to"].word,
        # An id is unique only within its day.
        identity=(event["id"].word, str(happened_at and happened_at.date())),
        happened_at=happened_at,
        job_id=event["user-variables"]["job_id"].word,
        message_id=mail_headers["message-id"].word,
        label="/".join(filter(None, (event["severity"].word, reason))),
        diagnostic=diagnostic(status["code"], words),
        hardness=_HARDNESS.get(reason, Hardness.UNEXPLAINED),
    )
