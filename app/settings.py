"""Every setting, read and checked once at start-up. docs/reference.md describes them."""

import base64
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import limits
from dotenv import dotenv_values
from pydantic import (
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    DotEnvSettingsSource,
    EnvSettingsSource,
    NoDecode,
    SettingsConfigDict,
)

from app.setting_types import (
    COMMA_SEPARATED,
    Colour,
    DatabaseUrl,
    Host,
    OneLine,
    Origin,
    Port,
    Rate,
    RedisUrl,
    Seconds,
    Sender,
    WebUrl,
)
from app.setting_types import split_sender as split_sender

# instance/dev.env names itself in this variable. Its settings then beat all others, so that
# `acuse --env-file instance/dev.env` cannot reach a real database or mail server.
LOCAL_MODE_FILE = "ACUSE_LOCAL_MODE_FILE"
HTMX_CDN_URL = "https://cdn.jsdelivr.net/npm/htmx.org@4.0.1/dist/htmx.min.js"
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_SHORTEST_PUBLIC_KEY = 16
# Their defaults suit one's own machine only: a site that fell back on them would lose mail.
_REQUIRED_IN_PUBLIC = ("database_url", "redis_url", "mail_server", "mail_default_sender")

ProviderName = Literal["smtp", "ses", "sendgrid", "mailgun", "postmark"]


class SettingsError(Exception):
    """Names each missing or malformed setting, and never quotes its value."""


@dataclass(frozen=True)
class ProviderSettings:
    """One SMTP service: the MAIL_* settings, or the MAIL_FALLBACK_* ones."""

    role: str
    prefix: str
    name: ProviderName
    server: str
    port: int
    use_tls: bool
    use_ssl: bool
    username: str | None
    password: str | None = field(repr=False)
    default_sender: str
    timeout: float
    rate_limit: limits.RateLimitItem | None
    webhook_secret: str | None = field(repr=False)
    ses_configuration_set: str | None

    @cached_property
    def password_forms(self) -> list[str]:
        """Also as AUTH encodes it: a server may quote the command that it refuses."""
        if self.password is None:
            return []
        spoken = (f"\0{self.username}\0{self.password}", self.password)
        return [*(base64.b64encode(text.encode()).decode() for text in spoken), self.password]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_file=".env",
        env_file_encoding="utf-8-sig",
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
        str_strip_whitespace=True,
    )

    secret_key: SecretStr
    secret_key_fallbacks: Annotated[tuple[SecretStr, ...], NoDecode, COMMA_SEPARATED] = ()
    base_url: Origin
    database_url: DatabaseUrl = Field(
        "sqlite:///instance/acuse.db", repr=False, validate_default=True
    )
    redis_tls_verify: bool = True
    redis_url: RedisUrl = Field("redis://127.0.0.1:6379/0", repr=False)

    mail_server: Host = "127.0.0.1"
    mail_port: Port = 25
    mail_use_tls: bool = False
    mail_use_ssl: bool = False
    mail_username: str | None = None
    mail_password: SecretStr | None = None
    mail_default_sender: Sender = "no-reply@example.com"
    mail_timeout: Seconds = 30
    mail_rate_limit: Rate | None = None
    mail_provider: ProviderName = "smtp"
    mail_webhook_secret: SecretStr | None = None
    mail_ses_configuration_set: str | None = Field(None, pattern=r"^[\w-]{1,64}$")

    mail_fallback_server: Host | None = None
    mail_fallback_port: Port = 25
    mail_fallback_use_tls: bool = False
    mail_fallback_use_ssl: bool = False
    mail_fallback_username: str | None = None
    mail_fallback_password: SecretStr | None = None
    mail_fallback_default_sender: Sender | None = None
    mail_fallback_timeout: Seconds | None = None
    mail_fallback_rate_limit: Rate | None = None
    mail_fallback_provider: ProviderName = "smtp"
    mail_fallback_webhook_secret: SecretStr | None = None
    mail_fallback_ses_configuration_set: str | None = Field(None, pattern=r"^[\w-]{1,64}$")

    product_name: OneLine = Field("Acuse", max_length=100)
    logo_url: WebUrl | None = None
    brand_color: Colour = "#2456d6"
    mail_reply_to: Sender | None = None

    accounts_enabled: bool = True
    mail_allowed_recipients: Annotated[tuple[str, ...], NoDecode, COMMA_SEPARATED] = ()
    retry_intervals: Annotated[tuple[Seconds, ...], NoDecode, COMMA_SEPARATED] = Field(
        (10, 30, 120, 300, 900, 1800, 3600, 7200, 14400, 21600, 28800), min_length=1
    )
    worker_concurrency: int = Field(8, ge=1, le=512)
    lease_seconds: float = Field(30, ge=1, le=3600)
    email_templates_dir: Path | None = None
    ratelimit_enabled: bool = True
    retention_days: int = Field(400, ge=1, le=36500)
    alert_webhook_url: WebUrl | None = Field(None, repr=False)
    htmx_url: WebUrl = HTMX_CDN_URL
    log_format: Literal["json", "text"] = "json"

    @field_validator("redis_url")
    @classmethod
    def _with_tls_choice(cls, url: str, earlier: ValidationInfo) -> str:
        # A setting of its own, because Heroku rewrites REDIS_URL and would drop the option.
        if url.startswith("rediss://") and earlier.data.get("redis_tls_verify") is False:
            return url + ("&" if "?" in url else "?") + "ssl_cert_reqs=none"
        return url

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        problems = [] if self.is_loopback else self._problems_in_public()
        if self.mail_fallback_server is None and any(
            name.startswith("mail_fallback_") for name in self.model_fields_set
        ):
            problems.append("MAIL_FALLBACK_SERVER is not set, but other MAIL_FALLBACK_* are")
        for provider in self.providers:
            prefix = provider.prefix
            if provider.use_tls and provider.use_ssl:
                problems.append(f"{prefix}USE_TLS and {prefix}USE_SSL cannot both be true")
            if (provider.username is None) != (provider.password is None):
                problems.append(f"{prefix}USERNAME and {prefix}PASSWORD must be set together")
        if problems:
            raise ValueError("\n".join(problems))
        return self

    def _problems_in_public(self) -> list[str]:
        problems = [
            f"{name.upper()} is not set"
            for name in _REQUIRED_IN_PUBLIC
            if name not in self.model_fields_set
        ]
        if len(self.secret_key.get_secret_value()) < _SHORTEST_PUBLIC_KEY:
            problems.append(f"SECRET_KEY must have at least {_SHORTEST_PUBLIC_KEY} characters")
        return problems

    @property
    def is_loopback(self) -> bool:
        return urlsplit(self.base_url).hostname in _LOOPBACK_HOSTS

    @property
    def secret_keys(self) -> list[str]:
        """The current key first."""
        earlier = [key.get_secret_value() for key in self.secret_key_fallbacks]
        # One earlier key that holds commas looks just like several.
        whole = [",".join(earlier)] if len(earlier) > 1 else []
        return [self.secret_key.get_secret_value(), *earlier, *whole]

    @cached_property
    def providers(self) -> tuple[ProviderSettings, ...]:
        """In order of preference."""
        primary = self._provider("primary", "MAIL_")
        if self.mail_fallback_server is None:
            return (primary,)
        return (primary, self._provider("fallback", "MAIL_FALLBACK_"))

    def _provider(self, role: str, prefix: str) -> ProviderSettings:
        def setting(suffix: str) -> Any:
            value = getattr(self, prefix.lower() + suffix)
            return value.get_secret_value() if isinstance(value, SecretStr) else value

        return ProviderSettings(
            role=role,
            prefix=prefix,
            name=setting("provider"),
            server=setting("server"),
            port=setting("port"),
            use_tls=setting("use_tls"),
            use_ssl=setting("use_ssl"),
            username=setting("username"),
            password=setting("password"),
            default_sender=setting("default_sender") or self.mail_default_sender,
            timeout=setting("timeout") or self.mail_timeout,
            rate_limit=limits.parse(setting("rate_limit")) if setting("rate_limit") else None,
            webhook_secret=setting("webhook_secret"),
            ses_configuration_set=setting("ses_configuration_set"),
        )


class _GivenSettings(Settings):
    """Settings that come from a mapping alone, whatever the environment holds."""

    @classmethod
    def settings_customise_sources(cls, *_args: Any, **sources: Any) -> tuple[Any, ...]:
        return (sources["init_settings"],)


def settings_found() -> dict[str, Any]:
    """What `.env` and, over it, the environment set: by name, and not yet checked."""
    try:
        found = DotEnvSettingsSource(Settings)() | EnvSettingsSource(Settings)()
    except (OSError, UnicodeError):
        raise SettingsError(".env: must be a readable file, saved as UTF-8") from None
    return {name.upper(): found[name] for name in Settings.model_fields if name in found}


def load_settings(given: Mapping[str, Any] | None = None) -> Settings:
    """Read the environment and `.env`, or else only `given`, whose keys are the same names."""
    if given is None:
        given = settings_found()
        if local_mode_file := os.environ.get(LOCAL_MODE_FILE):
            given |= dotenv_values(local_mode_file, interpolate=False)
    typed: dict[str, Any] = {
        name.lower(): v.strip() if isinstance(v, str) else v for name, v in given.items()
    }
    try:
        return _GivenSettings(**{name: value for name, value in typed.items() if value != ""})
    except ValidationError as error:
        raise SettingsError("\n".join(dict.fromkeys(map(_describe, error.errors())))) from None


def _describe(problem: Mapping[str, Any]) -> str:
    message = str(problem["msg"]).removeprefix("Value error, ")
    if not problem["loc"]:
        return message
    name = str(problem["loc"][0]).upper()
    return f"{name} is not set" if problem["type"] == "missing" else f"{name}: {message}"
