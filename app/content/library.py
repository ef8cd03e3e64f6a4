"""One reading of the template folders, and the means to tell that it is out of date."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from app.content.kinds import NAME, PARTS, KindError, load_kinds
from app.content.layout import OwnPhrases, load_phrases, phrases_for
from app.content.templating import MailEnvironment


def stamp_of(folders: Sequence[Path]) -> list[object]:
    """Changes when any of the user's files does. The last folder is ours, and never changes."""
    stamp: list[object] = []
    for own in folders[:-1]:
        for parent, subfolders, files in os.walk(own, followlinks=True):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            stamp.append(parent)
            for name in files:
                with suppress(OSError):
                    status = Path(parent, name).stat()
                    stamp.append((name, status.st_ctime_ns, status.st_size))
    return stamp


def parts_of(kind: str, version: int, locale: str) -> list[str]:
    return [f"{kind}/v{version}/{locale}/{part}" for part in PARTS]


class Library:
    """A template is read and compiled on its first use."""

    def __init__(self, folders: Sequence[Path], brand: object) -> None:
        self.stamp = stamp_of(folders)
        found = load_kinds(folders)
        # Only a proper name is safe in a query.
        self.kinds = {name: kind for name, kind in found.items() if NAME.fullmatch(name)}
        self.other_faults = {name: found[name].fault for name in found.keys() - self.kinds}
        # By kind. The renderer fills it in when first asked.
        self.faults: dict[str, str] | None = None
        own: OwnPhrases = {}
        try:
            own = load_phrases(folders)
        except KindError as error:
            self.other_faults["phrases.toml"] = str(error)
        self.environment = cache(
            lambda locale: MailEnvironment(
                folders, locale, brand=brand, phrases=phrases_for(locale, own)
            )
        )
        self.names_read = cache(self._names_read)
        self.digest = cache(self._digest)

    def _names_read(self, kind: str, version: int, locale: str) -> set[str] | None:
        return self.environment(locale).names_read(parts_of(kind, version, locale))

    def _digest(self, kind: str, version: int, locale: str) -> str:
        """Of a mail's three files, whatever their line endings."""
        try:
            sources = [*map(self.environment(locale).source, parts_of(kind, version, locale))]
        except (OSError, UnicodeError):
            return ""
        return hashlib.sha256("\0".join(s.rstrip() for s in sources).encode()).hexdigest()[:32]
