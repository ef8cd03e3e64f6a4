"""A mail's headers: where each one is, its text, and the addresses that it lists."""

import email.utils
import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message as Head
from typing import Any, NamedTuple

from app.mime.charsets import as_text, is_known

LARGEST_HEADERS = 200_000
# Not for To, Cc and Bcc, which may list a thousand people.
LONGEST_HEADER = 20_000
# A mail that was accepted must still be readable once our own headers are added.
MOST_HEADER_BYTES_READ = LARGEST_HEADERS + 50_000
HEADERS_TOO_LONG = (
    f"The headers are too long. One may have {LONGEST_HEADER:,} bytes, "
    f"and all together {LARGEST_HEADERS:,}."
)

_FIELD = re.compile(rb"([!-9;-~]+)[ \t]*:(.*+(?:\n[ \t].*+)*+\n?)")
_WORD = r"=\?[^?\s]+\?[bBqQ]\?[^?]*\?="
_RUN_OF_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*")
# A name stands between a comma and a `<`. It may hold a comment, in brackets.
_NAME = r'(?<![^,])[ ,]{0,9}+((?:[^"<>@()]|\([^"<>@()]{0,80}+\)){1,200}+)(?=<)'
_QUOTED_OR_NAME = re.compile(rf'"(?:[^"\\]|\\.)*+"?|{_NAME}')
# Where Python has a strict mode, one stray comma makes it drop every address without a word.
_LENIENT: dict[str, Any] = (
    {"strict": False} if getattr(email.utils, "supports_strict_parsing", False) else {}
)


class Unreadable(Exception):
    """The message names the cause, and quotes nothing of the mail's text."""


class TooLarge(Unreadable):
    pass


class Mailbox(NamedTuple):
    name: str
    address: str


def fields(mime: bytes, start: int = 0, end: int | None = None) -> Iterator[re.Match[bytes]]:
    """Each header as it is written, with its name and its value as the two groups."""
    end, at = len(mime) if end is None else end, start
    while field := _FIELD.match(mime, at, min(end, start + MOST_HEADER_BYTES_READ + 1)):
        at = field.end()
        is_long = len(field[0]) > LONGEST_HEADER and field[1].lower() not in (b"to", b"cc", b"bcc")
        if is_long or at - start > MOST_HEADER_BYTES_READ:
            raise TooLarge(HEADERS_TOO_LONG)
        yield field


def read_head(mime: bytes, start: int = 0, end: int | None = None) -> tuple[Head, int]:
    """The headers, unfolded, and where they end."""
    head = Head()
    for field in fields(mime, start, end):
        value = field[2].translate(None, b"\r\n")
        if not value.isascii():
            value = re.sub(_WORD.encode(), _with_bytes_escaped, value)
        head[field[1].decode()] = value.decode(errors="replace").replace("\0", "\ufffd").strip()
        start = field.end()
    return head, start


def _with_bytes_escaped(word: re.Match[bytes]) -> bytes:
    """Some mailers leave bytes unescaped in an encoded word, where they are in its charset."""
    return re.sub(rb"[\x80-\xff]", lambda byte: b"=%02X" % ord(byte[0]), word[0])


def head_of(mime: bytes) -> Head:
    return read_head(mime)[0]


def without(mime: bytes, names: Collection[str]) -> bytes:
    """Takes out the headers with these names, which are in lower case."""
    found = [*fields(mime)]
    kept = [field[0] for field in found if field[1].decode().lower() not in names]
    if len(kept) == len(found):
        return mime
    return b"".join([*kept, memoryview(mime)[found[-1].end() :]])


def text_of(head: Head, name: str) -> str:
    return decoded(head.get(name, ""))


def json_in(head: Head, name: str) -> dict[str, Any]:
    """Empty unless the header holds a JSON object, as some providers' own do."""
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(text_of(head, name)), dict):
            return found
    return {}


def decoded(value: str) -> str:
    """Decodes RFC 2047 words. A line break can hide in one, and becomes a space."""
    text = _RUN_OF_WORDS.sub(_decoded_words, value).replace("\0", "\ufffd")
    return " ".join(re.findall(r"[^\r\n]+", text))


def _decoded_words(run: re.Match[str]) -> str:
    """As mail programs do, it leaves what it cannot decode as it is written."""
    with suppress(HeaderParseError):
        words = decode_header(re.sub(r"\s", " ", run[0]))
        # RFC 2231 lets a language follow the charset: `utf-8*es`.
        pieces = [(data, (charset or "").partition("*")[0]) for data, charset in words]
        if all(is_known(charset) for _, charset in pieces):
            return "".join(as_text(*piece) for piece in pieces)
    return run[0]


def mailboxes_in(head: Head, name: str) -> list[Mailbox]:
    """Groups are opened, and no address is checked."""
    values = [*map(with_names_quoted, head.get_all(name, []))]
    try:
        pairs = email.utils.getaddresses(values, **_LENIENT)
    except RecursionError:
        raise Unreadable(f"The header {name} is nested too deeply.") from None
    return [Mailbox(decoded(name), address) for name, address in pairs if address]


def addresses_in(head: Head, name: str) -> list[str]:
    return [mailbox.address for mailbox in mailboxes_in(head, name)]


def with_names_quoted(value: str) -> str:
    """Apps write `Acme, Inc. <mail@example.com>`, which would be read as two addresses."""
    # In a group, which ends in a semicolon, the colon is meant.
    misread = r"[][,]" if value.endswith(";") else r"[][,;:]"

    def quoted(found: re.Match[str]) -> str:
        return f'"{found[1].strip()}" ' if re.search(misread, found[1] or "") else found[0]

    return _QUOTED_OR_NAME.sub(quoted, value)
