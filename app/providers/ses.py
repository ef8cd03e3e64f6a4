"""Amazon SES, through an SNS topic: event publishing and identity notifications alike."""

import re
from collections.abc import Iterator
from dataclasses import replace

from werkzeug.exceptions import BadRequest

from app.providers.authentication import require_basic_auth
from app.providers.payloads import Payload, diagnostic
from app.providers.reports import Hardness, Posted, Report, SubscriptionRequest
from app.settings import ProviderSettings
from app.vocabulary import EventType

# An admin will click this link, so it may lead only to SNS. "sns.s3…" would be someone's bucket.
_SNS_URL = re.compile(r"https://sns\.[a-z]{2}(-[a-z]+)+-\d+\.amazonaws\.com(\.cn)?/[!-~]{0,2000}")
# SES's name for an event: our type, the member that describes it, and its list of recipients.
_EVENTS = {
    "Delivery": (EventType.DELIVERED, "delivery", "recipients"),
    "DeliveryDelay": (EventType.DEFERRED, "deliveryDelay", "delayedRecipients"),
    "Bounce": (EventType.BOUNCED, "bounce", "bouncedRecipients"),
    "Complaint": (EventType.COMPLAINED, "complaint", "complainedRecipients"),
    "Reject": (EventType.WITHHELD, "reject", None),
}
_LABELS = ("bounceType", "bounceSubType", "complaintFeedbackType", "complaintSubType", "delayType")
_HARDNESS = {"Permanent": Hardness.HARD, "Undetermined": Hardness.DOUBTFUL}
_NOT_COMPLAINTS = ("not-spam", "auth-failure")

authenticate = require_basic_auth


def headers(provider: ProviderSettings, job_id: str) -> dict[str, str]:
    tags = {"X-SES-MESSAGE-TAGS": f"job_id={job_id}"}
    if provider.ses_configuration_set is None:
        return tags
    return tags | {"X-SES-CONFIGURATION-SET": provider.ses_configuration_set}


def read(body: bytes) -> Posted:
    envelope = Payload.parse(body)
    if envelope["Type"].word == "SubscriptionConfirmation":
        url = envelope["SubscribeURL"].text
        if not _SNS_URL.fullmatch(url):
            raise BadRequest("SubscribeURL does not lead to Amazon SNS.")
        return Posted(subscription=SubscriptionRequest(envelope["TopicArn"].word, url))
    try:
        # With SNS's "raw message delivery" there is no envelope.
        event = Payload.parse(envelope["Message"].text) if envelope["Type"].word else envelope
    except BadRequest:
        # SES tests a new topic with a line of plain text.
        return Posted()
    return Posted(tuple(_reports(event, envelope["MessageId"].word)))


def _reports(event: Payload, envelope_id: str) -> Iterator[Report]:
    name = event["eventType"].word or event["notificationType"].word
    if name not in _EVENTS:
        return
    type, member, listed_in = _EVENTS[name]
    mail, facts = event["mail"], event[member]
    own_headers = {h["name"].word.lower(): h["value"].word for h in mail["headers"].items}
    tags = [tag.word for tag in mail["tags"]["job_id"].items]
    # Not the envelope's id first: one event gets two when it is published to two topics.
    event_id = facts["feedbackId"].word or facts["timestamp"].word or envelope_id
    for recipient in (facts[listed_in] if listed_in else mail["destination"]).items:
        words = recipient["diagnosticCode"].text or facts["smtpResponse"].text
        report = Report(
            type,
            recipient["emailAddress"].word or recipient.word,
            identity=(mail["messageId"].word, event_id),
            happened_at=facts["timestamp"].time,
            job_id=tags[0] if tags else own_headers.get("x-acuse-job", ""),
            provider_message_id=mail["messageId"].word,
            message_id=own_headers.get("message-id") or mail["commonHeaders"]["messageId"].word,
            label="/".join(filter(None, (facts[label].word for label in _LABELS))),
            diagnostic=diagnostic(recipient["status"], words or facts["reason"].text),
            hardness=_HARDNESS.get(facts["bounceType"].word, Hardness.SOFT),
        )
        if "Suppress" in report.label:
            # SES dresses up a mail that its own lists stopped as a bounce or a complaint.
            yield replace(report, type=EventType.WITHHELD)
        elif not _is_auto_reply(report) and report.label not in _NOT_COMPLAINTS:
            yield report


def _is_auto_reply(report: Report) -> bool:
    """An out-of-office reply comes as a bounce with no delivery report in it."""
    return report.label.startswith(("Transient/General", "Undetermined")) and not report.diagnostic
