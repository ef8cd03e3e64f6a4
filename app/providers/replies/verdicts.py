"""Whose fault a failed SMTP exchange is, and how to say so to support."""

import re
import unicodedata
from dataclasses import dataclass

from app.providers.replies.rule import Reply
from app.providers.replies.table import RULES
from app.vocabulary import Ending, Stage

MAX_REPLY = 2000


@dataclass(frozen=True)
class Verdict:
    ending: Ending
    rule: str
    sentence: str


def classify(stage: Stage, code: int | None, text: str) -> Verdict:
    """The first rule that fits. With no `code` there was no reply, and `text` is the error's."""
    text = _URL.sub(" ", text[:MAX_REPLY])
    status = _STATUS.search(text)
    reply = Reply(stage, code, status[1] if status else "", _wording(text))
    rule = next(rule for rule in RULES if rule.fits(reply))
    return Verdict(rule.ending, rule.slug, rule.sentence)


def explain(rule: str) -> str | None:
    """The sentence for a rule's slug, as stored on a job."""
    return _SENTENCES.get(rule)


_SENTENCES = {rule.slug: rule.sentence for rule in RULES}

# An enhanced status code (RFC 3463), but not three parts of an IP address or a version.
_STATUS = re.compile(r"(?:^|[\s#(\[:]|\d\d\d-)([45]\.[0-7]\.\d{1,3})(?![\w@]|\.\w)")
_LINE_START = re.compile(r"^(?:[45]\d\d[ -])?(?:[45]\.\d\.\d{1,3} )?", re.MULTILINE)
_ADDRESS = re.compile(r'(?<![^\s<(\[:,;])(?:"[^"\n]*"|[^\s<>()\[\]:,;@]+)@[\w.-]*\w')
_URL = re.compile(r"\b(?:https?://|www\.)\S+", re.IGNORECASE)
_EXCHANGE_NAME = re.compile(r"\b(?:resolver|storedrv|queue)(?:\.[a-z]+)+(?=[;:])")
_HOST = re.compile(r"(?<![\w.-])[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}\b(?:/\S*)?")


def _wording(text: str) -> str:
    """The server's own words, on one lower-case line without accents.

    Hosts go and each address becomes "addr", so spam@example.com says nothing about spam.
    """
    text = unicodedata.normalize("NFKD", text.replace("’", "'")).encode("ascii", "ignore").decode()
    text = _LINE_START.sub("", text)
    # Some servers leave out the space after a full stop, which would look like a host name.
    text = re.sub(r"(?<= )([a-z]+)\.(?=[A-Z][a-z]+ )", r"\1. ", text).lower()
    text = _ADDRESS.sub(" addr ", text)
    text = _EXCHANGE_NAME.sub(lambda name: name[0].replace(".", " "), text)
    return " ".join(re.sub(r"[<>\"_]", " ", _HOST.sub(" ", text)).split())
