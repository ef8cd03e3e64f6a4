"""The folder instance/, and local mode's settings, which reach no real database or server."""

import fcntl
import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import click
from sqlalchemy import Connection

from app.api.keys import create_key, find_key
from app.base.settings import LOCAL_MODE_FILE, NAMES
from app.dashboard.staff import Role, add_staff, find_staff, password_matches, set_password
from app.local.servers import LOOPBACK

FOLDER = Path("instance")
ADMIN = "admin@example.com"
_KEYS = "dev-keys.json"
# All that local mode takes from the environment and .env. A new setting is left out until listed.
TAKEN = (
    "REDIS_URL",
    "REDIS_TLS_VERIFY",
    "PRODUCT_NAME",
    "LOGO_URL",
    "BRAND_COLOR",
    "MAIL_REPLY_TO",
    "ACCOUNTS_ENABLED",
    "APP_PACKAGE",
    "EMAIL_TEMPLATES_DIR",
    "RETRY_INTERVALS",
    "WORKER_CONCURRENCY",
    "LEASE_SECONDS",
    "RATELIMIT_ENABLED",
    "RETENTION_DAYS",
    "MAIL_SENDER_DOMAINS",
    "MAX_MESSAGE_BYTES",
    "MESSAGE_RETENTION_DAYS",
    "HTMX_URL",
)
_DEFAULTS = {"RETRY_INTERVALS": "1,2,5,10", "WORKER_CONCURRENCY": "4"}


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


def ensure_logins(conn: Connection, keys: Keys) -> Keys:
    """The admin and the API key that are printed work, whatever was done to them since."""
    if (admin := find_staff(conn, ADMIN)) is None:
        add_staff(conn, "cli", ADMIN, keys.admin_password, Role.ADMIN)
    elif not password_matches(conn, ADMIN, keys.admin_password):
        set_password(conn, "cli", admin, keys.admin_password)
    stored = find_key(conn, keys.api_key)
    if stored is None or stored.revoked_at is not None:
        keys = replace(keys, api_key=create_key(conn, "acuse dev"))
    return keys


def write_private(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text, encoding="utf-8")


def local_settings(
    found: Mapping[str, str], *, folder: Path, secret_key: str, site_url: str, smtp_port: int
) -> dict[str, str]:
    taken = {name: found[name] for name in TAKEN if found.get(name, "").strip()}
    name = " ".join(taken.get("PRODUCT_NAME", "Acuse").replace('"', "").split())
    own = {
        "SECRET_KEY": secret_key,
        "BASE_URL": site_url,
        # Not the default acuse.db, whose mail a worker with real settings could pick up.
        "DATABASE_URL": f"sqlite:///{folder / 'dev.db'}",
        "MAIL_SERVER": LOOPBACK,
        "MAIL_PORT": str(smtp_port),
        "MAIL_DEFAULT_SENDER": f"{name} <no-reply@example.com>",
        "WEBHOOKS_ALLOW_PRIVATE": "true",
        "LOG_FORMAT": "text",
    }
    return _DEFAULTS | taken | own


def write_env_file(path: Path, settings: Mapping[str, str]) -> None:
    """For `acuse --env-file`. An empty value blanks whatever the environment or .env holds."""
    blanked = [name for name in NAMES if name not in TAKEN]
    values = {LOCAL_MODE_FILE: str(path)} | dict.fromkeys(blanked, "") | dict(settings)
    lines = [f"{name}={_quoted(value)}\n" for name, value in values.items()]
    write_private(path, "".join(["# Rewritten at each start of `acuse dev`.\n", *lines]))


def _quoted(value: str) -> str:
    return "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
