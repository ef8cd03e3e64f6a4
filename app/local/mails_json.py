"""The local inbox as JSON, for an app's own tests to assert on."""

import re
from html import unescape
from typing import Any

from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field

from app.api import reading
from app.api.errors import ApiError, as_api_error
from app.intake.email_request import EmailError
from app.local.letters import MOST_LISTED, Letter, Letters
from app.mime.html_text import words_in

_URL = re.compile(r"""https?://[^\s<>"]*[^\s<>"'.,;:!?)\]]""")
_HREF = re.compile(r"""(?i)<a\s[^<>]*?href\s*=\s*(?:"([^"]+)"|'([^']+)'|([^\s>]+))""")
# Such as 482913, 482 913, QWERTY, QSBW-BTSH and x7K2p9. Not part of an address, amount or date.
_CODE = re.compile(
    r"(?<![\w@#$€/.,-])"
    r"(?:\d{3}[ -]\d{3}|[A-Z\d]{3,6}(?:-[A-Z\d]{3,6})+|[A-Z\d]{4,12}"
    r"|(?i:(?=[a-z]*\d)[a-z\d]{6,12}))"
    r"(?![\w@/-]|[.,]\w)"
)
_CODE_WORD = re.compile(r"(?i)c[oó]d(?:e|igo|ice)|\b(?:pin|otp|token)\b")


class Wanted(BaseModel, extra="forbid"):
    to: reading.AddressInUrl | None = None
    # A mail's id.
    after: int = 0
    wait: float = Field(0, ge=0, le=300)


def answer(letters: Letters) -> ResponseReturnValue:
    try:
        wanted = reading.read_query(Wanted)
    except (ApiError, EmailError) as refusal:
        error = as_api_error(refusal)
        return error.as_json(), error.status
    found = letters.newest_first(wanted.to, wanted.after, wanted.wait)
    return {"mails": [as_json(letters, letter) for letter in found[:MOST_LISTED]]}


def as_json(letters: Letters, letter: Letter) -> dict[str, Any]:
    body = letters.message(letter.id)
    text, html = body.text, body.html
    shown = words_in(html)
    hrefs = [unescape("".join(quoted)).strip() for quoted in _HREF.findall(html)]
    links = [*_URL.findall(text), *hrefs, *_URL.findall(shown)]
    return {
        "id": letter.id,
        "job_id": letter.job_id or None,
        "from": letter.sender,
        "to": letter.recipient,
        "subject": letter.subject,
        "text": text,
        "html": html,
        "links": [*dict.fromkeys(link for link in links if "://" in link)],
        "codes": _codes_in(_URL.sub("", f"{letter.subject}\n{text}\n{shown}")),
    }


def _codes_in(text: str) -> list[str]:
    """A code stands alone on its line, or near a word for it. Those with a digit come first."""
    codes: list[str] = []
    speaks_of_codes = bool(_CODE_WORD.search(text))
    for line in map(str.strip, text.splitlines()):
        codes += [
            code
            for code in _CODE.findall(line)
            if (code == line and speaks_of_codes)
            or (_CODE_WORD.search(line) and not _CODE_WORD.fullmatch(code))
            or re.fullmatch(r"\d{6}", code)
        ]
    return sorted(dict.fromkeys(codes), key=str.isalpha)
