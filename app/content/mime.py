"""Encodes a rendered mail as MIME.

Flask-Mail's encoding sends unwrapped 8-bit lines, garbles a long List-Unsubscribe, lets a line
break in a header through, and costs more than all the rest of a send.
"""

import base64
import time
from collections.abc import Iterator, Mapping
from email.utils import formataddr, formatdate
from functools import lru_cache

from app.content.rendering import Rendered, RenderError
from app.settings import split_sender

_LONGEST_PLAIN_SUBJECT = 900
# Bytes of text in one RFC 2047 word: its line then stays within 76 characters.
_WORD_BYTES = 39


def encode(
    rendered: Rendered,
    *,
    sender: str,
    recipient: str,
    reply_to: str | None,
    message_id: str,
    headers: Mapping[str, str],
) -> bytes:
    if any("\r" in value or "\n" in value for value in headers.values()):
        raise RenderError("a header holds a line break")
    # Fixed for the job, so that every attempt sends the same body. Base64 has no "_".
    boundary = "=_" + message_id.strip("<>").partition("@")[0]
    lines = [
        f"From: {_mailbox(sender)}",
        f"To: {recipient}",
        *([f"Reply-To: {_mailbox(reply_to)}"] if reply_to else []),
        f"Subject: {_subject(rendered.subject)}",
        f"Date: {_date(int(time.time()))}",
        f"Message-ID: {message_id}",
        *(f"{name}: {value}" for name, value in headers.items()),
        "MIME-Version: 1.0",
        f'Content-Type: multipart/alternative;\r\n boundary="{boundary}"',
        "",
        *_part(boundary, "plain", rendered.text),
        *_part(boundary, "html", rendered.html),
        f"--{boundary}--",
        "",
    ]
    return "\r\n".join(lines).encode("ascii")


def _part(boundary: str, subtype: str, content: str) -> list[str]:
    encoded = base64.b64encode(content.encode()).decode("ascii")
    return [
        f"--{boundary}",
        f"Content-Type: text/{subtype}; charset=utf-8",
        "Content-Transfer-Encoding: base64",
        "",
        *[encoded[start : start + 76] for start in range(0, len(encoded), 76)],
        "",
    ]


@lru_cache(maxsize=1)
def _date(second: int) -> str:
    return formatdate(second, usegmt=True).replace("GMT", "+0000")


@lru_cache(maxsize=256)
def _mailbox(sender: str) -> str:
    name, address = split_sender(sender)
    if name.isascii():
        return formataddr((name, address))
    return "\r\n ".join([*_encoded_words(name), f"<{address}>"])


def _subject(subject: str) -> str:
    is_plain = subject.isascii() and subject.isprintable() and subject == subject.strip()
    if is_plain and "=?" not in subject and len(subject) <= _LONGEST_PLAIN_SUBJECT:
        return subject
    return "\r\n ".join(_encoded_words(subject))


def _encoded_words(text: str) -> Iterator[str]:
    rest = text.encode()
    while rest:
        # A word must end on a whole character.
        word = rest[:_WORD_BYTES].decode(errors="ignore").encode()
        rest = rest[len(word) :]
        yield f"=?utf-8?b?{base64.b64encode(word).decode('ascii')}?="
