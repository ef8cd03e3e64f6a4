"""Checks a request against its kind and the settings, and makes its message. Stores nothing."""

import mimetypes
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import unquote

from app.addresses.normal_form import BadAddress, normalise
from app.content import mime, ready_made
from app.content.kinds import Kind
from app.content.mime import Mailbox
from app.content.ready_made import Message
from app.content.rendering import BrokenKind, Renderer, RenderError
from app.languages import LANGUAGES
from app.outbox.email_request import (
    MOST_RECIPIENTS,
    Attachment,
    EmailRequest,
    InvalidEmail,
    parse_request,
)
from app.outbox.suppressions import AllowList
from app.outbox.vault import Vault
from app.providers.replies.scrubbing import HIDDEN, scrub
from app.vocabulary import ListedAs

READY_MADE_KIND = "message"
_LONGEST_SUBJECT_SHOWN = 250
_MOST_UNREAD_NAMED = 20
# Such as 481516, 481 516 and K7F-2PQ9.
_CODE_LIKE = re.compile(r"(?a)(?<![\w-])(?:\d{3} \d{3}\b|(?=[\w-]*\d)[\w-]{4,})")
_WRITTEN_FROM_FIELDS = ("from", "to", "cc", "bcc", "reply-to", "subject", "mime-version")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_NOT_BESIDE_MIME = ("cc", "bcc", "reply_to", "subject", "text", "html", "headers", "attachments")


@dataclass(frozen=True)
class Outbox:
    """What the outbox needs from the settings."""

    renderer: Renderer
    vault: Vault
    allow_list: AllowList
    default_sender: str
    sender_domains: frozenset[str]
    # The headers that the configured providers get from us, in lower case.
    provider_headers: frozenset[str]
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
    message: Message | None = None
    # The envelope's, when the caller gave a From.
    sender: str | None = None
    warnings: list[str] = field(default_factory=list)
    # What is wrong with its kind. Its jobs are then kept as failed, for a requeue.
    fault: str | None = None


def draft(outbox: Outbox, request: EmailRequest) -> Draft:
    """Raises InvalidEmail."""
    try:
        return _draft(outbox, request)
    except ready_made.Unreadable as error:
        code = "too_large" if isinstance(error, ready_made.TooLarge) else "invalid_message"
        raise InvalidEmail(code, str(error)) from None


def _draft(outbox: Outbox, request: EmailRequest) -> Draft:
    now = datetime.now(UTC)
    if request.expires_at and request.expires_at <= max(now, request.send_at or now):
        cause = "expires_at must be in the future, and later than send_at."
        raise InvalidEmail("invalid_field", cause, "expires_at")

    warnings: list[str] = []
    message = None
    if request.mime is not None:
        _refuse_given(request, _NOT_BESIDE_MIME, "raw MIME already holds it")
        message = _read(outbox, request.mime)
        mailboxes = _mailboxes(_envelope(request, message), warnings)
    else:
        mailboxes = _mailboxes({how: getattr(request, how) for how in ListedAs}, warnings)
        if request.needs_message:
            message = _read(outbox, _write(outbox, request, mailboxes))
    recipients: dict[str, ListedAs] = {}
    for how, listed in mailboxes.items():
        recipients |= {one.address: how for one in listed if one.address not in recipients}

    if message:
        request = _with_context(request, message)
    kind = _kind(outbox.renderer, request)
    fault = kind.fault
    if message and request.is_ready_made:
        _refuse_given(request, ("variables", "secrets"), "a mail with its own body has no template")
        language = (request.locale or "")[:2].lower()
        version, locale = 0, language if language in LANGUAGES else "en"
        subject = ready_made.text_of(message.head, "Subject")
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
        _refuse_our_headers(outbox, kind, message)
        sender = _sender(outbox, request, message)
    return Draft(
        request, kind, version, locale, subject, recipients, message, sender, warnings, fault
    )


def subject_to_show(subject: str, secrets: Mapping[str, str]) -> str:
    return scrub(subject, secrets.values())[:_LONGEST_SUBJECT_SHOWN]


def _refuse_given(request: EmailRequest, names: tuple[str, ...], why: str) -> None:
    for name in names:
        if getattr(request, name):
            raise InvalidEmail("invalid_field", f"Leave {name} out: {why}.", name)


def _envelope(request: EmailRequest, message: Message) -> dict[ListedAs, list[str]]:
    """`to` overrides the headers' recipients. One whom they do not show is a Bcc."""
    shown = {how: ready_made.addresses_in(message.head, how) for how in ListedAs}
    if not request.to:
        return shown
    places: dict[str, ListedAs] = {}
    for how, addresses in shown.items():
        for address in addresses:
            places.setdefault(address.lower(), how)
    return {
        how: [to for to in request.to if places.get(to.lower(), ListedAs.BCC) is how]
        for how in ListedAs
    }


def _mailboxes(
    typed: dict[ListedAs, list[str]], warnings: list[str]
) -> dict[ListedAs, list[Mailbox]]:
    """An unusable address does not stop the others: it becomes a warning."""
    count = sum(map(len, typed.values()))
    if count > MOST_RECIPIENTS:
        cause = f"A mail goes to at most {MOST_RECIPIENTS} recipients, and this has {count:,}."
        raise InvalidEmail("too_many", cause, "to")
    if not count:
        raise InvalidEmail("missing_field", "to is required.", "to")
    usable: dict[ListedAs, list[Mailbox]] = {how: [] for how in typed}
    refusals = []
    for how, texts in typed.items():
        for text in texts:
            try:
                usable[how].append(_mailbox(text, how))
            except InvalidEmail as refusal:
                refusals.append(refusal)
                warnings.append(f"No mail goes to {text[:100]!r}. {refusal.message}")
    if len(refusals) == count:
        raise refusals[0]
    return usable


def _mailbox(text: str, field: str) -> Mailbox:
    # Not parseaddr, which stops at the comma of `Acme, Inc. <mail@example.com>`.
    written = text.rpartition("<")[0]
    name = written.strip()
    is_quoted = _QUOTED.fullmatch(name)
    if field in ("from", "reply_to") and (is_quoted or not re.search(r"\S@\S", name)):
        # As in `"leo@example.org via Acme" <...>`. A recipient's second @ would need a guess.
        text = text.replace("@", "", written.count("@"))
    try:
        return Mailbox(unquote(name) if is_quoted else name, normalise(text))
    except BadAddress as error:
        raise InvalidEmail("bad_address", f"{field}: {error}", str(field)) from None


def _write(outbox: Outbox, request: EmailRequest, to: dict[ListedAs, list[Mailbox]]) -> bytes:
    for name in (*ListedAs, "reply_to"):
        if any(len(text.strip().splitlines()) > 1 for text in getattr(request, name)):
            raise InvalidEmail("invalid_field", f"{name}: holds a line break", str(name))
    for name in request.headers:
        if name.lower() in _WRITTEN_FROM_FIELDS or name.lower().startswith("content-t"):
            cause = f"The header {name} is written from the mail's fields, and cannot be set."
            raise InvalidEmail("reserved_header", cause, f"headers.{name}")
    _check_size(outbox, sum(len(file.content) for file in request.attachments) * 4 // 3)

    content = mime.TEMPLATE_PLACE
    if request.is_ready_made:
        if request.subject is None:
            raise InvalidEmail("missing_field", "subject is required.", "subject")
        if request.text is None and request.html is None and not request.attachments:
            raise InvalidEmail("missing_field", "text or html is required.", "text")
        content = mime.body(request.text, request.html)
    fields: mime.Headers = {
        "From": [_mailbox(request.sender, "from")] if request.sender else None,
        "To": to[ListedAs.TO] or "undisclosed-recipients:;",
        "Cc": to[ListedAs.CC],
        "Reply-To": [_mailbox(text, "reply_to") for text in request.reply_to if text],
        "Subject": request.subject,
        **request.headers,
    }
    try:
        return mime.message(fields, content, [*map(_with_type, request.attachments)])
    except RenderError as error:
        raise InvalidEmail("invalid_field", f"attachments: {error}", "attachments") from None


def _with_type(file: Attachment) -> Attachment:
    guess = mimetypes.guess_type(file.filename)
    # "a.tar.gz" is guessed to be a tar archive with an encoding, which MIME cannot say.
    guessed = guess[0] if guess[0] and not guess[1] else "application/octet-stream"
    return file.model_copy(update={"content_type": file.content_type or guessed})


def _read(outbox: Outbox, given: bytes) -> Message:
    _check_size(outbox, len(given))
    return ready_made.read(given)


def _check_size(outbox: Outbox, size: int) -> None:
    if size > outbox.max_message_bytes:
        limit = f"MAX_MESSAGE_BYTES ({outbox.max_message_bytes:,})"
        raise InvalidEmail("too_large", f"The message, once encoded, is larger than {limit}.")


def _with_context(request: EmailRequest, message: Message) -> EmailRequest:
    """A field of the request wins over its header."""
    given = {
        name: ready_made.text_of(message.head, header)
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


def _refuse_our_headers(outbox: Outbox, kind: Kind, message: Message) -> None:
    for name in message.head:
        key = name.lower()
        is_ours = key.startswith("x-acuse-") and key not in ready_made.CONTEXT
        is_unsubscribe = kind.unsubscribable and key.startswith("list-unsubscribe")
        if is_ours or is_unsubscribe or key in outbox.provider_headers:
            cause = f"The header {name[:80]} is Acuse's own on this mail, and cannot be set."
            raise InvalidEmail("reserved_header", cause, f"headers.{name[:80]}")


def _sender(outbox: Outbox, request: EmailRequest, message: Message) -> str | None:
    if "from" not in message.head:
        return None
    found = ready_made.addresses_in(message.head, "From")
    if len(found) != 1:
        cause = "from: must be one address. A name with a comma, bracket or @ needs quotes."
        raise InvalidEmail("bad_address", cause, "from")
    sender = _mailbox(found[0], "from").address
    if (domain := sender.partition("@")[2]) not in outbox.sender_domains:
        cause = f"from: {domain} is not a sender's domain here. Add it to MAIL_SENDER_DOMAINS."
        raise InvalidEmail("sender_not_allowed", cause, "from")
    # Beside raw MIME, `from` is the envelope's sender. Mailers often put their host's name there.
    with suppress(BadAddress):
        envelope = normalise(request.sender or "")
        if envelope.partition("@")[2] in outbox.sender_domains:
            return envelope
    return sender
