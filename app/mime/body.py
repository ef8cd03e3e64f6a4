"""What a mail's reader sees: one text, one HTML and the files."""

import base64
import re
from dataclasses import dataclass
from email.message import Message as Head
from html import escape
from urllib.parse import unquote

from app.mime.headers import MOST_HEADER_BYTES_READ
from app.mime.parts import Part, parse

_PLAIN, _HTML = "text/plain", "text/html"
# Further versions of the body, for a few mail programs. They are no files.
_OTHER_VERSIONS = ("text/x-amp-html", "text/watch-html")


@dataclass(frozen=True)
class Body:
    whole: Part
    # The parts that are read in place. Every other one is a file.
    texts: list[Part]
    files: list[Part]

    @property
    def head(self) -> Head:
        return self.whole.head

    @property
    def text(self) -> str:
        """Empty when the mail has none, as is `html`."""
        shown = self._shown(self.whole, _PLAIN)
        return "\r\n".join(part.text for part in shown if part.media_type == _PLAIN)

    @property
    def html(self) -> str:
        shown = self._shown(self.whole, _HTML)
        if not any(part.media_type == _HTML for part in shown):
            return ""
        # Plain text beside it, such as a footer, would be lost to whoever reads the HTML.
        return "\r\n".join(p.text if p.media_type == _HTML else as_html(p.text) for p in shown)

    def with_images(self, html: str) -> str:
        """Each `cid:` becomes the image itself, so that a page fetches nothing."""
        images = {
            file.content_id: file
            for file in self.files
            if re.fullmatch(r"image/[\w.+-]+", file.media_type)
        }

        def embed(found: re.Match[str]) -> str:
            # Each once: a mail that shows one large image many times must not fill the memory.
            if (image := images.pop(unquote(found[1]), None)) is None:
                return found[0]
            return f"data:{image.media_type};base64,{base64.b64encode(image.content).decode()}"

        return re.sub(r"cid:([^\s\"'<>)]+)", embed, html)

    def _shown(self, part: Part, preferred: str) -> list[Part]:
        """The texts that a mail program shows, in order: of alternatives, only the best."""
        if not part.children:
            return [part] if part in self.texts else []
        each = [shown for child in part.children if (shown := self._shown(child, preferred))]
        if part.media_type == "multipart/alternative":
            each = ([s for s in each if any(p.media_type == preferred for p in s)] or each)[-1:]
        return [text for shown in each for text in shown]


def body_of(mime: bytes, most_header_bytes: int = MOST_HEADER_BYTES_READ) -> Body:
    """Raises Unreadable."""
    whole = parse(mime, most_header_bytes)
    leaves = [p for p in whole.leaves() if p.filename or p.media_type not in _OTHER_VERSIONS]
    in_place = [p for p in leaves if p.media_type in (_PLAIN, _HTML) and not p.is_attached]
    # A text with a name is a file, unless the mail has no other: some mailers name the body.
    texts = [part for part in in_place if not part.filename] or [
        part
        for part in in_place
        if part is whole or part.media_type == _HTML or part.head.get_content_disposition()
    ]
    return Body(whole, texts, [part for part in leaves if part not in texts])


def as_html(text: str) -> str:
    return f'<pre style="white-space: pre-wrap; overflow-wrap: anywhere">{escape(text)}</pre>'
