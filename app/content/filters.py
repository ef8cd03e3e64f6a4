"""The filters that mail templates have beyond Jinja's. Each refuses a value that it cannot show."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, partial
from typing import Any
from zoneinfo import ZoneInfo

from babel import Locale, dates, localedata, numbers
from jinja2 import StrictUndefined, UndefinedError
from markupsafe import Markup

_CONTROLS = r"\x00-\x1f\x7f-\x9f"
# A no-break space is meant, as between an amount and its currency.
_BLANKS = re.compile(rf"(?:[^\S\xa0\u2007\u202f]|[{_CONTROLS}])+")
_WEB_URL = re.compile(rf"(?i:https?)://(?![/?#:\\])[^\s{_CONTROLS}<>\"]+")
_IN_URL = rf"[^\s{_CONTROLS}<>\"()«»“”。，]"
# Punctuation after a URL belongs to the sentence, and so does a bracket that it did not open.
_URL_IN_TEXT = re.compile(
    rf"\b((?i:https?://|www\.)(?=\w)(?:{_IN_URL}|\({_IN_URL}*\))+(?<![.,;:!?'’…*\]]))"
)
_DECIMAL = re.compile(r"[+-]?[0-9]{1,40}(\.[0-9]{1,40})?([eE][+-]?[0-9]{1,2})?")


class _Mask(str):
    """A type of its own, so that no caller's value can pass for the mask."""


MASK = _Mask("••••••••")
MASKED_URL = f"https://hidden.invalid/{MASK}"


class UnusableValue(UndefinedError):
    """Carries the value only so that its variable can be named; `problem` never quotes it."""

    def __init__(self, _message: str = "", *, value: object, problem: str) -> None:
        super().__init__(problem)
        self.value = value
        self.problem = problem


def mail_filters(locale: str) -> dict[str, Callable[..., Any]]:
    plain = {"url": _web_url, "line": _line, "paragraphs": _paragraphs, "links": _links}
    local: dict[str, Callable[..., str]]
    local = {"money": _money, "number": _number, "date": _date, "datetime": _datetime}
    return {**plain, **{name: partial(_in_language, show, locale) for name, show in local.items()}}


def one_line(text: str) -> str:
    return _BLANKS.sub(" ", text).strip()


def is_right_to_left(locale: str) -> bool:
    return _known(locale).text_direction == "rtl"


def printable(value: object) -> object:
    """Keep Python's spelling of None, booleans, lists, objects and methods out of people's mail."""
    if isinstance(value, (str, StrictUndefined)):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if value is None or isinstance(value, (dict, list)) or callable(value):
        raise UnusableValue(value=value, problem="must be text or a number")
    return value


def _web_url(value: object) -> str:
    if value is MASK:
        return MASKED_URL
    url = str(value).strip()
    if not _WEB_URL.fullmatch(url):
        raise UnusableValue(value=value, problem="must be an http(s) URL without spaces")
    return url


def _line(value: object) -> str:
    line = one_line(str(printable(value)))
    if not line:
        raise UnusableValue(value=value, problem="is empty")
    return line


def _paragraphs(value: object) -> list[list[str]]:
    """Plain text as its paragraphs, each a list of lines."""
    text = "\n".join(line.rstrip() for line in str(printable(value)).splitlines()).strip("\n")
    if not text:
        raise UnusableValue(value=value, problem="is empty")
    return [paragraph.split("\n") for paragraph in re.split(r"\n{2,}", text)]


def _links(value: object) -> Markup:
    """Plain text as HTML. Jinja's `urlize` would take a closing "!" or quote into the link."""
    pieces = _URL_IN_TEXT.split(str(printable(value)))
    link = Markup('<a href="{0}{1}" dir="ltr">{1}</a>')
    pieces[1::2] = [link.format("https://" if url[0] in "wW" else "", url) for url in pieces[1::2]]
    return Markup().join(pieces)


def _in_language(show: Callable[..., str], tag: str, value: object, *rest: Any, **more: Any) -> str:
    return MASK if value is MASK else show(_known(tag), value, *rest, **more)


def _money(locale: Locale, value: object, currency: object) -> str:
    code = str(currency).strip().upper()
    if not re.fullmatch("[A-Z]{3}", code):
        raise UnusableValue(value=currency, problem="must be a currency code, such as EUR")
    return numbers.format_currency(_decimal(value), code, locale=locale)


def _number(locale: Locale, value: object) -> str:
    return numbers.format_decimal(_decimal(value), locale=locale, decimal_quantization=False)


def _date(locale: Locale, value: object, format: str = "long", zone: object = None) -> str:
    return dates.format_date(_moment(value, zone), format, locale)


def _datetime(locale: Locale, value: object, format: str = "long", zone: object = None) -> str:
    return dates.format_datetime(_moment(value, zone), format, locale=locale)


def _decimal(value: object) -> Decimal:
    text = str(value).strip()
    # Babel works to 28 digits.
    if not _DECIMAL.fullmatch(text) or Decimal(text).adjusted() >= 24:
        raise UnusableValue(value=value, problem="must be a number, such as 1234.50")
    return Decimal(text)


def _moment(value: object, zone: object) -> datetime:
    """A time with no offset is taken as written, so that a date alone never slips by a day."""
    try:
        place = UTC if zone is None else ZoneInfo(str(zone))
    except (KeyError, ValueError, OSError):
        raise UnusableValue(value=zone, problem="must be a time zone, such as Asia/Tokyo") from None
    try:
        moment = datetime.fromisoformat(str(value).strip())
        if moment.tzinfo is None:
            return moment.replace(tzinfo=place)
        return moment if zone is None else moment.astimezone(place)
    except (ValueError, OverflowError):
        raise UnusableValue(value=value, problem="must be a date, such as 2027-01-31") from None


@cache
def _known(locale: str) -> Locale:
    """The nearest locale that Babel has formats for."""
    tag = locale.replace("-", "_")
    return Locale.parse(next(filter(localedata.exists, (tag, tag.partition("_")[0], "en"))))
