"""The audit log in the reader's language. Its entries are stored in English."""

import re

from app.base.languages import N_
from app.dashboard.wording import SCOPES, SUPPRESSIONS
from app.web.languages import gettext

ACTIONS = {
    "add_staff": N_("Add staff"),
    "add_webhook": N_("Add webhook"),
    "cancel": N_("Cancel"),
    "dismiss": N_("Dismiss"),
    "dismiss_subscription": N_("Dismiss subscription"),
    "erase": N_("Erase"),
    "export_jobs": N_("Export jobs"),
    "export_person": N_("Export person"),
    "failed_login": N_("Failed login"),
    "lift_suppression": N_("Lift suppression"),
    "log_in": N_("Log in"),
    "log_out": N_("Log out"),
    "move": N_("Move"),
    "open_body": N_("Open body"),
    "pause": N_("Pause"),
    "remove_staff": N_("Remove staff"),
    "remove_webhook": N_("Remove webhook"),
    "replay_webhooks": N_("Replay webhooks"),
    "requeue": N_("Requeue"),
    "reschedule": N_("Reschedule"),
    "restored": N_("Restored"),
    "resume": N_("Resume"),
    "rotate_webhook": N_("Rotate webhook"),
    "send_copy": N_("Send copy"),
    "send_fresh_link": N_("Send fresh link"),
    "send_now": N_("Send now"),
    "set_password": N_("Set password"),
    "set_role": N_("Set role"),
    "suppress": N_("Suppress"),
    "test_send": N_("Test send"),
    "test_webhook": N_("Test webhook"),
}
# What Acuse itself writes as a target or a detail. The first that fits is used.
_WRITTEN = (
    N_("%(scope)s: %(note)s"),
    N_("%(scope)s; was %(reason)s"),
    N_("by password, from %(client)s"),
    N_("by single sign-on, from %(client)s"),
    N_("in bulk, one of %(count)s"),
    N_("jobs emptied: %(count)s"),
    N_("events: %(count)s"),
    N_("%(count)s mails"),
    N_("%(count)s from v%(old)s to v%(new)s"),
    N_("%(role)s to %(new_role)s"),
    N_("%(kind)s v%(version)s %(locale)s to %(to)s"),
)
_SCOPES = {name: said.label for scope, said in SCOPES.items() for name in (scope, said.label)}
_TERMS = {
    **_SCOPES,
    **{str(reason): said.label for reason, said in SUPPRESSIONS.items()},
    **{
        term: term
        for term in (
            *(N_("viewer"), N_("support"), N_("admin"), N_("all mail"), N_("jobs"), N_("review")),
            *(N_("by single sign-on"), N_("during handover"), N_("(no address)"), N_("[erased]")),
        )
    },
}
_VALUES = {"scope": "|".join(_SCOPES), "note": ".+", "count": r"[\d,]+"}


def action(name: str) -> str:
    return gettext(ACTIONS.get(name, name))


def actions_called(text: str) -> list[str]:
    return [name for name in ACTIONS if text.casefold() in action(name).casefold()]


def target(action: str, stored: str) -> str:
    """A kind keeps its name, whatever else that word means."""
    is_kind = action in ("pause", "resume", "move") and " " not in stored
    return stored if is_kind else told(stored)


def told(stored: str) -> str:
    for sentence in _WRITTEN:
        pattern = re.sub(r"%\((\w+)\)s", _any_value, sentence)
        if found := re.fullmatch(pattern, stored):
            return gettext(sentence, **{k: _value(k, v) for k, v in found.groupdict().items()})
    return gettext(_TERMS[stored]) if stored in _TERMS else stored


def _any_value(placeholder: re.Match[str]) -> str:
    return f"(?P<{placeholder[1]}>{_VALUES.get(placeholder[1], '[^ ]+')})"


def _value(name: str, text: str) -> object:
    if name == "count":
        return int(text.replace(",", "") or 0)
    return _TERMS.get(text, text) if name in ("scope", "reason", "role", "new_role") else text
