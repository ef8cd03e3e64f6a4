"""Reads a ready-made message within stated limits, and changes no byte that it need not.

The standard parser holds every line as an object and has no limits, so parts are found here.
"""

import codecs
import hashlib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message as Head
from email.policy import default
from itertools import chain, pairwise
from typing import NamedTuple, TypedDict

from app.addresses.headers import listed_in
from app.content.mime import with_crlf

MOST_PARTS = 200
DEEPEST_PARTS = 10
MOST_LINES = 1_000_000
LARGEST_HEADERS = 200_000
LONGEST_HEADER = 20_000
# The headers that carry a request's fields. They are for us, and do not leave.
CONTEXT = {
    "x-acuse-kind": "kind",
    "x-acuse-user": "user_id",
    "x-acuse-trigger": "trigger",
    "x-acuse-dedupe-key": "dedupe_key",
}
_SHOWN = ("From", "To", "Cc", "Reply-To", "Subject")
_NEVER_SENT = {*CONTEXT, "bcc", "resent-bcc"}
_FIELD = re.compile(rb"([!-9;-~]+)[ \t]*:(.*\n(?:[ \t].*\n)*)")
# A saved mail may start with a byte order mark, or with a mailbox file's separator.
_SAVED_START = re.compile(rb"(?:%s)?(?:From [^\s:].*\n)?" % codecs.BOM_UTF8)


class Unreadable(Exception):
    """The message names the cause, and quotes nothing of the mail."""


class TooLarge(Unreadable):
    pass


class Attached(TypedDict):
    filename: str
    content_type: str
    size: int


@dataclass(frozen=True)
class Message:
    # As it is stored and sent. `head` still has Bcc and the context.
    mime: bytes
    head: Head
    attachments: list[Attached]
    # Of what a reader sees: a mailer that builds a mail again changes its date and boundaries.
    digest: str


class _Part(NamedTuple):
    head: Head
    start: int
    end: int


def read(given: bytes) -> Message:
    if max(given.count(b"\n"), given.count(b"\r")) > MOST_LINES:
        raise TooLarge(f"The message has more than {MOST_LINES:,} lines.")
    given = _SAVED_START.sub(b"", given, count=1)
    for field in _fields(given):
        if b"\r" in field[0].replace(b"\r\n", b""):
            raise Unreadable(f"The header {field[1][:80].decode()} holds a line break.")
    given += b"" if given.endswith(b"\n") else b"\r\n"
    mime = with_crlf(given)
    head, body_at = _read_head(mime)
    if not head.keys() or mime[body_at : body_at + 2] not in (b"\r\n", b""):
        line = mime.count(b"\n", 0, body_at) + 1
        raise Unreadable(f"Line {line} is no header. An empty line must come before the body.")

    # Decoded here, so that one that cannot be is refused before anything is stored.
    _ = [text_of(head, name) for name in _SHOWN]
    digest, attachments = hashlib.sha256(repr([*map(head.get_all, _SHOWN)]).encode()), []
    for part in _Walk(mime).parts(0, len(mime), 1):
        encoding = part.head.get("content-transfer-encoding", "").lower()
        has_lines = part.head.get_content_maintype() in ("text", "message")
        if encoding == "binary" and not has_lines and len(mime) != len(given):
            raise Unreadable("A part is encoded as binary, which SMTP cannot carry. Use base64.")
        digest.update(memoryview(mime)[part.start : part.end])
        with _decoding("A file name"):
            name = _one_line(part.head.get_filename(""), "A file name")
        content_type = part.head.get_content_type()
        digest.update(f"\0{name}\0{content_type}\0".encode())
        if name or not content_type.startswith("text/"):
            size = _decoded_size(mime, part, encoding)
            attachments.append(Attached(filename=name[:255], content_type=content_type, size=size))
    return Message(without(mime, _NEVER_SENT), head, attachments, digest.hexdigest())


def head_of(mime: bytes) -> Head:
    return _read_head(mime)[0]


def text_of(head: Head, name: str) -> str:
    return _one_line(head.get(name, ""), f"The header {name}")


def addresses_in(head: Head, name: str) -> list[str]:
    try:
        return [address for _, address in listed_in(head.get_all(name, []))]
    except RecursionError:
        raise Unreadable(f"The header {name} is nested too deeply.") from None


def without(mime: bytes, names: Collection[str]) -> bytes:
    """`names` are in lower case."""
    fields = [*_fields(mime)]
    kept = [field[0] for field in fields if field[1].decode().lower() not in names]
    if len(kept) == len(fields):
        return mime
    return b"".join([*kept, memoryview(mime)[fields[-1].end() :]])


def _fields(mime: bytes, start: int = 0, end: int | None = None) -> Iterator[re.Match[bytes]]:
    end, at = len(mime) if end is None else end, start
    while field := _FIELD.match(mime, at, min(end, at + 2 * LONGEST_HEADER)):
        at = field.end()
        if at - field.start() > LONGEST_HEADER or at - start > LARGEST_HEADERS:
            break
        yield field
    # The pattern also fails on a header whose first line is too long for it.
    if field or re.compile(rb"[!-9;-~]{1,78}:[^\n]{%d}" % LONGEST_HEADER).match(mime, at, end):
        limits = f"{LONGEST_HEADER:,} bytes, and all together {LARGEST_HEADERS:,}"
        raise TooLarge(f"The headers are too long. One may have {limits}.")


def _read_head(mime: bytes, start: int = 0, end: int | None = None) -> tuple[Head, int]:
    head = Head()
    for field in _fields(mime, start, end):
        unfolded = field[2].replace(b"\r\n", b"").decode(errors="replace")
        head[field[1].decode()] = unfolded.replace("\0", "\ufffd").strip()
        start = field.end()
    return head, start


class _Walk:
    def __init__(self, mime: bytes) -> None:
        self._mime = mime
        self._count = self._header_bytes = 0

    def parts(self, start: int, end: int, depth: int) -> Iterator[_Part]:
        """Those with content of their own. An attached mail is one, but its parts are counted."""
        head, body_at = _read_head(self._mime, start, end)
        self._count += 1
        self._header_bytes += body_at - start
        if self._count > MOST_PARTS:
            raise TooLarge(f"The message has more than {MOST_PARTS} MIME parts.")
        if depth > DEEPEST_PARTS:
            raise TooLarge(f"The MIME parts are nested more than {DEEPEST_PARTS} deep.")
        if self._header_bytes > LARGEST_HEADERS:
            raise TooLarge(f"The headers of all parts have more than {LARGEST_HEADERS:,} bytes.")

        part = _Part(head, min(body_at + 2, end), end)
        if head.get_content_maintype() == "multipart" and (boundary := _boundary(head)):
            line = rb"\r\n--%s(--)?[ \t]*(?=\r\n|\Z)" % re.escape(boundary)
            lines = re.compile(line).finditer(self._mime, max(body_at - 2, 0), end)
            for before, after in pairwise(chain(lines, [None])):
                if before is None or before[1]:
                    return
                yield from self.parts(before.end() + 2, after.start() if after else end, depth + 1)
        else:
            if head.get_content_maintype() == "message":
                _ = [*self.parts(part.start, end, depth + 1)]
            yield part


@contextmanager
def _decoding(what: str) -> Iterator[None]:
    """The standard library stumbles over some charsets and RFC 2231 parameters."""
    try:
        yield
    except (ValueError, TypeError):
        raise Unreadable(f"{what} cannot be decoded.") from None


def _boundary(head: Head) -> bytes:
    with _decoding("A MIME boundary"):
        return head.get_boundary("").encode()


def _one_line(value: str, what: str) -> str:
    """Decodes RFC 2047 words, in which a line break could hide."""
    with _decoding(what):
        text = str(default.header_factory("subject", value)) if "=?" in value else value
    if "\r" in text or "\n" in text:
        raise Unreadable(f"{what} holds a line break.")
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def _decoded_size(mime: bytes, part: _Part, encoding: str) -> int:
    if encoding != "base64":
        return part.end - part.start
    filler = sum(mime.count(byte, part.start, part.end) for byte in (b"\r", b"\n", b"="))
    return (part.end - part.start - filler) * 3 // 4
