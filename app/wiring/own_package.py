"""The package of a product that is built on Acuse: APP_PACKAGE, as docs/building.md describes."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

from app.accounts.users import UserRow, logged_in_user
from app.base.settings import SettingsError
from app.runtime.database import database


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


def current_user() -> UserRow | None:
    """Who is logged in, in a request: a row with `id`, `address`, `name` and `locale`."""
    return logged_in_user(database.session.connection())
