"""The one translation mechanism, for pages, replies and the mail layout: gettext catalogues."""

from collections.abc import Mapping
from datetime import timedelta
from functools import cache
from gettext import GNUTranslations, NullTranslations
from io import BytesIO
from pathlib import Path
from typing import Self

from humanize import naturaldelta

CATALOGUES = Path(__file__).parents[1] / "translations"
LANGUAGES = ("en", *sorted({path.parent.name for path in CATALOGUES.glob("*/*.po")}))


class Sentence(str):
    """English to a command, a log or the API. A page translates it from `source` and `values`."""

    source: str
    values: Mapping[str, object]

    def __new__(cls, source: str, values: Mapping[str, object] | None = None) -> Self:
        english = source % {k: _in_english(v) for k, v in values.items()} if values else source
        sentence = super().__new__(cls, english)
        sentence.source, sentence.values = str(source), values or {}
        return sentence


def N_(source: str, /, **values: object) -> str:
    """Marks a sentence in a table, or one that is made with no reader at hand."""
    return Sentence(source, values)


def together(*sentences: str | None) -> str:
    """Whole sentences in a row, each still to be translated."""
    values = {str(number): one for number, one in enumerate(sentences) if one}
    return Sentence(" ".join(f"%({number})s" for number in values), values)


def _in_english(value: object) -> object:
    if isinstance(value, timedelta):
        return naturaldelta(value)
    return f"{value:,}" if isinstance(value, int | float) else value


def known_language(locale: str) -> str | None:
    """`es` for `es-MX`. None if we have no catalogue for it."""
    code = locale.strip().lower().replace("_", "-").partition("-")[0]
    return code if code in LANGUAGES else None


@cache
def catalogue(code: str, files: str = "*.po") -> NullTranslations:
    """A language's .po files, compiled in memory so that no install needs a compile step."""
    # Imported late: a worker marks sentences, and translates only the layout of a mail.
    from babel.messages.mofile import write_mo
    from babel.messages.pofile import read_po

    merged = NullTranslations()
    for path in sorted((CATALOGUES / code).glob(files)):
        compiled = BytesIO()
        write_mo(compiled, read_po(BytesIO(path.read_bytes())))
        merged.add_fallback(GNUTranslations(BytesIO(compiled.getvalue())))
    return merged
