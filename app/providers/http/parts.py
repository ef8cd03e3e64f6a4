"""A mail as fields, for the APIs that take JSON and build the MIME themselves.

Their recipient fields set the envelope and the headers at once, so each copy names only its own
recipient: anyone else in To or Cc would get a second one.
"""

import base64
import mimetypes
import re
from dataclasses import dataclass
from email.header import Header
from email.message import Message as Head
from email.utils import quote
from functools import cache

from app.mime.body import body_of
from app.mime.charsets import as_text, is_known
from app.mime.headers import Mailbox, mailboxes_in, text_of
from app.mime.parts import Part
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


@dataclass(frozen=True)
class File:
    name: str
    media_type: str
    # With the parameters that say how to read it.
    content_type: str
    # Set for a part that the HTML shows.
    content_id: str
    part: Part

    def base64(self, *, names_charset: bool = True) -> str:
        """Where the API cannot name a text's charset, the file says it, by a byte order mark."""
        content, charset = self.part.content, self.part.charset
        is_unnamed_text = not names_charset and self.media_type.startswith("text/")
        if is_unnamed_text and (text := as_text(content, charset)) != as_text(content, "utf-8"):
            content = text.encode("utf-8-sig")
        return base64.b64encode(content).decode("ascii")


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


def written(mailbox: Mailbox) -> str:
    # Not formataddr, which encodes the name: the provider does that.
    name = mailbox.name if re.fullmatch(r"[\w ]*", mailbox.name) else f'"{quote(mailbox.name)}"'
    return f"{name} <{mailbox.address}>" if name else mailbox.address


@cache
def known_types() -> mimetypes.MimeTypes:
    """Python's own list and not this machine's, so that every worker makes the same request."""
    types = mimetypes.MimeTypes()
    types.add_type("text/calendar", ".ics")
    return types


def parts_of(mail: Mail) -> Parts:
    body, recipient = body_of(mail.mime), mail.recipient
    _refuse_sealed(body.whole)
    for part in body.texts:
        if not is_known(part.charset):
            cause = f"This API takes Unicode, and the charset {part.charset!a} is unknown."
            raise Unsendable(Cause.CANNOT_CARRY, cause)
    head, html = body.head, body.html
    senders = mailboxes_in(head, "From")
    if len(senders) != 1:
        raise Unsendable(Cause.CANNOT_CARRY, "This API takes exactly one address in From.")
    listed = mailboxes_in(head, "To") + mailboxes_in(head, "Cc")
    name = next((one.name for one in listed if one.address.lower() == recipient.lower()), "")
    return Parts(
        sender=senders[0],
        # An API that stumbled over the name would blame the address, and we would suppress it.
        to=Mailbox(_UNSAFE_IN_NAME.sub("", name)[:_LONGEST_NAME], recipient),
        reply_to=mailboxes_in(head, "Reply-To"),
        subject=text_of(head, "Subject") or _BLANK,
        text=body.text or ("" if html else _BLANK),
        html=html,
        files=[_file(part, number, html) for number, part in enumerate(body.files, 1)],
        headers=_headers(head),
    )


def _refuse_sealed(part: Part) -> None:
    if _SEALED.fullmatch(part.media_type):
        raise Unsendable(
            Cause.CANNOT_CARRY,
            f"The mail is signed or encrypted ({part.media_type}), and this API would "
            "rebuild it. Send it over SMTP, or by an API that takes MIME.",
        )
    for child in part.children:
        _refuse_sealed(child)


def _file(part: Part, number: int, html: str) -> File:
    extension = known_types().guess_extension(part.media_type) or ""
    parameters = [
        f"{name}={v}" for name in ("charset", "method") if (v := part.parameters.get(name))
    ]
    # Some mailers give every attachment an id, which would hide it as an inline image.
    is_shown = not part.is_attached or f"cid:{part.content_id}" in html.replace("%40", "@")
    return File(
        name=part.filename or f"attachment-{number}{extension}",
        media_type=part.media_type,
        content_type="; ".join([part.media_type, *parameters]),
        content_id=part.content_id if is_shown else "",
        part=part,
    )


def _headers(head: Head) -> dict[str, str]:
    """A repeated header becomes one, as a JSON object has each name once."""
    names = {name.lower(): name for name in head if not _NOT_PASSED_ON.fullmatch(name)}
    values = {name: ", ".join(head.get_all(name, [])) for name in names.values()}
    return {
        name: value if value.isascii() else Header(value, "utf-8").encode(linesep="")
        for name, value in values.items()
    }
