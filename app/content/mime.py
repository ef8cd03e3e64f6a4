"""Writes MIME. The same input always gives the same bytes.

Flask-Mail's encoding sends unwrapped 8-bit lines, garbles a long List-Unsubscribe, lets a line
break in a header through, and costs more than all the rest of a send.
"""

import base64
import binascii
import hashlib
import re
from collections.abc import Mapping, Sequence
from email.charset import Charset
from email.message import MIMEPart
from email.policy import SMTP
from email.utils import formataddr
from itertools import repeat
from typing import NamedTuple

from app.content.rendering import RenderError
from app.mime.headers import Mailbox

# Stands for the body in a stored message whose kind renders that at send.
TEMPLATE_TYPE = "text/x-acuse-template"
TEMPLATE_PLACE = f"Content-Type: {TEMPLATE_TYPE}\r\n\r\n".encode()

_LONGEST_LINE = 998
# Of one RFC 2047 word: its line then stays within 76 characters.
_LONGEST_WORD = 66
_FOLDABLE = re.compile(r".{1,70}(?= \S|$)|.+?(?= \S|$)")
# Neither quoted-printable nor base64 can hold "=_".
_BETWEEN_TEXTS = b"=_text"
_NOT_QUOTED = bytes(range(32, 127)).replace(b"=", b"\t\n")


class File(NamedTuple):
    filename: str
    content: bytes
    content_type: str
    content_id: str | None


Headers = Mapping[str, str | Sequence[Mailbox] | None]


def message(fields: Headers, content: bytes, files: Sequence[File] = ()) -> bytes:
    """`content` is a `body`, or TEMPLATE_PLACE."""
    if inline := [_attachment(file) for file in files if file.content_id]:
        content = _with_files("related", [content, *inline])
    if attached := [_attachment(file) for file in files if not file.content_id]:
        content = _with_files("mixed", [content, *attached])
    # SMTP needs a last line break. A soft one adds nothing to the text.
    end = b"" if content.endswith(b"\r\n") else b"=\r\n"
    return b"".join([headers(fields), b"MIME-Version: 1.0\r\n", content, end])


def headers(fields: Headers) -> bytes:
    """Leaves out a field with no value."""
    lines = (f"{name}: {_value(name, v)}\r\n" for name, v in fields.items() if v or v == "")
    return "".join(lines).encode("ascii")


def body(text: str | None, html: str | None) -> bytes:
    """An empty one is left out: a mail program would show it in place of the other."""
    if text and html:
        return _multipart(
            "alternative", [_text("plain", text), _text("html", html)], _BETWEEN_TEXTS
        )
    return _text("html", html) if html else _text("plain", text or "")


def with_crlf(data: bytes) -> bytes:
    if data.count(b"\r\n") * 2 == data.count(b"\r") + data.count(b"\n"):
        return data
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").replace(b"\n", b"\r\n")


def _with_files(subtype: str, parts: Sequence[bytes]) -> bytes:
    # From the parts themselves, so that no attached mail can hold the boundary.
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return _multipart(subtype, parts, b"=_" + digest.hexdigest()[:24].encode())


def _multipart(subtype: str, parts: Sequence[bytes], boundary: bytes) -> bytes:
    pieces = [b'Content-Type: multipart/%s;\r\n boundary="%s"\r\n' % (subtype.encode(), boundary)]
    for part in parts:
        pieces += [b"\r\n--%s\r\n" % boundary, part]
    return b"".join([*pieces, b"\r\n--%s--\r\n" % boundary])


def _text(subtype: str, content: str) -> bytes:
    """Quoted-printable while the text is mostly ASCII: spam filters mark base64 text down."""
    data = content.replace("\r\n", "\n").replace("\r", "\n").encode()
    if 2 * len(data.translate(None, _NOT_QUOTED)) <= len(data):
        encoding, encoded = "quoted-printable", binascii.b2a_qp(data)
    else:
        encoding, encoded = "base64", base64.encodebytes(data.replace(b"\n", b"\r\n"))
    head = f"Content-Type: text/{subtype}; charset=utf-8\nContent-Transfer-Encoding: {encoding}\n\n"
    return (head.encode() + encoded).replace(b"\n", b"\r\n")


def _attachment(file: File) -> bytes:
    part = MIMEPart(SMTP)
    place = "inline" if file.content_id else "attachment"
    try:
        part["Content-Type"] = file.content_type
        part.add_header("Content-Disposition", place, filename=file.filename)
        head = b"".join(SMTP.fold_binary(name, value) for name, value in part.items())
    except (ValueError, IndexError):
        raise RenderError("a file's name or type cannot be written in a header") from None
    # The standard library decodes RFC 2047 words, and writes a line break in one as it is.
    if any("\r" in value or "\n" in value for value in part.values()):
        raise RenderError("a file's name or type holds a line break")
    # RFC 2046 allows an attached mail no encoding.
    is_mail = part.get_content_type() == "message/rfc822"
    more = {
        "Content-ID": file.content_id and f"<{file.content_id.strip('<>')}>",
        "Content-Transfer-Encoding": "8bit" if is_mail else "base64",
    }
    content = with_crlf(file.content if is_mail else base64.encodebytes(file.content))
    return b"".join([head, headers(more), b"\r\n", content])


def _value(name: str, value: str | Sequence[Mailbox]) -> str:
    if not isinstance(value, str):
        return ",\r\n ".join(map(_mailbox, value))
    if "\r" in value or "\n" in value:
        raise RenderError("a header holds a line break")
    # A subject is text. Any other header may come with its words already encoded.
    is_misread = name == "Subject" and ("=?" in value or value != value.strip())
    if value.isascii() and value.isprintable() and not is_misread:
        room = _LONGEST_LINE - len(name) - 2
        lines = [value] if len(value) <= room else _FOLDABLE.findall(value)
        if max(map(len, lines)) <= room:
            return "\r\n".join(lines)
    return _encoded_words(value)


def _mailbox(mailbox: Mailbox) -> str:
    if mailbox.name.isascii() and len(mailbox.name) < _LONGEST_LINE // 3:
        return formataddr(mailbox)
    return f"{_encoded_words(mailbox.name)}\r\n <{mailbox.address}>"


def _encoded_words(text: str) -> str:
    words = Charset("utf-8").header_encode_lines(text, repeat(_LONGEST_WORD))
    return "\r\n ".join(filter(None, words))
