"""Amazon SES: its v2 API, and its events through an SNS topic, published or notified alike."""

import os
import re
import threading
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any, ClassVar
from urllib.parse import quote

from werkzeug.exceptions import BadRequest

from app.base.http import Response
from app.base.payloads import Payload
from app.base.settings import ProviderSettings
from app.base.vocabulary import EventType
from app.providers.authentication import require_basic_auth
from app.providers.http.api import Request, Unsendable, post_json
from app.providers.http.transport import HttpTransport
from app.providers.interface import Mail
from app.providers.replies.causes import Cause
from app.providers.reports import Hardness, Posted, Report, SubscriptionRequest, diagnostic, label

# Sending

_UNTRACKED = {"Tracking": {"ClickTrackingEnabled": "DISABLED"}}
_FINDING_ACCOUNT = threading.Lock()


def headers(provider: ProviderSettings, mail: Mail) -> dict[str, str]:
    tags = {"X-SES-MESSAGE-TAGS": f"job_id={mail.job_id}"}
    if provider.ses_configuration_set is None:
        return tags
    return tags | {"X-SES-CONFIGURATION-SET": provider.ses_configuration_set}


@cache
def _account() -> tuple[str, Any]:
    """The region and the credentials, which renew themselves. A failure is not remembered."""
    # Imported here: it is large, and only this provider needs it.
    import botocore.session

    session = botocore.session.Session()
    region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
    if not region:
        raise Unsendable(Cause.KEY_REFUSED, "AWS_REGION is not set.")
    if credentials := session.get_credentials():
        return region, credentials
    raise Unsendable(Cause.KEY_REFUSED, "There are no AWS credentials.")


class Api(HttpTransport):
    largest_megabytes = 40
    causes: ClassVar = {
        r"4.. (LimitExceeded|Throttling)": Cause.RATE_LIMITED,
        r"4.. (AccountSuspended|SendingPaused|NotFound)": Cause.ACCOUNT_RESTRICTED,
        # A sandbox wants its recipients verified too.
        r"400 MessageRejected(?!.*<sender>).*not verified.*<recipient>": Cause.ACCOUNT_ON_TRIAL,
        r"4.. (MailFromDomainNotVerified|MessageRejected.*not verified)": Cause.SENDER_REFUSED,
        r"403 \w|400 \w*(Signature|Token)": Cause.KEY_REFUSED,
        # A bare "Illegal address" may be about any in the headers.
        r"400 BadRequest.*(illegal|invalid).*address.*<recipient>": Cause.BAD_RECIPIENT,
    }

    def login(self, request: Request) -> dict[str, str]:
        """Only botocore's signer: its client would retry, and hide whether a request had left."""
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            with _FINDING_ACCOUNT:
                region, credentials = _account()
            keys = credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise Unsendable(Cause.KEY_REFUSED, f"The AWS credentials: {error}") from None
        self.usual_url = f"https://email.{region}.amazonaws.com"
        self.secrets = (keys.access_key, keys.secret_key, keys.token)
        method = "POST" if request.body else "GET"
        signed = AWSRequest(method, self.url_of(request), dict(request.headers), request.body)
        SigV4Auth(keys, "ses", region).add_auth(signed)
        return dict(signed.headers)

    def request_for(self, mail: Mail) -> Request:
        fields = {
            # The envelope alone: the headers stay as they are.
            "Destination": {"ToAddresses": [mail.recipient]},
            "Content": {"Raw": {"Data": b64encode(mail.mime).decode("ascii")}},
            "EmailTags": [{"Name": "job_id", "Value": mail.job_id}],
            "ConfigurationSetName": self.provider.ses_configuration_set,
            "ConfigurationOverrides": mail.is_private and _UNTRACKED,
        }
        return post_json("/v2/email/outbound-emails", fields)

    def accepted_id(self, reply: Response) -> str:
        return reply.json["MessageId"].word

    def complaint(self, reply: Response) -> str:
        name = reply.headers.get("x-amzn-errortype") or reply.json["__type"].word
        words = reply.json["message"].text or reply.json["Message"].text
        return name and f"{name.partition(':')[0].rpartition('#')[2]}: {words}"

    def verifies(self, sender: str) -> bool | None:
        account = self.ask("/v2/email/account", unless="403 AccessDenied")
        if account["SendingEnabled"].value is False:
            raise Unsendable(Cause.ACCOUNT_RESTRICTED, "Sending is paused for this account.")
        if not self.ask("/v2/email/identities?PageSize=1", unless="403 AccessDenied"):
            return None
        # A verified domain covers its subdomains.
        labels = sender.partition("@")[2].split(".")
        names = (sender, *(".".join(labels[at:]) for at in range(len(labels) - 1)))
        paths = (f"/v2/email/identities/{quote(name, safe='')}" for name in names)
        identities = (self.ask(path, unless="404 NotFound") for path in paths)
        return any(identity["VerifiedForSendingStatus"].value for identity in identities)


# Events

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


def read(body: bytes) -> Posted:
    envelope = Payload.parse(body)
    if envelope["Type"].word == "SubscriptionConfirmation":
        url = envelope["SubscribeURL"].text
        if not _SNS_URL.fullmatch(url):
            raise BadRequest("SubscribeURL does not lead to Amazon SNS.")
        return Posted(subscription=SubscriptionRequest(envelope["TopicArn"].word, url))
    # With SNS's "raw message delivery" there is no envelope. A new topic's test is plain text.
    event = Payload.of(envelope["Message"].text) if envelope["Type"].word else envelope
    return Posted(tuple(_reports(event, envelope["MessageId"].word)))


def _reports(event: Payload, envelope_id: str) -> Iterator[Report]:
    name = event["eventType"].word or event["notificationType"].word
    if name not in _EVENTS:
        return
    type, member, listed_in = _EVENTS[name]
    mail, facts = event["mail"], event[member]
    own_headers = {h["name"].word.lower(): h["value"].word for h in mail["headers"]}
    tags = [tag.word for tag in mail["tags"]["job_id"]]
    # Not the envelope's id first: one event gets two when it is published to two topics.
    event_id = facts["feedbackId"].word or facts["timestamp"].word or envelope_id
    for recipient in facts[listed_in] if listed_in else mail["destination"]:
        words = recipient["diagnosticCode"].text or facts["smtpResponse"].text
        report = Report(
            type,
            recipient["emailAddress"].word or recipient.word,
            identity=(mail["messageId"].word, event_id),
            happened_at=facts["timestamp"].time,
            job_id=tags[0] if tags else own_headers.get("x-acuse-job", ""),
            provider_message_id=mail["messageId"].word,
            message_id=own_headers.get("message-id") or mail["commonHeaders"]["messageId"].word,
            label=label(*(facts[name] for name in _LABELS)),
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
