"""Mailgun: its API for MIME, and its JSON webhooks."""

import hmac
import json
import re
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

from urllib3 import encode_multipart_formdata
from werkzeug import Request
from werkzeug.exceptions import Forbidden

from app.base.http import basic_login
from app.base.settings import ProviderSettings
from app.base.vocabulary import EventType
from app.mime.headers import addresses_in, head_of
from app.providers.authentication import SIGNATURE_LIFE, is_same
from app.providers.http import api
from app.providers.interface import Mail
from app.providers.payloads import Payload, diagnostic
from app.providers.replies.causes import Cause
from app.providers.reports import Hardness, Posted, Report

# Sending


def headers(provider: ProviderSettings, mail: Mail) -> dict[str, str]:
    untracked = {"X-Mailgun-Track-Clicks": "no"} if mail.is_private else {}
    return {"X-Mailgun-Variables": json.dumps({"job_id": mail.job_id})} | untracked


def _url(provider: ProviderSettings) -> str:
    return api.base_url(provider, "https://api.mailgun.net")


def _login(provider: ProviderSettings) -> dict[str, str]:
    return {"Authorization": basic_login(f"api:{provider.api_key}")}


def _author(mail: Mail) -> str:
    """Not the envelope's sender, which may be on a subdomain that Mailgun does not know."""
    return next(iter(addresses_in(head_of(mail.mime), "From")), mail.sender)


def _domain(provider: ProviderSettings, sender: str) -> str:
    return quote(provider.mailgun_domain or sender.partition("@")[2].lower(), safe="")


def _request(provider: ProviderSettings, mail: Mail) -> api.Request:
    fields = {"to": mail.recipient, "v:job_id": mail.job_id}
    if mail.is_private:
        fields["o:tracking-clicks"] = "no"
    file = {"message": ("message.mime", mail.mime)}
    body, content_type = encode_multipart_formdata({**fields, **file})
    url = f"{_url(provider)}/v3/{_domain(provider, _author(mail))}/messages.mime"
    return api.Request(url, _login(provider) | {"Content-Type": content_type}, body)


def _complaint(reply: api.ApiReply) -> str:
    # Some of its refusals are plain text, as are a proxy's: only its known words count there.
    is_its_own = reply.json.value is None and re.match(_PLAIN_REFUSALS, reply.text)
    return reply.text if is_its_own else reply.json["message"].text


def _verifies(provider: ProviderSettings, sender: str, ask: api.Ask) -> bool:
    url = f"{_url(provider)}/v4/domains/{_domain(provider, sender)}"
    found = ask(api.Request(url, _login(provider)), unless="404 Domain not found")
    return found is not None and found["domain"]["state"].word == "active"


def _look_up(provider: ProviderSettings, mail: Mail, ask: api.Ask) -> str:
    # The recipients of one message share its id.
    message_id = mail.message_id.strip("<>")
    query = urlencode({"message-id": message_id, "recipient": mail.recipient})
    url = f"{_url(provider)}/v3/{_domain(provider, _author(mail))}/events?{query}"
    for event in (ask(api.Request(url, _login(provider))) or Payload(None))["items"].items:
        job_id = event["user-variables"]["job_id"].word
        is_ours = job_id == mail.job_id if job_id else event["recipient"].word == mail.recipient
        if is_ours and event["event"].word != "rejected":
            return message_id
    return ""


_PLAIN_REFUSALS = r"Mailgun Magnificent API|Domain |Sandbox subdomains|'?\w+'? parameter "
API = api.Api(
    base_url=_url,
    largest_mail=25 * api.MEGABYTE,
    request=_request,
    accepted_id=lambda reply: reply.json["id"].word.strip("<>"),
    complaint=_complaint,
    causes={
        # Its answer to a path that it does not know.
        r"200 Mailgun Magnificent API": Cause.NOT_THE_API,
        r"420|40[03] .*(limit exceeded|sending too fast)": Cause.RATE_LIMITED,
        r"40[03] .*(sandbox subdomains|authorized recipients)": Cause.ACCOUNT_ON_TRIAL,
        r"404 Domain not found|40[03] .*(unverified|not verified)": Cause.SENDER_REFUSED,
        r"400 '?from'? parameter": Cause.SENDER_REFUSED,
        r"400 .*not allowed to send": Cause.ACCOUNT_RESTRICTED,
        r"400 '?to'? parameter is not a valid address": Cause.BAD_RECIPIENT,
    },
    verifies=_verifies,
    look_up=_look_up,
)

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
