"""A message's text and files, for a page that shows it."""

import base64
import email.policy
import re
from email.message import EmailMessage
from email.parser import BytesParser
from urllib.parse import unquote

PARSER = BytesParser(EmailMessage, policy=email.policy.default)


def text_in(message: EmailMessage, subtype: str) -> str:
    """The "plain" or the "html" part; empty when the mail has none."""
    part = message.get_body([subtype])
    if part is None:
        return ""
    try:
        # Mailers that name no charset write UTF-8.
        return content_of(part).decode(part.get_content_charset("utf-8"), "replace")
    except (LookupError, ValueError):
        return "This part is in a character set that cannot be shown."


def files_in(message: EmailMessage) -> list[EmailMessage]:
    if message.get_content_maintype() == "multipart":
        return [file for part in message.iter_parts() for file in files_in(part)]  # type: ignore[arg-type]
    is_text = message.get_content_type() in ("text/plain", "text/html")
    return [] if is_text and not message.get_filename() else [message]


def content_of(part: email.message.Message) -> bytes:
    content = part.get_payload(decode=True)
    # An attached mail has been taken apart.
    return content if isinstance(content, bytes) else b"".join(map(bytes, part.get_payload()))  # type: ignore[arg-type]


def with_inline_images(html: str, message: EmailMessage) -> str:
    """Each `cid:` becomes the image itself, so that the page fetches nothing."""
    images = {
        str(file["Content-ID"]).strip("<>"): file
        for file in files_in(message)
        if re.fullmatch(r"image/[\w.+-]+", file.get_content_type())
    }

    def embed(found: re.Match[str]) -> str:
        # Each once: a mail that shows one large image many times must not fill the memory.
        if (image := images.pop(unquote(found[1]), None)) is None:
            return found[0]
        return (
            f"data:{image.get_content_type()};base64,{base64.b64encode(content_of(image)).decode()}"
        )

    return re.sub(r"cid:([^\s\"'<>)]+)", embed, html)
