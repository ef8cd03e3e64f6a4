"""Hides whatever could be a code or a password in a line of text, in any language.

It goes by a word's form, and errs towards hiding: an order's number goes too.
"""

import os
import re

from app.base.vocabulary import HIDDEN
from app.mime.headers import head_of, text_of

_LONGEST_READ = 1000

# Chinese, Japanese, Korean, Thai and their neighbours put no space around a code.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3000-\ud7ff\uff01-\uff0c\uff1a-\uff1f\uff61-\uff9f"
_LETTER = rf"[^\W_{UNSPACED}]"
_WORD = re.compile(rf"{_LETTER}(?:[^\s\[\]/{UNSPACED}]*{_LETTER})?")
# 482 913, 4 8 2 9 and K7F 2PQ.
_GROUP = rf"(?!OTP|PIN)[A-Z\d]{{1,8}}(?!{_LETTER})"
_GROUPS = re.compile(rf"(?<!{_LETTER})(?<!{_LETTER}[-.]){_GROUP}(?:(?:[\s-]|\s[-·]\s){_GROUP})+")
# Only its place tells a code such as `qwerty` from a word: alone after a colon or a code's name.
_PASSWORD = r"pass(?:wor[dt]|ord|e)|kennwort|senha|seña|clave|wachtwoord|lösenord|hasło|salasana"
_NAMED = rf"(?i:c[oó]d(?:e|igo|ice)|ko[do]\w*|pin|otp|token|{_PASSWORD})"
_NAMED_IN_OTHER_SCRIPTS = r"(?:[кК]од|[пП]ароль|[码碼]|コード|코드)[^!-~]{0,20}"
_IS = r"(?:is|es|ist|lautet|est|[éè]|är|er|to)"
_BY_PLACE = re.compile(
    rf"((?:[:：]|{_NAMED}\b[^:]{{0,40}}? {_IS} |{_NAMED_IN_OTHER_SCRIPTS})[\s\"'«“]*)"
    r"[a-z][a-z-]{3,}(?=[.,!] |[\W\u3000-\ud7ff]*$)"
    rf"|(\b{_NAMED}(?::| {_IS}) )[A-Z][a-z]{{3,}}(?=\W*$)"
    rf"|^((?:\[.{{0,60}}\] )?)[A-Za-z-]{{4,}}(?=(?: {_IS}|\s?[-–—:]) \w+ .{{0,40}}?{_NAMED}\b)"
)
_SIGN_OF_A_PASSWORD = re.compile(r"[!#$%*+=^~]|@(?!.*\.)")
_TWO_WORDS_JOINED = re.compile(r"[A-Z][a-z]{2,}[A-Z][a-z]+")


def hide_codes(text: str) -> str:
    text = _GROUPS.sub(lambda found: HIDDEN if len(found[0]) > 4 else found[0], text)
    text = _WORD.sub(lambda found: HIDDEN if _is_code(found[0]) else found[0], text)
    return _BY_PLACE.sub(lambda found: "".join(found.groups("")) + HIDDEN, text)


def codes_in_subject(mime: bytes) -> list[str]:
    """To hide where a server quotes them. Not a word so short that any text may hold it."""
    text = text_of(head_of(mime), "Subject")[:_LONGEST_READ]
    hidden = {*text.split()} - {*hide_codes(text).split()}
    return [code for code in (*_GROUPS.findall(text), *hidden) if len(code) >= 4]


def hide_codes_in_file_name(name: str) -> str:
    stem, ending = os.path.splitext(name)  # noqa: PTH122
    return hide_codes(stem) + hide_codes(ending)


def _is_code(word: str) -> bool:
    if len(word) < 4:
        return False
    if any(map(str.isdigit, word)) or word.isupper() or _SIGN_OF_A_PASSWORD.search(word):
        return True
    pieces = word.split("-")
    is_grouped = len(pieces) > 2 or (len(pieces) == 2 and word.islower() and len(word) > 8)
    in_equal_groups = is_grouped and len({*map(len, pieces)}) == 1
    return in_equal_groups or any(map(_is_no_word, re.findall(r"\w{4,}", word)))


def _is_no_word(letters: str) -> bool:
    """It has capitals inside, other than as in GitHub, or it has no vowel."""
    if any(map(str.isupper, letters[1:])):
        return not _TWO_WORDS_JOINED.fullmatch(letters)
    return bool(re.fullmatch(r"(?i)(?!https?$)[b-df-hj-np-tv-xz]+", letters))
