"""A request's recipients, sender and message: read from raw MIME, or written from fields."""

import mimetypes
import re
from collections.abc import Collection
from contextlib import suppress
from email.utils import unquote

from app.addresses.normal_form import BadAddress, normalise
from app.base.vocabulary import ListedAs
from app.content import mime, ready_made
from app.content.ready_made import ReadyMade
from app.content.rendering import RenderError
from app.intake.email_request import (
    MOST_MIME_RECIPIENTS,
    MOST_RECIPIENTS,
    Attachment,
    EmailRequest,
    InvalidEmail,
    too_many_recipients,
)
from app.mime.headers import Mailbox, addresses_in, json_in

_WRITTEN_FROM_FIELDS = ("from", "to", "cc", "bcc", "reply-to", "subject", "mime-version")
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')
_NOT_BESIDE_MIME = ("cc", "bcc", "reply_to", "subject", "text", "html", "headers", "attachments")


def gather(
    request: EmailRequest, largest: int, warnings: list[str]
) -> tuple[ReadyMade | None, dict[str, ListedAs]]:
    """The message, unless the job alone holds the mail, and each recipient once."""
    if not request.needs_message and request.to:
        return None, {_mailbox(request.to[0], ListedAs.TO).address: ListedAs.TO}
    if request.mime is not None:
        refuse_given(request, _NOT_BESIDE_MIME, "raw MIME already holds it")
        message = _read(request.mime, largest)
        listed = _usable(_envelope(request, message), MOST_MIME_RECIPIENTS, warnings)
    else:
        typed = [(how, text) for how in ListedAs for text in getattr(request, how)]
        listed = _usable(typed, MOST_RECIPIENTS, warnings)
        message = _read(_write(request, listed, largest), largest)
    recipients: dict[str, ListedAs] = {}
    for how, mailbox in listed:
        recipients.setdefault(mailbox.address, how)
    _refuse_other_recipients(message, recipients)
    return message, recipients


def sender_of(
    request: EmailRequest,
    message: ReadyMade,
    domains: Collection[str],
    has_return_path: bool,
    warnings: list[str],
) -> str | None:
    """The envelope's sender. None leaves it to the settings."""
    author = _author(message, domains) if "from" in message.head else None
    if request.mime is None or not request.sender:
        return author
    if has_return_path:
        if _comparable(request.sender) != author:
            warnings.append("The envelope's sender was replaced by MAIL_RETURN_PATH.")
        return author
    # Beside raw MIME, `from` is the envelope's sender. Mailers often put their host's name there.
    with suppress(BadAddress):
        name, _, domain = normalise(request.sender).partition("@")
        if any(f".{domain}".endswith(f".{ours}") for ours in domains):
            # In its own case: an app may keep a token in it, to match bounces by.
            as_given = re.search(f"(?ai){re.escape(name)}@", request.sender)
            return f"{as_given[0]}{domain}" if as_given else f"{name}@{domain}"
    warnings.append(
        f"The envelope's sender was replaced by {author or 'the default sender'}, "
        "since it is empty or on no sender's domain here."
    )
    return author


def _author(message: ReadyMade, domains: Collection[str]) -> str:
    found = addresses_in(message.head, "From")
    if len(found) != 1:
        cause = "from: must be one address. A name with an @ needs quotes."
        raise InvalidEmail("bad_address", cause, "from")
    author = _mailbox(found[0], "from").address
    if (domain := author.partition("@")[2]) not in domains:
        cause = f"from: {domain} is not a sender's domain here. Add it to MAIL_SENDER_DOMAINS."
        raise InvalidEmail("sender_not_allowed", cause, "from")
    return author


def _refuse_other_recipients(message: ReadyMade, recipients: Collection[str]) -> None:
    """SendGrid would send each job to that whole list, past the suppressions."""
    listed = json_in(message.head, "X-SMTPAPI").get("to") or []
    addresses = [_comparable(str(one)) for one in listed] if isinstance(listed, list) else None
    if listed and (len(recipients) > 1 or addresses != [*recipients]):
        cause = "X-SMTPAPI has a `to`. Leave it out, and name those as the mail's recipients."
        raise InvalidEmail("invalid_field", cause, "headers.X-SMTPAPI")


def refuse_given(request: EmailRequest, names: tuple[str, ...], why: str) -> None:
    for name in names:
        if getattr(request, name):
            raise InvalidEmail("invalid_field", f"Leave {name} out: {why}.", name)


def _envelope(request: EmailRequest, message: ReadyMade) -> list[tuple[ListedAs, str]]:
    """`to` overrides the headers' recipients. One whom they do not show is a Bcc."""
    shown = [(how, address) for how in ListedAs for address in addresses_in(message.head, how)]
    most = len(ListedAs) * MOST_MIME_RECIPIENTS
    places = {_comparable(address): how for how, address in reversed(shown[:most])}
    envelope = [(places.get(_comparable(to), ListedAs.BCC), to) for to in request.to]
    return sorted(envelope, key=lambda one: [*ListedAs].index(one[0])) or shown


def _comparable(text: str) -> str:
    with suppress(BadAddress):
        return normalise(text)
    return text


def _usable(
    typed: list[tuple[ListedAs, str]], most: int, warnings: list[str]
) -> list[tuple[ListedAs, Mailbox]]:
    """An unusable address does not stop the others: it becomes a warning."""
    if len(typed) > most:
        raise too_many_recipients(len(typed), most)
    usable, refusals = [], []
    for how, text in typed:
        try:
            usable.append((how, _mailbox(text, how)))
        except InvalidEmail as refusal:
            refusals.append(refusal)
            warnings.append(f"No mail goes to {text[:100]!r}. {refusal.message}")
    if not usable:
        raise refusals[0] if refusals else InvalidEmail("missing_field", "to is required.", "to")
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


def _write(request: EmailRequest, listed: list[tuple[ListedAs, Mailbox]], largest: int) -> bytes:
    for name in (*ListedAs, "reply_to"):
        if any(len(text.strip().splitlines()) > 1 for text in getattr(request, name)):
            raise InvalidEmail("invalid_field", f"{name}: holds a line break", str(name))
    for name in request.headers:
        if name.lower() in _WRITTEN_FROM_FIELDS or name.lower().startswith("content-t"):
            cause = f"The header {name} is written from the mail's fields, and cannot be set."
            raise InvalidEmail("reserved_header", cause, f"headers.{name}")
    _check_size(sum(len(file.content) for file in request.attachments) * 4 // 3, largest)

    content = mime.TEMPLATE_PLACE
    if request.is_ready_made:
        if request.subject is None:
            raise InvalidEmail("missing_field", "subject is required.", "subject")
        if request.text is None and request.html is None and not request.attachments:
            raise InvalidEmail("missing_field", "text or html is required.", "text")
        content = mime.body(request.text, request.html)
    fields: mime.Headers = {
        "From": [_mailbox(request.sender, "from")] if request.sender else None,
        "To": [one for how, one in listed if how is ListedAs.TO] or "undisclosed-recipients:;",
        "Cc": [one for how, one in listed if how is ListedAs.CC],
        "Reply-To": [_mailbox(text, "reply_to") for text in request.reply_to if text],
        "Subject": request.subject,
        **request.headers,
    }
    try:
        return mime.message(fields, content, [*map(_with_type, request.attachments)])
    except RenderError as error:
        raise InvalidEmail("invalid_field", f"attachments: {error}", "attachments") from None


def _with_type(file: Attachment) -> mime.File:
    guess = mimetypes.guess_type(file.filename)
    # "a.tar.gz" is guessed to be a tar archive with an encoding, which MIME cannot say.
    guessed = guess[0] if guess[0] and not guess[1] else "application/octet-stream"
    return mime.File(file.filename, file.content, file.content_type or guessed, file.content_id)


def _read(given: bytes, largest: int) -> ReadyMade:
    _check_size(len(given), largest)
    return ready_made.read(given)


def _check_size(size: int, largest: int) -> None:
    if size > largest:
        limit = f"MAX_MESSAGE_BYTES ({largest:,})"
        raise InvalidEmail("too_large", f"The message, once encoded, is larger than {limit}.")
