"""Mailgun: its API for MIME, and its JSON webhooks."""

import hmac
import json
import re
from typing import ClassVar
from urllib.parse import quote, urlencode

import werkzeug
from urllib3 import encode_multipart_formdata

from app.base.http import Response, basic_login
from app.base.payloads import Payload
from app.base.settings import ProviderSettings
from app.base.vocabulary import EventType
from app.mime.headers import addresses_in, head_of
from app.providers.authentication import SIGNATURE_LIFE, require_signature
from app.providers.http.api import Request
from app.providers.http.transport import HttpTransport
from app.providers.interface import Mail, Remedy
from app.providers.replies.causes import Cause
from app.providers.reports import Hardness, Posted, Report, diagnostic, label

# Sending

_PLAIN_REFUSALS = r"Mailgun Magnificent API|Domain |Sandbox subdomains|'?\w+'? parameter "


def headers(provider: ProviderSettings, mail: Mail) -> dict[str, str]:
    untracked = {"X-Mailgun-Track-Clicks": "no"} if mail.is_private else {}
    return {"X-Mailgun-Variables": json.dumps({"job_id": mail.job_id})} | untracked


class Api(HttpTransport):
    usual_url = "https://api.mailgun.net"
    largest_megabytes = 25
    remedy = Remedy.LOOK_UP
    causes: ClassVar = {
        # Its answer to a path that it does not know.
        r"200 Mailgun Magnificent API": Cause.NOT_THE_API,
        r"420|40[03] .*(limit exceeded|sending too fast)": Cause.RATE_LIMITED,
        r"40[03] .*(sandbox subdomains|authorized recipients)": Cause.ACCOUNT_ON_TRIAL,
        r"404 Domain not found|40[03] .*(unverified|not verified)": Cause.SENDER_REFUSED,
        r"400 '?from'? parameter": Cause.SENDER_REFUSED,
        r"400 .*not allowed to send": Cause.ACCOUNT_RESTRICTED,
        r"400 '?to'? parameter is not a valid address": Cause.BAD_RECIPIENT,
    }

    def login(self, request: Request) -> dict[str, str]:
        return {"Authorization": basic_login(f"api:{self.provider.api_key}")}

    def request_for(self, mail: Mail) -> Request:
        fields = {"to": mail.recipient, "v:job_id": mail.job_id}
        if mail.is_private:
            fields["o:tracking-clicks"] = "no"
        body, type = encode_multipart_formdata({**fields, "message": ("message.mime", mail.mime)})
        path = f"/v3/{self._domain(_author(mail))}/messages.mime"
        return Request(path, body, {"Content-Type": type})

    def accepted_id(self, reply: Response) -> str:
        return reply.json["id"].word.strip("<>")

    def complaint(self, reply: Response) -> str:
        # Some of its refusals are plain text, as are a proxy's: only its known words count there.
        return reply.text if re.match(_PLAIN_REFUSALS, reply.text) else reply.json["message"].text

    def verifies(self, sender: str) -> bool:
        found = self.ask(f"/v4/domains/{self._domain(sender)}", unless="404 Domain not found")
        return found["domain"]["state"].word == "active"

    def find(self, mail: Mail) -> str:
        # The recipients of one message share its id.
        message_id = mail.message_id.strip("<>")
        query = urlencode({"message-id": message_id, "recipient": mail.recipient})
        for event in self.ask(f"/v3/{self._domain(_author(mail))}/events?{query}")["items"]:
            job_id = event["user-variables"]["job_id"].word
            is_ours = job_id == mail.job_id if job_id else event["recipient"].word == mail.recipient
            if is_ours and event["event"].word != "rejected":
                return message_id
        return ""

    def _domain(self, sender: str) -> str:
        return quote(self.provider.mailgun_domain or sender.partition("@")[2].lower(), safe="")


def _author(mail: Mail) -> str:
    """Not the envelope's sender, which may be on a subdomain that Mailgun does not know."""
    return next(iter(addresses_in(head_of(mail.mime), "From")), mail.sender)


# Events

_EVENTS = {
    "delivered": EventType.DELIVERED,
    "failed": EventType.BOUNCED,
    "rejected": EventType.WITHHELD,
    "complained": EventType.COMPLAINED,
    "unsubscribed": EventType.UNSUBSCRIBED,
}
# "Permanent" also covers retries used up, and blocks.
_HARDNESS = {"bounce": Hardness.HARD, "old": Hardness.SOFT, "espblock": Hardness.SOFT}


def authenticate(request: werkzeug.Request, secret: str) -> None:
    proof = Payload.parse(request.get_data())["signature"]
    expected = hmac.digest(secret.encode(), _signed(proof).encode(), "sha256").hex()
    # A subaccount's event is also signed with its parent account's key.
    given = (proof["signature"].word, proof["parent-signature"].word)
    require_signature(given, expected, proof["timestamp"].time, SIGNATURE_LIFE)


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
        label=label(event["severity"], event["reason"]),
        diagnostic=diagnostic(status["code"], words),
        hardness=_HARDNESS.get(reason, Hardness.UNEXPLAINED),
    )
