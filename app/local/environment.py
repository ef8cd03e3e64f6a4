"""The settings of local mode, which can reach no real database, mail server or alert channel."""

from collections.abc import Mapping
from pathlib import Path

from app.local.instance import write_private
from app.local.servers import LOOPBACK
from app.settings import LOCAL_MODE_FILE, NAMES

# All that local mode takes from the environment and .env. A new setting is left out until listed.
TAKEN = (
    "REDIS_URL",
    "REDIS_TLS_VERIFY",
    "PRODUCT_NAME",
    "LOGO_URL",
    "BRAND_COLOR",
    "MAIL_REPLY_TO",
    "ACCOUNTS_ENABLED",
    "EMAIL_TEMPLATES_DIR",
    "RETRY_INTERVALS",
    "WORKER_CONCURRENCY",
    "LEASE_SECONDS",
    "RATELIMIT_ENABLED",
    "RETENTION_DAYS",
    "HTMX_URL",
)
_DEFAULTS = {"RETRY_INTERVALS": "1,2,5,10", "WORKER_CONCURRENCY": "4"}


def ignored(found: Mapping[str, str]) -> list[str]:
    return [name for name in found if name not in TAKEN]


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
