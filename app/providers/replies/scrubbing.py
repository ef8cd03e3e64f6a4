"""Makes text from outside, such as an SMTP reply, fit to store and show."""

import re
from collections.abc import Iterable

from app.base.vocabulary import HIDDEN

LONGEST_REPLY = 1000
_LONGEST_READ = 20 * LONGEST_REPLY
# Any scheme, or none before a host and a path.
_URL_START = r"(?:\b[a-z][a-z0-9]{1,20}://|(?<![\w.@/-])(?=(?:[\w-]+\.)+[a-z]{2,}/))"
_URL = re.compile(rf"(?i)({_URL_START})(?:[^\s/?#@]*@)?([^\s/?#<>\"']*)([/?#][^\s<>\"]*)?")
_UNSTORABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_TOKEN_LIKE = re.compile(r"[\w-]{16,}")


def cut_links(text: str) -> str:
    """Each URL loses its path and query."""
    if "/" not in text:
        return text
    return _URL.sub(lambda url: url[1] + url[2] + (f"/{HIDDEN}" if url[3] else ""), text)


def scrub(text: str, secrets: Iterable[str] = ()) -> str:
    """Links are cut; a secret is hidden, and so is a token quoted from one."""
    text = cut_links(_UNSTORABLE.sub("", text[:_LONGEST_READ]))
    for secret in filter(None, secrets):
        for part in (secret, *_TOKEN_LIKE.findall(_URL.sub(r"\3", secret))):
            text = text.replace(part, HIDDEN)
    return text.strip()[:LONGEST_REPLY]
