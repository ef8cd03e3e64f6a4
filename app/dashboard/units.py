"""Figures and times in the reader's language. Templates know this as `units`."""

from datetime import UTC, datetime

import humanize
from babel import dates, lists, numbers
from babel.units import format_unit

from app.base.languages import N_
from app.monitoring import units
from app.web.languages import gettext, language

# Babel's patterns. ops.js has the same styles, for the reader's own zone.
_TIMES = {"short": N_("d MMM y, HH:mm"), "full": N_("d MMM y, HH:mm:ss"), "clock": N_("HH:mm:ss")}
_SECONDS_IN = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}


def number(value: float) -> str:
    return _local(units.number(value))


def percent(share: float | None) -> str:
    return _local(units.percent(share))


def share(count: int, rate: float | None) -> str:
    return _local(units.share(count, rate))


def duration(seconds: float | None) -> str:
    return _local(units.duration(seconds))


def size(count: int) -> str:
    return _local(humanize.naturalsize(count)) if count >= 1000 else f"{count} B"


def in_words(seconds: float) -> str:
    """Such as "1 day and 6 hours"."""
    parts: list[str] = []
    rest = round(seconds)
    for unit, length in _SECONDS_IN.items():
        count, rest = divmod(rest, length)
        if count or (length == 1 and not parts):
            parts.append(format_unit(count, f"duration-{unit}", locale=language()))
    return lists.format_list(parts, locale=language())


def time(moment: datetime, style: str) -> str:
    pattern = gettext(_TIMES.get(style, _TIMES["short"]))
    return f"{dates.format_datetime(moment, pattern, UTC, language())} UTC"


def _local(english: str) -> str:
    """The units' symbols are the same in every language; the marks around digits are not."""
    code = language()
    marks = {
        ",": numbers.get_group_symbol(code),
        ".": numbers.get_decimal_symbol(code),
        "%": numbers.format_percent(0, locale=code).replace("0", "") if "%" in english else "",
    }
    return english.translate(str.maketrans(marks))
