"""The words that a reader sees in an HTML part."""

import re
from html import unescape

import nh3

_LINE_BREAK = re.compile(r"(?i)</?(?:br|p|div|td|li|h\d)\b")


def words_in(html: str) -> str:
    return unescape(nh3.clean(_LINE_BREAK.sub(r"\n\g<0>", html), tags=set()))
