"""The one normal form of an email address, for forms, API, search, suppressions and webhooks.

What pasting and keyboards add around an address is removed. Anything that would need a guess at
which mailbox was meant is refused, with its cause.
"""

import hashlib
import re
import unicodedata
from enum import StrEnum
from functools import lru_cache
from urllib.parse import unquote

from email_validator import EmailNotValidError, validate_email

from app.base.languages import N_

MAX_TYPED = 1000
MAX_AT_SIGNS = 4  # A mail client may repeat the address in its name and in a link.
MAX_ADDRESS = 254
MAX_LOCAL_PART = 64


class Problem(StrEnum):
    EMPTY = N_("Enter an email address.")
    SPACE = N_("The address has a space in it.")
    NO_AT = N_("The address has no @.")
    SEVERAL = N_("There is more than one @. Enter just one address.")
    NO_LOCAL_PART = N_("The part before the @ is missing.")
    NO_DOMAIN = N_("The part after the @ is missing.")
    NON_ASCII = N_("We cannot send to an address with “%(detail)s” before the @.")
    BAD_CHARACTER = N_("The address has a “%(detail)s” where it is not allowed.")
    UNREADABLE = N_("The address has an unreadable character (%(detail)s). Type it again.")
    MISPLACED_DOT = N_("The address has a dot at its start, next to the @ or after another.")
    INCOMPLETE_DOMAIN = N_("The part after the @ has no ending, such as .com.")
    BAD_DOMAIN = N_("The part after the @ is not a domain that can receive mail.")
    LOCAL_PART_TOO_LONG = N_("The part before the @ is longer than 64 characters.")
    TOO_LONG = N_("The address is longer than 254 characters.")


class BadAddress(ValueError):
    def __init__(self, code: Problem, detail: str = "") -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    @property
    def sentence(self) -> str:
        return N_(self.code.value, detail=self.detail)

    def __str__(self) -> str:
        return str(self.sentence)


def normalise(typed: str) -> str:
    """The lower-case ASCII form of what someone typed or pasted, or BadAddress."""
    if len(typed) > MAX_TYPED:
        raise BadAddress(Problem.TOO_LONG)
    if plain := len(typed) <= MAX_LOCAL_PART and _PLAIN.fullmatch(typed):
        local_part, domain = plain.groups()
    else:
        local_part, domain = _split(_unwrap(_retype(typed)))
        _check_local_part(local_part)
    address = f"{local_part.lower()}@{_domain_forms(domain)[0]}"
    if len(address) > MAX_ADDRESS:
        raise BadAddress(Problem.TOO_LONG)
    return address


def address_hash(address: str) -> str:
    """SHA-256 of the normal form, in hex. Raises BadAddress if there is none."""
    return hash_of_normal(normalise(address))


def hash_of_normal(address: str) -> str:
    return hashlib.sha256(address.encode()).hexdigest()


def mask(address: str) -> str:
    """`a***@example.com`, for logs. Never raises, and shows nothing of what is no address."""
    try:
        local_part, _, domain = normalise(address).partition("@")
    except BadAddress:
        return "***"
    return f"{local_part[0]}***@{domain}"


def display(address: str) -> str:
    """The address with its domain in Unicode, for pages. What is no address comes back as it is."""
    try:
        local_part, _, domain = normalise(address).partition("@")
    except BadAddress:
        return address
    return f"{local_part}@{_domain_forms(domain)[1]}"


def ascii_labels(text: str) -> str:
    """Part of an address, with each whole label of a domain as it is stored: for searches."""

    def stored(label: re.Match[str]) -> str:
        try:
            return _domain_forms(f"{label[0]}.com")[0].removesuffix(".com")
        except BadAddress:
            return label[0]

    name, at, domain = unicodedata.normalize("NFC", text).lower().rpartition("@")
    return name + at + (domain if domain.isascii() else re.sub(r"[^.]+", stored, domain))


# Nearly every address, and one that needs no cleaning.
_PLAIN = re.compile(r"([\w+-]++(?:\.[\w+-]++)*+)@([\w-]++(?:\.[\w-]++)*+)", re.ASCII)

# Not NFKC, which would also turn the "ª" of "mª" into a letter, and so pick another mailbox.
_SAME_KEY = {
    **{wide: chr(wide - 0xFEE0) for wide in range(0xFF01, 0xFF5F)},
    **{ord(ligature): unicodedata.normalize("NFKC", ligature) for ligature in "ﬀﬁﬂﬃﬄ﹫"},
    **dict.fromkeys(map(ord, "。｡"), "."),
    **dict.fromkeys(map(ord, "、،"), ","),
    **dict.fromkeys(map(ord, "‘’‚ʼ"), "'"),
    **dict.fromkeys(map(ord, "“”„«»「」"), '"'),
    **dict.fromkeys(map(ord, "‐‑–−"), "-"),
    **dict.fromkeys([0x034F, 0xFE0E, 0xFE0F], ""),
}
_PAIRS = {"<>", "()", "[]", '""', "''", "``"}
_MAILTO = re.compile(r"(?:mailto|smtp):/*([^?]*)(?:\?.*)?", re.IGNORECASE)
_LABELLED = [
    re.compile(r"(?P<label>.*)<(?P<address>[^<>]*@[^<>]*)>"),
    re.compile(r"[^<>@]*<(?P<label>[^<>]*)<(?P<address>[^<>]*@[^<>]*)>>"),
    re.compile(r"(?P<label>.*[\s\]])\((?P<address>[^()]*@[^()]*)\)"),
    re.compile(r"(?P<label>.*\s)\[(?P<address>[^\[\]]*@[^\[\]]*)\]"),
    re.compile(r"(?P<address>[^\s@]+@[^\s@]+)\s+\((?P<label>[^()]*)\)"),
]
# "=?" opens an encoded word, which mail software may decode into another mailbox.
_NOT_IN_LOCAL_PART = re.compile(r"=\?|[^A-Za-z0-9.!#$%&'*+/=?^_`{|}~-]")
_NOT_IN_DOMAIN = re.compile(r"[^\w.\-\x80-\U0010ffff]|_")


def _retype(typed: str) -> str:
    """The text as a plain keyboard would have typed it, without invisible formatting marks."""
    visible = "".join(c for c in typed if unicodedata.category(c) != "Cf")
    text = " ".join(unicodedata.normalize("NFC", visible).translate(_SAME_KEY).split())
    _check_readable(text)
    if text.count("@") > MAX_AT_SIGNS:
        raise BadAddress(Problem.SEVERAL)
    return text


def _unwrap(text: str) -> str:
    """Peel off brackets, quotes, names, `mailto:` and punctuation, in whatever order they nest."""
    while (inner := _peel(text)) != text:
        text = inner
    return text


def _peel(text: str) -> str:
    text = text.lstrip(" ,;").rstrip(" .,;:!?")
    if link := _MAILTO.fullmatch(text):
        return _retype(unquote(link[1]))
    for pattern in _LABELLED:
        if found := pattern.fullmatch(text):
            return _without_label(found["label"], found["address"])
    if text[:1] + text[-1:] in _PAIRS:
        return text[1:-1]
    return text


def _without_label(label: str, address: str) -> str:
    """Mail clients repeat the address as its own name; any other @ is a second address."""
    address = _unwrap(address)
    if "@" in label and _unwrap(label).lower() != address.lower():
        raise BadAddress(Problem.SEVERAL)
    return address


def _check_readable(text: str) -> None:
    for character in text:
        if character == "\ufffd" or unicodedata.category(character) in ("Cc", "Cs", "Co"):
            raise BadAddress(Problem.UNREADABLE, f"U+{ord(character):04X}")


def _split(text: str) -> tuple[str, str]:
    local_part, at, domain = text.partition("@")
    if not text:
        raise BadAddress(Problem.EMPTY)
    if not at:
        raise BadAddress(Problem.NO_AT)
    if "@" in domain:
        raise BadAddress(Problem.SEVERAL)
    if " " in text:
        raise BadAddress(Problem.SPACE)
    if not local_part:
        raise BadAddress(Problem.NO_LOCAL_PART)
    if not domain:
        raise BadAddress(Problem.NO_DOMAIN)
    if text[0] == "." or ".." in text or ".@" in text or "@." in text:
        raise BadAddress(Problem.MISPLACED_DOT)
    if len(text) > MAX_ADDRESS:
        raise BadAddress(Problem.TOO_LONG)
    return local_part, domain


def _check_local_part(local_part: str) -> None:
    if odd := _NOT_IN_LOCAL_PART.search(local_part):
        raise BadAddress(Problem.BAD_CHARACTER if odd[0].isascii() else Problem.NON_ASCII, odd[0])
    if len(local_part) > MAX_LOCAL_PART:
        raise BadAddress(Problem.LOCAL_PART_TOO_LONG)


# IDNA is nearly all the cost of an address, and most mail goes to a few domains.
@lru_cache(maxsize=4096)
def _domain_forms(domain: str) -> tuple[str, str]:
    """The domain in ASCII and in Unicode."""
    if odd := _NOT_IN_DOMAIN.search(domain):
        raise BadAddress(Problem.BAD_CHARACTER, odd[0])
    if "." not in domain:
        raise BadAddress(Problem.INCOMPLETE_DOMAIN)
    try:
        valid = validate_email(f"a@{domain}", check_deliverability=False, test_environment=True)
    except EmailNotValidError as error:
        raise BadAddress(Problem.BAD_DOMAIN) from error
    return valid.ascii_domain, valid.domain
