"""Checks a ready-made message before it is stored, and changes no byte that it need not."""

import codecs
import hashlib
import re
from dataclasses import dataclass
from email.message import Message as Head
from typing import TypedDict

from app.content import mime as writing
from app.mime import headers
from app.mime.body import Body, body_of
from app.mime.headers import TooLarge, Unreadable

MOST_LINES = 1_000_000
# The headers that carry a request's fields. They are for us, and do not leave.
CONTEXT = {
    "x-acuse-kind": "kind",
    "x-acuse-user": "user_id",
    "x-acuse-trigger": "trigger",
    "x-acuse-request-id": "request_id",
    "x-acuse-dedupe-key": "dedupe_key",
    "x-acuse-replace": "replace",
    "x-acuse-locale": "locale",
    "x-acuse-send-at": "send_at",
    "x-acuse-expires-at": "expires_at",
}
_SHOWN = ("From", "To", "Cc", "Reply-To", "Subject")
_NEVER_SENT = {*CONTEXT, "bcc", "resent-bcc"}
# A saved mail may start with a byte order mark, or with a mailbox file's separator.
SAVED_START = re.compile(rb"(?:%s)?(?:From [^\s:].*\n)?" % codecs.BOM_UTF8)


class Attached(TypedDict):
    filename: str
    content_type: str
    size: int


@dataclass(frozen=True)
class ReadyMade:
    # As it is stored and sent. `head` still has Bcc and the context.
    mime: bytes
    head: Head
    attachments: list[Attached]
    # Of what a reader sees: a mailer that builds a mail again changes its date and boundaries.
    digest: str


def read(given: bytes) -> ReadyMade:
    """Raises Unreadable."""
    if max(given.count(b"\n"), given.count(b"\r")) > MOST_LINES:
        raise TooLarge(f"The message has more than {MOST_LINES:,} lines.")
    given = SAVED_START.sub(b"", given, count=1)
    # Where no line ends otherwise, a lone CR is a line's end and no trick.
    given = given if b"\n" in given else writing.with_crlf(given)
    given += b"" if given.endswith(b"\n") else b"\r\n"
    _check_head(given)
    mime = writing.with_crlf(given)
    body = body_of(mime, headers.LARGEST_HEADERS)
    for file in body.files:
        has_lines = file.media_type.startswith(("text/", "message/"))
        if file.transfer_encoding == "binary" and not has_lines and len(mime) != len(given):
            raise Unreadable("A part is encoded as binary, which SMTP cannot carry. Use base64.")

    attachments = [
        Attached(filename=file.filename[:255], content_type=file.media_type, size=file.size)
        for file in body.files
        if file.media_type != writing.TEMPLATE_TYPE
    ]
    sent = _with_one_sender(headers.without(mime, _NEVER_SENT), body.head)
    return ReadyMade(sent, body.head, attachments, _digest(body))


def _check_head(mime: bytes) -> None:
    end = 0
    for field in headers.fields(mime):
        if b"\r" in field[0].replace(b"\r\n", b""):
            raise Unreadable(f"The header {field[1][:80].decode()} holds a line break.")
        end = field.end()
    if not end or mime[end : end + 1] not in (b"\r", b"\n", b""):
        line = mime.count(b"\n", 0, end) + 1
        raise Unreadable(f"Line {line} is no header. An empty line must come before the body.")


def _with_one_sender(mime: bytes, head: Head) -> bytes:
    """Quotes a name that servers would misread, such as one with a comma. Not in a signed mail."""
    written, senders = head.get("From", ""), headers.mailboxes_in(head, "From")
    is_misread = headers.with_names_quoted(written) != written
    if not is_misread or "DKIM-Signature" in head or not all(s.address.isascii() for s in senders):
        return mime
    return writing.headers({"From": senders}) + headers.without(mime, {"from"})


def _digest(body: Body) -> str:
    digest = hashlib.sha256(repr([*map(body.head.get_all, _SHOWN)]).encode())
    for part in body.whole.leaves():
        digest.update(part.encoded)
        digest.update(f"\0{part.filename}\0{part.media_type}\0".encode())
    return digest.hexdigest()
