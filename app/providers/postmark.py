"""Postmark's delivery, bounce, spam complaint and subscription change webhooks."""

from app.providers.authentication import require_basic_auth
from app.providers.payloads import Payload
from app.providers.reports import Hardness, Posted, Report
from app.settings import ProviderSettings
from app.vocabulary import EventType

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


def headers(provider: ProviderSettings, job_id: str) -> dict[str, str]:
    return {"X-PM-Metadata-job-id": job_id, "X-PM-KeepID": "true"}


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
