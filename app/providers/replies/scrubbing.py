"""Makes text from outside, such as an SMTP reply, fit to store and show."""

import re
from collections.abc import Iterable

LONGEST_REPLY = 1000
_LONGEST_READ = 20 * LONGEST_REPLY
_HIDDEN = "[hidden]"
_URL = re.compile(r"(?i)\b(https?://)(?:[^\s/?#@]*@)?([^\s/?#<>\"']*)([/?#][^\s<>\"]*)?")
_UNSTORABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f\ud800-\udfff]")
_TOKEN_LIKE = re.compile(r"[\w-]{16,}")


def scrub(text: str, secrets: Iterable[str] = ()) -> str:
    """URLs lose their path and query; a secret is hidden, and so is a token quoted from one."""
    text = _UNSTORABLE.sub("", text[:_LONGEST_READ])
    if "://" in text:
        text = _URL.sub(lambda url: url[1] + url[2] + (f"/{_HIDDEN}" if url[3] else ""), text)
    for secret in filter(None, secrets):
        for part in (secret, *_TOKEN_LIKE.findall(_URL.sub(r"\3", secret))):
            text = text.replace(part, _HIDDEN)
    return text.strip()[:LONGEST_REPLY]
