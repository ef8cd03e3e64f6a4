"""Plain words for people who are not engineers. Those for a job's state are in `outbox.states`."""

from collections.abc import Iterable
from datetime import datetime

from babel import Locale, UnknownLocaleError
from flask import get_template_attribute
from markupsafe import Markup, escape

from app.base.languages import N_
from app.base.vocabulary import Reason, Scope, Status, SuppressionReason
from app.content.kinds import Priority
from app.dashboard.models import Role
from app.dispatch.pauses import EVERYTHING
from app.intake.naming import READY_MADE_KIND
from app.monitoring.definitions import PRIORITIES
from app.monitoring.present import PROVIDER_ROLES as PROVIDER_ROLES
from app.monitoring.present import Health
from app.outbox.models import UNKNOWN_LOCALE, Suppression
from app.outbox.states import STATES, Words
from app.web.languages import filled, gettext, language, ngettext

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
    Role.VIEWER: Words(N_("Viewer"),
        N_("Reads every page but Audit and Staff, and changes nothing.")),
    Role.SUPPORT: Words(N_("Support"),
        N_("Also requeues, cancels, pauses, suppresses, sends tests, opens bodies, exports lists "
            "as CSV, and tests and replays webhooks.")),
    Role.ADMIN: Words(N_("Admin"),
        N_("Also manages staff and webhook endpoints, exports and erases a person's data, and "
            "reads the audit log.")),
}
HEALTH = {
    Health.WORKING: N_("Working"), Health.FALTERING: N_("Faltering"),
    Health.THROTTLED: N_("Throttled"), Health.BLOCKED: N_("Blocked"),
}
# The built-in kinds. Any other is called by its name.
_KINDS = {
    "account_exists": N_("account exists"), "marketing": N_("marketing"), "reset": N_("reset"),
    "payment_notice": N_("payment notice"), "verification": N_("verification"),
    "welcome": N_("welcome"), "sign_in": N_("sign-in"), "newsletter": N_("newsletter"),
    "message": N_("message"),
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
    return filled(escape(text), shown)


def what_is_stopped(suppressions: Iterable[Suppression]) -> str:
    """For all of an address's suppressions together."""
    stops_all = any(one.scope is Scope.ALL for one in suppressions)
    return gettext(SCOPES[Scope.ALL if stops_all else Scope.MARKETING].sentence)


def mails(count: int) -> str:
    return ngettext("%(num)d mail", "%(num)d mails", count)


def kind_name(kind: str) -> str:
    """To stand alone, as in a list."""
    return (mail_of(kind) if kind == READY_MADE_KIND else _kind(kind)).capitalize()


def kind_label(kind: str) -> str:
    """For tables of figures and queues: its name as commands take it, unless we translate it."""
    return gettext(_KINDS[kind]) if kind in _KINDS and language() != "en" else kind


def mail_of(kind: str, *, and_no_other: bool = False) -> str:
    """For a sentence: "reset mail". Ready-made mail is just "mail", unless that would mean all."""
    if kind == READY_MADE_KIND and not and_no_other:
        return gettext("mail")
    return gettext("%(kind)s mail", kind=_kind(kind))


def paused_mail(kind: str) -> str:
    if kind == EVERYTHING:
        return gettext("all mail")
    return gettext("the %(mail)s", mail=mail_of(kind, and_no_other=True))


def _kind(kind: str) -> str:
    if kind == READY_MADE_KIND:
        return gettext("“%(kind)s”", kind=kind)
    return gettext(_KINDS[kind]) if kind in _KINDS else kind.replace("_", " ")


def priority_name(priority: int | str) -> str:
    name = priority if isinstance(priority, str) else Priority(priority).name.lower()
    return gettext(PRIORITIES[name]).capitalize()


def role_name(role: Role) -> str:
    return gettext(ROLES[role].label).lower()


def who(actor: str) -> str:
    """An actor in support's words. Empty for the queue's own machinery."""
    role, _, name = actor.partition(":")
    if role in ("worker", "provider", "recipient", "breaker", "sweeper", "returned_mail"):
        return ""
    named = {
        "app": N_("the application"),
        "cli": N_("the command line"),
        "visitor": N_("a visitor"),
        "api": N_("the API key “%(name)s”"),
    }
    return gettext(named[role], name=name) if role in named else name or actor


def language_label(tag: str, written_in: str | None = None) -> str:
    """Standing alone. `capitalize` would put its country in lower case."""
    name = language_name(tag, written_in)
    return name[:1].upper() + name[1:]


def language_name(tag: str, written_in: str | None = None) -> str:
    if tag == UNKNOWN_LOCALE:
        return gettext("Unknown").lower()
    try:
        return Locale.parse(tag.replace("-", "_")).get_display_name(written_in or language()) or tag
    except (UnknownLocaleError, ValueError):
        return tag
