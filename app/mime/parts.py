"""Finds a mail's parts, and decodes one when it is asked for.

The standard parser holds every line as an object, has no limits, and rewrites an attached mail.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message as Head
from itertools import chain, pairwise
from typing import Any

from app.mime import headers
from app.mime.charsets import as_text
from app.mime.headers import MOST_HEADER_BYTES_READ, TooLarge, Unreadable

MOST_PARTS = 200
DEEPEST_PARTS = 10
_LINE_BREAK = re.compile(rb"(?:\r?\n)?")
# Some mailers encode each block by itself, and a decoder would stop at the first one's padding.
_END_OF_BLOCK = re.compile(rb"(?m)=\r?\n(?=[A-Za-z0-9+/]++=*+\r?$)")


@dataclass(frozen=True, eq=False)
class Part:
    head: Head
    media_type: str
    # Of its Content-Type, by their names in lower case.
    parameters: dict[str, str]
    filename: str
    # As it stands in the mail: a view, and no copy.
    encoded: memoryview
    children: list["Part"]

    def leaves(self) -> list["Part"]:
        """The parts with content of their own. An attached mail is one."""
        return [leaf for child in self.children for leaf in child.leaves()] or [self]

    @property
    def charset(self) -> str:
        return _first_word(self.parameters.get("charset", ""))

    @property
    def content_id(self) -> str:
        return self.head.get("content-id", "").strip("<>")

    @property
    def is_attached(self) -> bool:
        return self.head.get_content_disposition() == "attachment"

    @property
    def transfer_encoding(self) -> str:
        return _first_word(self.head.get("content-transfer-encoding", "")).lower()

    @property
    def size(self) -> int:
        """Of its content, without decoding it. Quoted-printable is counted as it is written."""
        if self.transfer_encoding != "base64":
            return len(self.encoded)
        return len(bytes(self.encoded).translate(None, b" \t\r\n=")) * 3 // 4

    @property
    def content(self) -> bytes:
        encoded, encoding = bytes(self.encoded), self.transfer_encoding
        blocks = _END_OF_BLOCK.split(encoded) if encoding == "base64" else [encoded]
        return b"".join(_decoded(block, encoding) for block in blocks)

    @property
    def text(self) -> str:
        text = as_text(self.content, self.charset)
        form, delsp = (self.parameters.get(name, "").lower() for name in ("format", "delsp"))
        if self.media_type == "text/plain" and form == "flowed":
            return _unflowed(text, deletes_space=delsp == "yes")
        return text


def parse(mime: bytes, most_header_bytes: int = MOST_HEADER_BYTES_READ) -> Part:
    """Raises Unreadable."""
    return _Parser(most_header_bytes).part_at(mime, 0, len(mime), 1)


class _Parser:
    """Not a closure: one that calls itself is a cycle, which would keep a large mail in memory."""

    def __init__(self, most_header_bytes: int) -> None:
        self._count, self._header_bytes_left = 0, most_header_bytes

    def part_at(self, mime: bytes, start: int, end: int, depth: int) -> Part:
        head, head_end = headers.read_head(mime, start, end)
        self._count += 1
        self._header_bytes_left -= head_end - start
        if self._count > MOST_PARTS:
            raise TooLarge(f"The message has more than {MOST_PARTS} MIME parts.")
        if depth > DEEPEST_PARTS:
            raise TooLarge(f"The MIME parts are nested more than {DEEPEST_PARTS} deep.")
        if self._header_bytes_left < 0:
            raise TooLarge(headers.HEADERS_TOO_LONG)

        parameters = _parameters(head, "content-type")
        name = _parameters(head, "content-disposition").get("filename") or parameters.get("name")
        media_type, children = _first_word(head.get_content_type()), []
        if media_type.startswith("multipart/"):
            spans = _between(parameters.get("boundary", "").rstrip(), mime, head_end, end)
            children = [self.part_at(mime, *span, depth + 1) for span in spans]
            # Some mailers announce parts, and then write plain text.
            media_type = media_type if children else "text/plain"
        empty_line = _LINE_BREAK.match(mime, head_end, end)
        encoded = memoryview(mime)[empty_line.end() if empty_line else end : end]
        filename = headers.decoded(name or "").strip()
        return Part(head, media_type, parameters, filename, encoded, children)


def _decoded(encoded: bytes, transfer_encoding: str) -> bytes:
    decoder = Head()
    decoder["Content-Transfer-Encoding"] = transfer_encoding
    decoder.set_payload(encoded)
    content = decoder.get_payload(decode=True)
    assert isinstance(content, bytes)
    return content


def _first_word(value: str) -> str:
    """Mailers leave quotes, a semicolon or a comment beside it: `us-ascii (Plain text)`."""
    return re.split(r"[\s;(']", value.lstrip(" '"), maxsplit=1)[0]


def _between(boundary: str, mime: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Where each part starts and ends. The line break before a boundary belongs to no part."""
    line = re.compile(rb"\n--%s(--)?[ \t]*+\r?(?=\n|\Z)" % re.escape(boundary.encode()))
    lines = line.finditer(mime, max(start - 1, 0), end) if boundary else ()
    for before, after in pairwise(chain(lines, [None])):
        if before is None or before[1]:
            return
        part_end = after.start() - mime.endswith(b"\r", 0, after.start()) if after else end
        yield min(before.end() + 1, part_end), part_end


def _parameters(head: Head, header: str) -> dict[str, str]:
    try:
        found: list[tuple[str, Any]] = head.get_params([], header)
    except (ValueError, TypeError):
        # What the standard library raises for some malformed RFC 2231 parameters.
        raise Unreadable(f"A parameter of {header.title()} cannot be decoded.") from None
    # Of two with one name the first counts, but RFC 2231's form, a tuple, is the more exact.
    plain = {name: value for name, value in reversed(found) if isinstance(value, str)}
    return plain | {
        name: as_text(value[2].encode("raw-unicode-escape"), value[0] or "")
        for name, value in found
        if isinstance(value, tuple)
    }


def _unflowed(text: str, deletes_space: bool) -> str:
    """RFC 3676: a line that ends in a space goes on in the next, if that is quoted alike."""
    pieces, open_quotes = [], None
    for line in re.split(r"\r?\n", text):
        unquoted = line.lstrip(">")
        quotes, words = line.removesuffix(unquoted), unquoted.removeprefix(" ")
        is_signature_mark = words == "-- "
        if quotes != open_quotes or is_signature_mark:
            pieces += ["\r\n", quotes and f"{quotes} "]
        goes_on = words.endswith(" ") and not is_signature_mark
        pieces.append(words[:-1] if goes_on and deletes_space else words)
        open_quotes = quotes if goes_on else None
    return "".join(pieces[1:])
