"""The package of a product that is built on Acuse: APP_PACKAGE, as docs/building.md describes."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from app.base.settings import SettingsError


def load(name: str) -> ModuleType:
    """Importing it declares its models, and its hooks for erasure and export."""
    # Last, so that no folder here can hide a package of ours or of a library's.
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        raise SettingsError(f"APP_PACKAGE: {error}, here or among the installed ones") from None


def migrations_of(name: str | None) -> Path | None:
    return Path(str(load(name).__file__)).with_name("migrations") if name else None
