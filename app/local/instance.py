"""The folder instance/, where local mode keeps its data and keys between runs."""

import fcntl
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path

import click

FOLDER = Path("instance")
_KEYS = "dev-keys.json"


@dataclass(frozen=True)
class Keys:
    secret_key: str = field(default_factory=lambda: secrets.token_urlsafe(32))
    admin_password: str = field(default_factory=lambda: secrets.token_hex(8))
    api_key: str = ""


@contextmanager
def exclusive_folder() -> Iterator[Path]:
    """Two runs on one database would each take the other's mail."""
    try:
        FOLDER.mkdir(exist_ok=True)
        lock = (FOLDER / "dev.lock").open("w")
    except OSError as error:
        raise click.ClickException(f"Cannot write to {FOLDER}/: {error.strerror}.") from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise click.ClickException("`acuse dev` is already running in this folder.") from None
        yield FOLDER.resolve()


def load_keys(folder: Path) -> Keys:
    try:
        return Keys(**json.loads((folder / _KEYS).read_bytes()))
    except FileNotFoundError:
        return save_keys(folder, Keys())
    except (ValueError, TypeError):
        raise click.ClickException(
            f"{FOLDER / _KEYS} is damaged. Delete {FOLDER}/ to start afresh."
        ) from None


def save_keys(folder: Path, keys: Keys) -> Keys:
    write_private(folder / _KEYS, json.dumps(asdict(keys), indent=2) + "\n")
    return keys


def write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text, encoding="utf-8")
