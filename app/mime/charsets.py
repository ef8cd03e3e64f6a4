"""Turns bytes into text, by the label that a mailer gave them."""

import codecs
import re
from contextlib import suppress

import webencodings

# What mailers write under these labels, where the library would read less.
_MEANT = {
    **dict.fromkeys(["", "ascii", "us-ascii", "ansi_x3.4-1968"], "utf-8"),
    **dict.fromkeys(["gb2312", "gbk"], "gb18030"),
    "big5": "cp950",
    "iso-2022-jp": "iso2022_jp_ext",
}
# Python's other codecs, such as zlib and punycode, are no character sets.
_CHARSET = re.compile("utf|iso|cp|euc|mac|shift|gb|big5|koi8|hz|tis|johab")
_UNSTORABLE = re.compile(r"[\ud800-\udfff]")


def is_known(label: str) -> bool:
    return _encoding_of(label) is not None


def as_text(data: bytes, label: str) -> str:
    """An unknown charset is read as UTF-8, which will do for showing. Ask `is_known` to send."""
    text, _ = webencodings.decode(data, _encoding_of(label) or webencodings.UTF8)
    # UTF-7 can spell half of a character.
    return _UNSTORABLE.sub("\ufffd", text)


def _encoding_of(label: str) -> object:
    """Reads the label as browsers do: mailers write `iso-8859-1` for Windows-1252, and the like."""
    label = _MEANT.get(label.lower(), label)
    encoding = webencodings.lookup(label)
    # "replacement" stands for the few that browsers refuse to read.
    if encoding and encoding.name != "replacement":
        return encoding
    # Apps also write their programming language's names, such as `latin-1` and `cp932`.
    with suppress(LookupError, ValueError):
        if _CHARSET.match((codec := codecs.lookup(label)).name):
            return webencodings.lookup(codec.name) or webencodings.Encoding(codec.name, codec)
    return None
