"""Plain words for people who are not engineers: a label and a sentence for each state."""

from typing import NamedTuple

from babel import Locale, UnknownLocaleError

from app.dashboard.models import Role
from app.vocabulary import Delivery, Reason, Scope, Status, SuppressionReason


class Words(NamedTuple):
    label: str
    sentence: str


STATUSES = {
    Status.PENDING: Words("Pending", "It is waiting for its turn to be sent."),
    Status.PROCESSING: Words("Sending", "It is being handed to the mail provider right now."),
    Status.SENT: Words("Sent", "The mail provider accepted it."),
    Status.FAILED: Words("Failed", "It is not being tried any more, and waits for a person."),
    Status.CANCELLED: Words("Cancelled", "It will not be sent."),
}

REASONS = {
    Reason.EXHAUSTED: Words("Retries exhausted", "Every attempt failed, and no retry is left."),
    Reason.EXPIRED: Words("Expired", "It was kept waiting until its deadline had passed."),
    Reason.UNKNOWN_OUTCOME: Words(
        "Unknown outcome",
        "It was handed to the provider but no answer came back. It was probably delivered.",
    ),
    Reason.BAD_ADDRESS: Words("Bad address", "The mail server says this address does not exist."),
    Reason.REJECTED: Words("Rejected", "The mail server refused this message for good."),
    Reason.RENDER_ERROR: Words("Template error", "The mail could not be built from its template."),
    Reason.SUPPRESSED: Words("Suppressed", "The address is on the list of those that get no mail."),
    Reason.UNSUBSCRIBED: Words("Unsubscribed", "This person has unsubscribed from mail like this."),
    Reason.SUPERSEDED: Words("Superseded", "A newer mail took its place."),
    Reason.NO_LONGER_NEEDED: Words("No longer needed", "What it asked for was already done."),
    Reason.NOT_ALLOWED: Words("Not allowed", "This site only sends to a list of test addresses."),
    Reason.ERASED: Words("Erased", "This person's data was erased before it was sent."),
    Reason.BY_STAFF: Words("By staff", "A member of staff cancelled or dismissed it."),
    Reason.BY_API: Words("By the application", "The application that asked for it took it back."),
}

# What to do about each cause in the review queue.
ADVICE = {
    Reason.EXHAUSTED: "Requeue once the provider or the mailbox works again.",
    Reason.EXPIRED: "See that a worker runs and nothing is paused, then requeue what is of use.",
    Reason.UNKNOWN_OUTCOME: "Dismiss it, unless the person says that it never came.",
    Reason.BAD_ADDRESS: "Ask for the right address. If this one works now, lift its suppression.",
    Reason.REJECTED: "Read the reply: unless its cause is mended, a requeue fails the same way.",
    Reason.RENDER_ERROR: "Ask an engineer to mend the template, then requeue.",
}

DELIVERIES = {
    Delivery.DELIVERED: Words("Delivered", "The recipient's mail server took it."),
    Delivery.BOUNCED: Words("Bounced", "The recipient's mail server sent it back."),
    Delivery.WITHHELD: Words("Withheld", "The provider accepted it, then chose not to send it."),
    Delivery.COMPLAINED: Words("Marked as spam", "The recipient reported it as spam."),
}

SUPPRESSIONS = {
    SuppressionReason.BAD_ADDRESS: REASONS[Reason.BAD_ADDRESS],
    SuppressionReason.HARD_BOUNCE: Words("Bounced", "A mail to it came back as undeliverable."),
    SuppressionReason.COMPLAINT: Words("Marked as spam", "This person reported a mail as spam."),
    SuppressionReason.UNSUBSCRIBED: Words("Unsubscribed", "This person unsubscribed."),
    SuppressionReason.MANUAL: Words("Added by staff", "A member of staff added it."),
    SuppressionReason.IMPORTED: Words("Imported", "It came from an imported list."),
}

SCOPES = {
    Scope.ALL: Words("All mail", "No mail of any kind is sent to it."),
    Scope.MARKETING: Words("Marketing only", "It still gets account and payment mail."),
}

ROLES = {
    Role.VIEWER: Words("Viewer", "Reads everything but the audit log, and changes nothing."),
    Role.SUPPORT: Words("Support", "Also requeues, cancels, pauses, suppresses and sends tests."),
    Role.ADMIN: Words("Admin", "Also manages staff, and reads the audit log."),
}

PROVIDER_KEEPS_A_LIST = (
    "The mail provider keeps a list of its own: if mail still does not arrive, remove it there too."
)


def mails(count: int) -> str:
    return "1 mail" if count == 1 else f"{count:,} mails"


def who(actor: str) -> str:
    return "the command line" if actor == "cli" else actor.removeprefix("staff:")


def language(tag: str) -> str:
    try:
        return Locale.parse(tag.replace("-", "_")).get_display_name("en") or tag
    except (UnknownLocaleError, ValueError):
        return tag
