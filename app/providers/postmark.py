"""Postmark: its API, and its delivery, bounce, complaint and subscription webhooks."""

from dataclasses import replace
from urllib.parse import urlencode

from app.base.settings import ProviderSettings
from app.base.vocabulary import EventType
from app.mime.headers import head_of, text_of
from app.providers.authentication import require_basic_auth
from app.providers.http import api
from app.providers.http.parts import parts_of, written
from app.providers.interface import Mail
from app.providers.payloads import Payload
from app.providers.replies.causes import Cause
from app.providers.reports import Hardness, Posted, Report

# Sending

_STREAM_HEADER = "X-PM-Message-Stream"
# The two that every Postmark server has.
_TRANSACTIONAL, _BROADCAST = "outbound", "broadcast"
_INACTIVE = r"... code (406:|0:.*inactive addresses)"


def headers(provider: ProviderSettings, mail: Mail) -> dict[str, str]:
    own = {"X-PM-Metadata-job-id": mail.job_id, "X-PM-KeepID": "true"}
    if mail.is_bulk:
        own[_STREAM_HEADER] = _BROADCAST
    return own | ({"X-PM-TrackLinks": "None"} if mail.is_private else {})


def _stream(mail: Mail) -> str:
    """Postmark pauses an account that sends promotions on its transactional stream."""
    named = text_of(head_of(mail.mime), _STREAM_HEADER)
    return named or (_BROADCAST if mail.is_bulk else _TRANSACTIONAL)


def _url(provider: ProviderSettings) -> str:
    return api.base_url(provider, "https://api.postmarkapp.com")


def _login(provider: ProviderSettings) -> dict[str, str]:
    return {"X-Postmark-Server-Token": provider.api_key or ""}


def _request(provider: ProviderSettings, mail: Mail) -> api.Request:
    parts = parts_of(mail)
    own_headers = parts.headers | {"X-PM-KeepID": "true"}
    stream = _stream(mail)
    request = api.post_json(
        f"{_url(provider)}/email",
        _login(provider),
        {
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
            "MessageStream": stream,
            "TrackLinks": mail.is_private and "None",
        },
    )
    if stream == _TRANSACTIONAL:
        return request
    # Each stream has a list of its own, and only the transactional one's is about all mail.
    return replace(request, causes={_INACTIVE: Cause.PROVIDER_SUPPRESSED})


def _accepted_id(reply: api.ApiReply) -> str:
    # ErrorCode is missing during delays. A 200 can also name an address that was skipped.
    is_refused = reply.json["ErrorCode"].value or "inactive addresses" in reply.json["Message"].text
    return "" if is_refused else reply.json["MessageID"].word


def _complaint(reply: api.ApiReply) -> str:
    code = reply.json["ErrorCode"].word
    return code and f"code {code}: {reply.json['Message'].text}"


def _verifies(provider: ProviderSettings, sender: str, ask: api.Ask) -> None:
    """Only an account's token may read the senders, and we have a server's."""
    ask(api.Request(f"{_url(provider)}/server", _login(provider)))


def _look_up(provider: ProviderSettings, mail: Mail, ask: api.Ask) -> str:
    # It searches one stream at a time.
    query = {
        "count": 1,
        "offset": 0,
        "messagestream": _stream(mail),
        "metadata_job-id": mail.job_id,
    }
    url = f"{_url(provider)}/messages/outbound?{urlencode(query)}"
    found = ask(api.Request(url, _login(provider))) or Payload(None)
    for message in found["Messages"].items:
        if message["Metadata"].value is None or message["Metadata"]["job-id"].word == mail.job_id:
            return message["MessageID"].word
    return ""


API = api.Api(
    base_url=_url,
    largest_mail=10 * api.MEGABYTE,
    request=_request,
    accepted_id=_accepted_id,
    complaint=_complaint,
    causes={
        _INACTIVE: Cause.INACTIVE_RECIPIENT,
        r"... code 300: (invalid|error parsing) 'To'": Cause.BAD_RECIPIENT,
        r"... code (40[01]:|300: (invalid|error parsing) 'From')": Cause.SENDER_REFUSED,
        r"... code (300|402|403|411):": Cause.REFUSED,
        r"... code 10:": Cause.KEY_REFUSED,
        r"... code 100:": Cause.PROVIDER_ERROR,
        r"... code (405|413|422|1480):": Cause.ACCOUNT_RESTRICTED,
        r"... code 412:": Cause.ACCOUNT_ON_TRIAL,
    },
    verifies=_verifies,
    look_up=_look_up,
)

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
