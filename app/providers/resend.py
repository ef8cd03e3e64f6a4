"""Resend: its API, its idempotency key over either transport, and its signed webhook."""

from datetime import timedelta
from email.utils import parseaddr
from typing import ClassVar

import werkzeug

from app.base.http import Response
from app.base.payloads import Payload
from app.base.settings import ProviderSettings
from app.base.vocabulary import EventType
from app.providers.authentication import UnusableSecret, require_signature, standard_signature
from app.providers.http.api import Request, post_json
from app.providers.http.parts import File, known_types, parts_of, written
from app.providers.http.transport import HttpTransport
from app.providers.interface import Mail, Remedy
from app.providers.replies.causes import Cause
from app.providers.reports import Hardness, Posted, Report, label

# Sending


def headers(provider: ProviderSettings, mail: Mail) -> dict[str, str]:
    # Its events return the mail's own headers, and so X-Acuse-Job.
    return {"Resend-Idempotency-Key": mail.request_key or mail.job_id}


class Api(HttpTransport):
    usual_url = "https://api.resend.com"
    largest_megabytes = 40
    remedy = Remedy.REPEAT
    usual_per_second = 5
    causes: ClassVar = {
        r"409 concurrent_idempotent_requests": Cause.STILL_RUNNING,
        r"409 invalid_idempotent_request": Cause.REQUEST_CHANGED,
        r"429 rate_limit_exceeded": Cause.PACED,
        r"4.. (\w+_api_key|\w+: API key is invalid)": Cause.KEY_REFUSED,
        r"403 .*only send testing emails": Cause.ACCOUNT_ON_TRIAL,
        r"403 .*(domain is not verified|not authorized to send)": Cause.SENDER_REFUSED,
        r"4.. (invalid_from_address|\w+: Invalid `from`)": Cause.SENDER_REFUSED,
        r"4.. \w+: Invalid `to`": Cause.BAD_RECIPIENT,
    }

    def request_for(self, mail: Mail) -> Request:
        parts = parts_of(mail)
        fields = {
            "from": written(parts.sender),
            "to": [written(parts.to)],
            "reply_to": [*map(written, parts.reply_to)],
            "subject": parts.subject,
            "text": parts.text,
            "html": parts.html,
            "headers": parts.headers,
            "attachments": [*map(_attachment, parts.files)],
            "tags": [{"name": "job_id", "value": mail.job_id}],
        }
        return post_json("/emails", fields, **{"Idempotency-Key": mail.request_key or mail.job_id})

    def accepted_id(self, reply: Response) -> str:
        return reply.json["id"].word

    def complaint(self, reply: Response) -> str:
        name = reply.json["name"].word
        return name and f"{name}: {reply.json['message'].text}"

    def verifies(self, sender: str) -> bool | None:
        domains = self.ask("/domains", unless="401 restricted_api_key")
        domain = sender.partition("@")[2].lower()
        states = {each["name"].word.lower(): each["status"].word for each in domains["data"]}
        # Any account may send from resend.dev, to its owner.
        if not domains or domain == "resend.dev" or states.get(domain, "").startswith("partially"):
            return None
        return states.get(domain) == "verified"


def _attachment(file: File) -> dict[str, str]:
    fields = {"filename": file.name}
    # Resend accepts, and then drops, a mail whose file has a type that its name contradicts.
    # Given no type, it takes the name's.
    named_type = known_types().guess_type(file.name)[0] or file.media_type
    if named_type == file.media_type != "application/octet-stream":
        fields["content_type"] = file.content_type
    fields["content"] = file.base64(names_charset="content_type" in fields)
    return fields | ({"content_id": file.content_id} if file.content_id else {})


# Events

_EVENTS = {
    "email.delivered": EventType.DELIVERED,
    "email.delivery_delayed": EventType.DEFERRED,
    "email.bounced": EventType.BOUNCED,
    "email.complained": EventType.COMPLAINED,
    "email.failed": EventType.WITHHELD,
    "email.suppressed": EventType.WITHHELD,
}
# Each retry is signed afresh.
_SIGNATURE_LIFE = timedelta(minutes=5)


def authenticate(request: werkzeug.Request, secret: str) -> None:
    id, timestamp = (request.headers.get(name, "") for name in ("svix-id", "svix-timestamp"))
    try:
        expected = standard_signature(secret, id, timestamp, request.get_data())
    except ValueError:
        raise UnusableSecret("is not the signing secret of a Resend webhook (whsec_...).") from None
    given = request.headers.get("svix-signature", "").split()
    require_signature(given, expected, Payload(timestamp).time, _SIGNATURE_LIFE)


def read(body: bytes) -> Posted:
    event = Payload.parse(body)
    type, mail = _EVENTS.get(event["type"].word), event["data"]
    if type is None:
        return Posted()
    bounce = mail["bounce"]
    own_headers = {h["name"].word.lower(): h["value"].word for h in mail["headers"]}
    is_hard = bounce["type"].word == "Permanent"
    words = " ".join(line.text for line in bounce["diagnosticCode"]).strip()
    if "Suppress" in bounce["subType"].word:
        type, is_hard = EventType.WITHHELD, False
    if not (words or is_hard):
        # Resend's own prose. For a hard bounce it speaks of reputation, and would read as a block.
        words = bounce["message"].text or mail["suppressed"]["message"].text
    reports = (
        Report(
            type,
            parseaddr(recipient.word)[1],
            identity=(mail["email_id"].word, event["created_at"].word),
            happened_at=event["created_at"].time,
            job_id=mail["tags"]["job_id"].word or own_headers.get("x-acuse-job", ""),
            provider_message_id=mail["email_id"].word,
            message_id=mail["message_id"].word,
            label=label(bounce["type"], bounce["subType"]),
            diagnostic=words or mail["failed"]["reason"].text,
            hardness=Hardness.HARD if is_hard else Hardness.SOFT,
        )
        for recipient in mail["to"]
    )
    return Posted(tuple(reports))
