"""Checks a request against its kind and the settings. Stores nothing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from app.base.languages import LANGUAGES
from app.base.vocabulary import ListedAs
from app.content import ready_made
from app.content.kinds import Kind
from app.content.ready_made import ReadyMade
from app.content.rendering import BrokenKind, Renderer, RenderError
from app.intake import whole_mail
from app.intake.email_request import (
    EmailRequest,
    InvalidEmail,
    parse_request,
)
from app.mime.headers import TooLarge, Unreadable, text_of
from app.outbox.suppressions import AllowList
from app.outbox.vault import Vault
from app.providers.replies.scrubbing import HIDDEN, scrub

READY_MADE_KIND = "message"
_LONGEST_SUBJECT_SHOWN = 250
_MOST_UNREAD_NAMED = 20
# Such as 481516, 481 516 and K7F-2PQ9.
_CODE_LIKE = re.compile(r"(?a)(?<![\w-])(?:\d{3} \d{3}\b|(?=[\w-]*\d)[\w-]{4,})")


@dataclass(frozen=True)
class Outbox:
    """What the outbox needs from the settings."""

    renderer: Renderer
    vault: Vault
    allow_list: AllowList
    default_sender: str
    sender_domains: frozenset[str]
    max_message_bytes: int
    # The texts that this process knows to be on record as used.
    noted_templates: set[tuple[str, int, str, str]] = field(default_factory=set)


@dataclass
class Draft:
    request: EmailRequest
    kind: Kind
    # 0 for ready-made mail.
    version: int
    locale: str
    # Fit to show: it holds no link and no secret.
    subject: str
    recipients: dict[str, ListedAs]
    # None for a kind's mail to one person, with nothing added.
    message: ReadyMade | None = None
    # The envelope's, when the caller gave a From.
    sender: str | None = None
    warnings: list[str] = field(default_factory=list)
    # What is wrong with its kind. Its jobs are then kept as failed, for a requeue.
    fault: str | None = None


def draft(outbox: Outbox, request: EmailRequest) -> Draft:
    """Raises InvalidEmail."""
    try:
        return _draft(outbox, request)
    except Unreadable as error:
        code = "too_large" if isinstance(error, TooLarge) else "invalid_message"
        raise InvalidEmail(code, str(error)) from None


def _draft(outbox: Outbox, request: EmailRequest) -> Draft:
    now = datetime.now(UTC)
    if request.expires_at and request.expires_at <= max(now, request.send_at or now):
        cause = "expires_at must be in the future, and later than send_at."
        raise InvalidEmail("invalid_field", cause, "expires_at")

    warnings: list[str] = []
    message, recipients = whole_mail.gather(request, outbox.max_message_bytes, warnings)
    if message:
        request = _with_context(request, message)
    kind = _kind(outbox.renderer, request)
    fault = kind.fault
    if message and request.is_ready_made:
        whole_mail.refuse_given(
            request, ("variables", "secrets"), "a mail with its own body has no template"
        )
        language = (request.locale or "")[:2].lower()
        version, locale = 0, language if language in LANGUAGES else "en"
        subject = text_of(message.head, "Subject")
        if kind.private:
            subject = _CODE_LIKE.sub(HIDDEN, scrub(subject))
    else:
        version = kind.version
        locale = outbox.renderer.pick_locale(kind.name, version, request.locale)
        try:
            subject = _try_template(outbox.renderer, kind, locale, request)
            warnings += _unread(outbox.renderer, kind, locale, request)
        except BrokenKind as error:
            subject, fault = "", str(error)
    if fault:
        fault = scrub(fault)
        warnings.append(f"The kind {kind.name} is broken: this mail is kept for a requeue.")
    subject = subject_to_show(subject, request.secrets)
    sender = None
    if message:
        _refuse_our_headers(message)
        sender = whole_mail.sender_of(request, message, outbox.sender_domains, warnings)
    return Draft(
        request, kind, version, locale, subject, recipients, message, sender, warnings, fault
    )


def subject_to_show(subject: str, secrets: Mapping[str, str]) -> str:
    return scrub(subject, secrets.values())[:_LONGEST_SUBJECT_SHOWN]


def _with_context(request: EmailRequest, message: ReadyMade) -> EmailRequest:
    """A field of the request wins over its header."""
    given = {
        name: text_of(message.head, header)
        for header, name in ready_made.CONTEXT.items()
        if header in message.head and getattr(request, name) is None
    }
    if not given:
        return request
    checked = parse_request(given)
    return request.model_copy(update={name: getattr(checked, name) for name in given})


def _kind(renderer: Renderer, request: EmailRequest) -> Kind:
    if request.kind is None and not request.is_ready_made:
        cause = "kind is required, unless the mail has its own subject and text or html."
        raise InvalidEmail("missing_field", cause, "kind")
    kind = renderer.find(request.kind or (READY_MADE_KIND if request.is_ready_made else ""))
    if kind is None:
        kinds = ", ".join(sorted(renderer.kinds))
        cause = f"There is no kind {request.kind!r}. The kinds are: {kinds}."
        raise InvalidEmail("unknown_kind", cause, "kind")
    if not (kind.version or kind.fault or request.is_ready_made):
        cause = f"The kind {kind.name} has no templates: give a subject, and text or html."
        raise InvalidEmail("missing_field", cause, "subject")
    return kind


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
    names = renderer.unread(kind.name, kind.version, locale, request.variables)
    return [
        f"variables.{name[:80]} is not read by the templates of {kind.name}. Is it misspelt?"
        for name in names[:_MOST_UNREAD_NAMED]
    ]


def _refuse_our_headers(message: ReadyMade) -> None:
    for name in message.head:
        key = name.lower()
        if key.startswith("x-acuse-") and key not in ready_made.CONTEXT:
            cause = f"The header {name[:80]} is Acuse's own, and cannot be set."
            raise InvalidEmail("reserved_header", cause, f"headers.{name[:80]}")
