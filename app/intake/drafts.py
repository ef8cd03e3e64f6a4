"""Checks a request against its kind and the settings. Stores nothing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import product

from rapidfuzz.distance import OSA

from app.base.vocabulary import ListedAs, NamedBy
from app.content import ready_made
from app.content.codes import hide_codes
from app.content.kinds import Kind
from app.content.ready_made import ReadyMade
from app.content.rendering import BrokenKind, Renderer, RenderError
from app.intake import context, whole_mail
from app.intake.email_request import EmailRequest, InvalidEmail
from app.intake.naming import Naming, name_ready_made
from app.mime.headers import TooLarge, Unreadable, text_of
from app.outbox.suppressions import AllowList
from app.outbox.vault import Vault
from app.providers.replies.scrubbing import scrub

LONGEST_SUBJECT_SHOWN = 250
_MOST_UNREAD_NAMED = 20
# In bytes. A line of mail may be no longer, and the database could not index a much longer one.
_LONGEST_MESSAGE_ID = 998


@dataclass(frozen=True)
class Outbox:
    """What the outbox needs from the settings."""

    renderer: Renderer
    vault: Vault
    allow_list: AllowList
    default_sender: str
    sender_domains: frozenset[str]
    max_message_bytes: int
    has_return_path: bool
    # The texts that this process knows to be on record as used.
    noted_templates: set[tuple[str, int, str, str]] = field(default_factory=set)


@dataclass
class Draft:
    request: EmailRequest
    kind: Kind
    named_by: NamedBy
    recipients: dict[str, ListedAs]
    # By address.
    names: dict[str, str]
    # None for a kind's mail to one person, with nothing added.
    message: ReadyMade | None
    warnings: list[str]
    # 0 for ready-made mail.
    version: int = 0
    locale: str = ""
    # Fit to show: it holds no link and no secret.
    subject: str = ""
    subject_digest: str | None = None
    # The envelope's, when the caller gave a From.
    sender: str | None = None
    # What is wrong with its kind. Its jobs are then kept as failed, for a requeue.
    fault: str | None = None

    @property
    def is_closed(self) -> bool:
        """Whether what looks like a code in it must be hidden."""
        return self.kind.private or self.named_by in (NamedBy.GUESS, NamedBy.NONE)


def draft(outbox: Outbox, request: EmailRequest, source: str | None) -> Draft:
    """Raises InvalidEmail."""
    try:
        return _draft(outbox, request, source)
    except Unreadable as error:
        code = "too_large" if isinstance(error, TooLarge) else "invalid_message"
        raise InvalidEmail(code, str(error)) from None


def _draft(outbox: Outbox, request: EmailRequest, source: str | None) -> Draft:
    warnings: list[str] = []
    message, recipients = whole_mail.gather(request, outbox.max_message_bytes, warnings)
    if message:
        request = context.with_headers(request, message.head)
    now = datetime.now(UTC)
    if request.expires_at and request.expires_at <= max(now, request.send_at or now):
        cause = "expires_at must be in the future, and later than send_at."
        raise InvalidEmail("invalid_field", cause, "expires_at")

    if message and request.is_ready_made and request.kind is None:
        kind, named_by, trigger = name_ready_made(outbox.renderer, message.head, source)
    else:
        kind, named_by, trigger = Naming(_kind_asked_for(outbox.renderer, request), NamedBy.CALLER)
    if trigger and not request.trigger:
        request = request.model_copy(update={"trigger": trigger})
    if message:
        names = context.names_in(message.head)
    else:
        names = dict.fromkeys(recipients, request.to[0].rpartition("<")[0].strip('" '))
    mail = Draft(request, kind, named_by, recipients, names, message, warnings, fault=kind.fault)

    if message and request.is_ready_made:
        why = "a mail with its own body has no template"
        whole_mail.refuse_given(request, ("variables", "secrets"), why)
        mail.locale = context.locale_of(request, message.head)
        subject = text_of(message.head, "Subject")
        mail.subject = subject_to_show(hide_codes(scrub(subject)) if mail.is_closed else subject)
    else:
        subject = _fill_in_template(outbox.renderer, mail)
        mail.subject = subject_to_show(subject, request.secrets)
    mail.subject_digest = outbox.vault.fingerprints(subject)[0]
    if mail.fault:
        mail.fault = scrub(mail.fault)
        warnings.append(f"The kind {kind.name} is broken: this mail is kept for a requeue.")
    if message:
        _refuse_our_headers(message)
        _refuse_long_message_id(message)
        mail.sender = whole_mail.sender_of(
            request, message, outbox.sender_domains, outbox.has_return_path, warnings
        )
    return mail


def subject_to_show(subject: str, secrets: Mapping[str, str] = {}) -> str:
    return scrub(subject, secrets.values())[:LONGEST_SUBJECT_SHOWN]


def _kind_asked_for(renderer: Renderer, request: EmailRequest) -> Kind:
    if request.kind is None:
        cause = "kind is required, unless the mail has its own subject and text or html."
        raise InvalidEmail("missing_field", cause, "kind")
    kind = renderer.find(request.kind)
    if kind is None:
        kinds = ", ".join(sorted(renderer.kinds))
        cause = f"There is no kind {request.kind!r}. The kinds are: {kinds}."
        raise InvalidEmail("unknown_kind", cause, "kind")
    if not (kind.version or kind.fault or request.is_ready_made):
        cause = f"The kind {kind.name} has no templates: give a subject, and text or html."
        raise InvalidEmail("missing_field", cause, "subject")
    return kind


def _fill_in_template(renderer: Renderer, mail: Draft) -> str:
    """Pins the draft to its kind's version and a language, and returns its subject."""
    kind, request = mail.kind, mail.request
    mail.version = kind.version
    mail.locale = renderer.pick_locale(kind.name, kind.version, request.locale)
    try:
        subject = _try_template(renderer, kind, mail.locale, request)
    except BrokenKind as error:
        mail.fault = str(error)
        return ""
    mail.warnings += _unread(renderer, kind, mail.locale, request)
    return subject


def _try_template(renderer: Renderer, kind: Kind, locale: str, request: EmailRequest) -> str:
    """The mail's subject."""
    if kind.fault and kind.version:
        # Which of the values are secrets is not known.
        raise BrokenKind(kind.fault)
    for name in kind.secrets:
        if name in request.variables:
            cause = f"{name} is a secret: pass it in secrets, where it is stored encrypted."
            raise InvalidEmail("invalid_field", cause, f"variables.{name}")
    for name in request.secrets:
        if name not in kind.secrets:
            cause = f"The kind {kind.name} has no secret called {name[:80]!r}."
            raise InvalidEmail("invalid_field", cause, f"secrets.{name[:80]}")

    try:
        trial = renderer.check(kind.name, kind.version, locale, request.variables | request.secrets)
    except RenderError as error:
        if isinstance(error, BrokenKind) and kind.version:
            raise
        if error.variable is None:
            raise InvalidEmail("render_error", str(error), "variables") from None
        field = f"{'secrets' if error.variable in kind.secrets else 'variables'}.{error.variable}"
        raise InvalidEmail("bad_variable", f"{field}: {error}", field) from None
    return trial.subject


def _unread(renderer: Renderer, kind: Kind, locale: str, request: EmailRequest) -> list[str]:
    """Warnings. Raises for a slip such as `invoce_url`, which would send a mail with no link."""
    names = renderer.unread(kind.name, kind.version, locale, request.variables)
    if not names:
        return []
    given = {name for name, value in request.variables.items() if value is not None}
    unset = renderer.variables(kind.name, kind.version, locale) - given - request.secrets.keys()
    for name, meant in product(names, sorted(unset)):
        if name in given and _is_slip(name, meant):
            field = f"variables.{name[:80]}"
            cause = f"{field} is not read by the templates of {kind.name}. Did you mean {meant}?"
            raise InvalidEmail("bad_variable", cause, field)
    return [
        f"variables.{name[:80]} is not read by the templates of {kind.name}. Is it misspelt?"
        for name in names[:_MOST_UNREAD_NAMED]
    ]


def _is_slip(name: str, meant: str) -> bool:
    """`invoiceUrl` is no distance from `invoice_url`, and a long name may have two slips."""
    typed, right = (re.sub(r"[\W_]", "", one.lower()) for one in (name, meant))
    slips = 0 if len(right) < 4 else 1 if len(right) < 8 else 2
    return OSA.distance(typed, right, score_cutoff=slips) <= slips


def _refuse_long_message_id(message: ReadyMade) -> None:
    if (size := len(message.head.get("Message-ID", "").encode())) > _LONGEST_MESSAGE_ID:
        cause = f"The header Message-ID has {size:,} bytes, and may have {_LONGEST_MESSAGE_ID}."
        raise InvalidEmail("invalid_message", cause, "headers.Message-ID")


def _refuse_our_headers(message: ReadyMade) -> None:
    for name in message.head:
        key = name.lower()
        if key.startswith("x-acuse-") and key not in ready_made.CONTEXT:
            cause = f"The header {name[:80]} is Acuse's own, and cannot be set."
            raise InvalidEmail("reserved_header", cause, f"headers.{name[:80]}")
