"""Takes a mail apart, for the APIs that take JSON and build the MIME themselves.

Their recipient fields set the envelope and the headers at once, so each copy names only its own
recipient: anyone else in To or Cc would get a second one.
"""

import base64
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.header import Header
from email.message import Message
from email.parser import BytesFeedParser
from email.utils import collapse_rfc2231_value, quote
from functools import cache
from typing import Any, NamedTuple

from app.addresses.headers import listed_in
from app.providers.http.api import Unsendable
from app.providers.interface import Mail
from app.providers.replies.causes import Cause

# These have a field of their own, or describe bytes that the provider writes anew.
_NOT_PASSED_ON = re.compile(
    r"from|to|cc|bcc|reply-to|subject|date|mime-version|content-(?!language).*"
    r"|received|return-path|dkim-signature|arc-.*|x-sg-e?id",
    re.IGNORECASE,
)
_SEALED = re.compile(r"multipart/(signed|encrypted)|application/(x-)?pkcs7-mime")
_UNSAFE_IN_NAME = re.compile(r'[<>"\\@\x00-\x1f\x7f]')
# A name and its address may have 320 characters at Resend.
_LONGEST_NAME = 60
# The APIs refuse a mail with no subject or no text.
_BLANK = " "


class Mailbox(NamedTuple):
    name: str
    address: str

    def __str__(self) -> str:
        # Not formataddr, which encodes the name: the provider does that.
        name = self.name if re.fullmatch(r"[\w ]*", self.name) else f'"{quote(self.name)}"'
        return f"{name} <{self.address}>" if name else self.address


@dataclass(frozen=True)
class File:
    name: str
    media_type: str
    # With the parameters that say how to read it.
    content_type: str
    base64: str
    # Set for a part that the HTML shows.
    content_id: str


@dataclass(frozen=True)
class Parts:
    sender: Mailbox
    to: Mailbox
    reply_to: list[Mailbox]
    subject: str
    text: str
    html: str
    files: list[File]
    headers: dict[str, str]


class _Unfolded(email.policy.Compat32):
    """The default policy parses each header that it gives, at several times the cost."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        text = value.encode("ascii", "surrogateescape").decode(errors="replace")
        return text.replace("\r", "").replace("\n", "").strip()


_POLICY: Any = _Unfolded(linesep="\r\n", max_line_length=None, mangle_from_=False)


def parts_of(mail: Mail) -> Parts:
    message = _parsed(mail.mime)
    senders = _mailboxes(message, "From")
    if len(senders) != 1:
        raise Unsendable(Cause.CANNOT_CARRY, "This API takes exactly one address in From.")
    bodies: dict[str, str] = {}
    files: list[File] = []
    for part in _leaves(message):
        media_type = part.get_content_type()
        is_body = media_type in ("text/plain", "text/html") and media_type not in bodies
        if is_body and part.get_content_disposition() != "attachment" and not part.get_filename():
            bodies[media_type] = _text(part)
        else:
            files.append(_file(part, len(files) + 1, bodies.get("text/html", "")))
    html = bodies.get("text/html", "")
    listed = _mailboxes(message, "To") + _mailboxes(message, "Cc")
    name = next((one.name for one in listed if one.address.lower() == mail.recipient.lower()), "")
    return Parts(
        sender=senders[0],
        # An API that stumbled over the name would blame the address, and we would suppress it.
        to=Mailbox(_UNSAFE_IN_NAME.sub("", name)[:_LONGEST_NAME], mail.recipient),
        reply_to=_mailboxes(message, "Reply-To"),
        subject=_decoded(message.get("Subject", "")) or _BLANK,
        text=bodies.get("text/plain") or ("" if html else _BLANK),
        html=html,
        files=files,
        headers=_headers(message),
    )


@cache
def known_types() -> mimetypes.MimeTypes:
    """Python's own list and not this machine's, so that every worker makes the same request."""
    types = mimetypes.MimeTypes()
    types.add_type("text/calendar", ".ics")
    return types


def _parsed(mime: bytes) -> Message:
    # In pieces: given the whole at once, the parser holds eight times its size.
    parser: BytesFeedParser[Message] = BytesFeedParser(policy=_POLICY)
    for at in range(0, len(mime), 65536):
        parser.feed(mime[at : at + 65536])
    return parser.close()


def _leaves(part: Message) -> Iterator[Message]:
    if _SEALED.fullmatch(part.get_content_type()):
        raise Unsendable(
            Cause.CANNOT_CARRY,
            f"The mail is signed or encrypted ({part.get_content_type()}), and this API would "
            "rebuild it. Send it over SMTP, or by an API that takes MIME.",
        )
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        children: Any = part.get_payload()
        for child in children:
            yield from _leaves(child)
    else:
        yield part


def _content(part: Message) -> bytes:
    content = part.get_payload(decode=True)
    if isinstance(content, bytes):
        return content
    # An attached mail, which the parser has taken apart too.
    whole = re.split(rb"(?:^|\r\n)\r\n", part.as_bytes(), maxsplit=1)[1]
    is_encoded = part.get("Content-Transfer-Encoding", "").lower() == "base64"
    return base64.b64decode(whole) if is_encoded else whole


def _text(part: Message) -> str:
    charset = part.get_content_charset("us-ascii")
    try:
        return _content(part).decode("utf-8" if charset == "us-ascii" else charset, "replace")
    except (LookupError, ValueError):
        raise Unsendable(
            Cause.CANNOT_CARRY, f"This API takes Unicode, and the charset {charset!a} is unknown."
        ) from None


def _file(part: Message, number: int, html: str) -> File:
    media_type = part.get_content_type()
    extension = known_types().guess_extension(media_type) or ""
    parameters = [
        f"{name}={collapse_rfc2231_value(value)}"
        for name in ("charset", "method")
        if (value := part.get_param(name))
    ]
    content_id = part.get("Content-ID", "").strip("<>")
    # Some mailers give every attachment an id, which would hide it as an inline image.
    is_shown = part.get_content_disposition() != "attachment" or f"cid:{content_id}" in html
    return File(
        name=_decoded(part.get_filename("")) or f"attachment-{number}{extension}",
        media_type=media_type,
        content_type="; ".join([media_type, *parameters]),
        base64=base64.b64encode(_content(part)).decode("ascii"),
        content_id=content_id if is_shown else "",
    )


def _headers(message: Message) -> dict[str, str]:
    """A repeated header becomes one, as a JSON object has each name once."""
    names = {name.lower(): name for name in message if not _NOT_PASSED_ON.fullmatch(name)}
    values = {name: ", ".join(message.get_all(name, [])) for name in names.values()}
    return {
        name: value if value.isascii() else Header(value, "utf-8").encode(linesep="")
        for name, value in values.items()
    }


def _mailboxes(message: Message, header: str) -> list[Mailbox]:
    pairs = listed_in(message.get_all(header, []))
    return [Mailbox(_decoded(name), address) for name, address in pairs]


def _decoded(text: str) -> str:
    if "=?" not in text:
        return text
    return " ".join(str(email.policy.default.header_factory("Subject", text)).splitlines())
