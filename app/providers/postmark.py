"""Postmark: its API, and its delivery, bounce, complaint and subscription webhooks."""

from typing import ClassVar
from urllib.parse import urlencode

from app.base.http import Response
from app.base.payloads import Payload
from app.base.settings import ProviderSettings
from app.base.vocabulary import EventType
from app.mime.headers import head_of, text_of
from app.providers.authentication import require_basic_auth
from app.providers.http.api import Request, outcome_of, post_json
from app.providers.http.parts import parts_of, written
from app.providers.http.transport import HttpTransport
from app.providers.interface import HandOver, Mail, Outcome, Remedy
from app.providers.replies.causes import Cause
from app.providers.reports import Hardness, Posted, Report

# Sending

_STREAM_HEADER = "X-PM-Message-Stream"
# The two that every Postmark server has.
_TRANSACTIONAL, _BROADCAST = "outbound", "broadcast"


def headers(provider: ProviderSettings, mail: Mail) -> dict[str, str]:
    own = {"X-PM-Metadata-job-id": mail.job_id, "X-PM-KeepID": "true"}
    if mail.is_bulk:
        own[_STREAM_HEADER] = _BROADCAST
    return own | ({"X-PM-TrackLinks": "None"} if mail.is_private else {})


def _stream(mail: Mail) -> str:
    """Postmark pauses an account that sends promotions on its transactional stream."""
    named = text_of(head_of(mail.mime), _STREAM_HEADER)
    return named or (_BROADCAST if mail.is_bulk else _TRANSACTIONAL)


class Api(HttpTransport):
    usual_url = "https://api.postmarkapp.com"
    largest_megabytes = 10
    remedy = Remedy.LOOK_UP
    causes: ClassVar = {
        r"... code (406:|0:.*inactive addresses)": Cause.INACTIVE_RECIPIENT,
        r"... code 300: (invalid|error parsing) 'To'": Cause.BAD_RECIPIENT,
        r"... code (40[01]:|300: (invalid|error parsing) 'From')": Cause.SENDER_REFUSED,
        r"... code (300|402|403|411):": Cause.REFUSED,
        r"... code 10:": Cause.KEY_REFUSED,
        r"... code 100:": Cause.PROVIDER_ERROR,
        r"... code (405|413|422|1480):": Cause.ACCOUNT_RESTRICTED,
        r"... code 412:": Cause.ACCOUNT_ON_TRIAL,
    }

    def login(self, request: Request) -> dict[str, str]:
        return {"X-Postmark-Server-Token": self.provider.api_key or ""}

    def send(self, mail: Mail, hand_over: HandOver) -> Outcome:
        outcome = super().send(mail, hand_over)
        # Each stream has a list of its own, and only the transactional one's is about all mail.
        if outcome.rule == Cause.INACTIVE_RECIPIENT and _stream(mail) != _TRANSACTIONAL:
            return outcome_of(Cause.PROVIDER_SUPPRESSED, outcome.reply or "")
        return outcome

    def request_for(self, mail: Mail) -> Request:
        parts = parts_of(mail)
        own_headers = parts.headers | {"X-PM-KeepID": "true"}
        fields = {
            "From": written(parts.sender),
            "To": written(parts.to),
            "ReplyTo": ", ".join(map(written, parts.reply_to)),
            "Subject": parts.subject,
            "TextBody": parts.text,
            "HtmlBody": parts.html,
            "Headers": [{"Name": name, "Value": value} for name, value in own_headers.items()],
            "Attachments": [
                {"Name": file.name, "Content": file.base64(), "ContentType": file.content_type}
                | ({"ContentID": f"cid:{file.content_id}"} if file.content_id else {})
                for file in parts.files
            ],
            "Metadata": {"job-id": mail.job_id},
            "MessageStream": _stream(mail),
            "TrackLinks": mail.is_private and "None",
        }
        return post_json("/email", fields)

    def accepted_id(self, reply: Response) -> str:
        # ErrorCode is missing during delays. A 200 can also name an address that was skipped.
        is_skipped = "inactive addresses" in reply.json["Message"].text
        return "" if reply.json["ErrorCode"].value or is_skipped else reply.json["MessageID"].word

    def complaint(self, reply: Response) -> str:
        code = reply.json["ErrorCode"].word
        return code and f"code {code}: {reply.json['Message'].text}"

    def verifies(self, sender: str) -> None:
        """Only an account's token may read the senders, and we have a server's."""
        self.ask("/server")

    def find(self, mail: Mail) -> str:
        # It searches one stream at a time.
        query = urlencode({"messagestream": _stream(mail), "metadata_job-id": mail.job_id})
        for message in self.ask(f"/messages/outbound?count=1&offset=0&{query}")["Messages"]:
            if not message["Metadata"] or message["Metadata"]["job-id"].word == mail.job_id:
                return message["MessageID"].word
        return ""


# Events

_HARD = ("HardBounce", "BadEmailAddress")
# Postmark calls nearly everything a bounce. Those left out, such as AutoResponder, are no news.
_BOUNCES = {
    **dict.fromkeys(_HARD, EventType.BOUNCED),
    "SoftBounce": EventType.BOUNCED,
    "DnsError": EventType.BOUNCED,
    "Blocked": EventType.BOUNCED,
    "DMARCPolicy": EventType.BOUNCED,
    # A filter's verdict, not a person's.
    "SpamNotification": EventType.BOUNCED,
    "VirusNotification": EventType.BOUNCED,
    "Unknown": EventType.BOUNCED,
    "Transient": EventType.DEFERRED,
    "SMTPApiError": EventType.WITHHELD,
    "ManuallyDeactivated": EventType.WITHHELD,
    "Unconfirmed": EventType.WITHHELD,
    "SpamComplaint": EventType.COMPLAINED,
    "Unsubscribe": EventType.UNSUBSCRIBED,
}

authenticate = require_basic_auth


def read(body: bytes) -> Posted:
    event = Payload.parse(body)
    type = _type_of(event)
    if type is None:
        return Posted()
    when = event["DeliveredAt"].word or event["BouncedAt"].word or event["ChangedAt"].word
    report = Report(
        type,
        event["Email"].word or event["Recipient"].word,
        # A delivery has no ID, and a subscription change may have no MessageID either.
        identity=(event["MessageID"].word, event["ID"].word or event["ChangedAt"].word),
        happened_at=Payload(when).time,
        job_id=event["Metadata"]["job-id"].word,
        provider_message_id=event["MessageID"].word,
        label=event["Type"].word,
        diagnostic=event["Details"].text,
        hardness=Hardness.HARD if event["Type"].word in _HARD else Hardness.SOFT,
    )
    return Posted((report,))


def _type_of(event: Payload) -> EventType | None:
    match event["RecordType"].word:
        case "Delivery":
            return EventType.DELIVERED
        case "Bounce":
            return _BOUNCES.get(event["Type"].word)
        case "SpamComplaint":
            return EventType.COMPLAINED
        # Its other reasons only echo a bounce or a complaint.
        case "SubscriptionChange" if event["SuppressionReason"].word == "ManualSuppression":
            return EventType.UNSUBSCRIBED if event["SuppressSending"].value is True else None
    return None
