"""The one translation mechanism, for pages, replies and the mail layout: gettext catalogues."""

from functools import cache
from io import BytesIO
from pathlib import Path

from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po
from babel.support import Translations

CATALOGUES = Path(__file__).parent / "translations"
LANGUAGES = ("en", *sorted({path.parent.name for path in CATALOGUES.glob("*/*.po")}))


def N_(message: str) -> str:
    """Marks a sentence in a table, to be translated where it is used."""
    return message


def known_language(locale: str) -> str | None:
    """`es` for `es-MX`. None if we have no catalogue for it."""
    code = locale.strip().lower().replace("_", "-").partition("-")[0]
    return code if code in LANGUAGES else None


@cache
def catalogue(code: str) -> Translations:
    """All of a language's .po files, compiled in memory so that no install needs a compile step."""
    merged = Translations()
    for path in sorted((CATALOGUES / code).glob("*.po")):
        compiled = BytesIO()
        write_mo(compiled, read_po(BytesIO(path.read_bytes())))
        merged.merge(Translations(BytesIO(compiled.getvalue())))
    return merged
