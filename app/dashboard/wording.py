"""Plain words for people who are not engineers. Those for a job's state are in `outbox.states`."""

from collections.abc import Iterable
from datetime import datetime

from babel import Locale, UnknownLocaleError
from flask import get_template_attribute
from flask_babel import gettext
from markupsafe import Markup, escape

from app.dashboard.models import Role
from app.languages import N_
from app.outbox.models import Suppression
from app.outbox.refusals import Refused
from app.outbox.states import STATES, Words
from app.vocabulary import Reason, Scope, Status, SuppressionReason

STATUSES = {status: STATES[status] for status in Status}
REASONS = {reason: STATES[reason] for reason in Reason}

# fmt: off
SUPPRESSIONS = {
    SuppressionReason.BAD_ADDRESS: STATES[Reason.BAD_ADDRESS],
    SuppressionReason.HARD_BOUNCE: Words(N_("Bounced"), N_("A mail to it was sent back.")),
    SuppressionReason.COMPLAINT: Words(N_("Marked as spam"), N_("A mail was reported as spam.")),
    SuppressionReason.UNSUBSCRIBED: Words(N_("Unsubscribed"), N_("The person unsubscribed.")),
    SuppressionReason.MANUAL: Words(N_("Added by staff"), N_("A member of staff added it.")),
    SuppressionReason.IMPORTED: Words(N_("Imported"), N_("It came from an imported list.")),
}
SCOPES = {
    Scope.ALL: Words(N_("All mail"), N_("No mail of any kind is sent to it.")),
    Scope.MARKETING: Words(N_("Marketing only"), N_("It still gets account and payment mail.")),
}
ROLES = {
    Role.VIEWER: Words("Viewer", "Reads everything but the audit log, and changes nothing."),
    Role.SUPPORT: Words("Support", "Also requeues, cancels, pauses, suppresses and sends tests."),
    Role.ADMIN: Words("Admin", "Also manages staff, and reads the audit log."),
}
# fmt: on

PROVIDER_KEEPS_A_LIST = N_(
    "The mail provider keeps a list of its own: if mail still does not arrive, remove it there too."
)


def say(*sentences: str | None, **values: object) -> Markup:
    """Translate and join whole sentences. Values stay text; times show in the reader's zone."""
    text = " ".join(gettext(sentence) for sentence in sentences if sentence)
    time = get_template_attribute("ops/macros.html", "time")
    used = {name: value for name, value in values.items() if f"%({name})s" in text}
    shown = {name: time(one) if isinstance(one, datetime) else one for name, one in used.items()}
    return escape(text) % shown if shown else escape(text)


def why_refused(refusal: Refused) -> str:
    sentence: str = gettext(refusal.sentence)
    return sentence % {"id": refusal.other_job_id} if refusal.other_job_id else sentence


def what_is_stopped(suppressions: Iterable[Suppression]) -> str:
    """For all of an address's suppressions together."""
    stops_all = any(one.scope is Scope.ALL for one in suppressions)
    return str(gettext(SCOPES[Scope.ALL if stops_all else Scope.MARKETING].sentence))


def mails(count: int) -> str:
    return "1 mail" if count == 1 else f"{count:,} mails"


def who(actor: str) -> str:
    """An actor in support's words. Empty for the queue's own machinery."""
    role, _, name = actor.partition(":")
    if role in ("worker", "provider", "recipient", "breaker", "sweeper"):
        return ""
    named = {
        "app": N_("the application"),
        "cli": N_("the command line"),
        "api": N_("the API key “%(name)s”"),
    }
    return str(gettext(named[role], name=name)) if role in named else name or actor


def language(tag: str) -> str:
    try:
        return Locale.parse(tag.replace("-", "_")).get_display_name("en") or tag
    except (UnknownLocaleError, ValueError):
        return tag
