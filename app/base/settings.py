"""Every setting, read and checked once at start-up. docs/reference.md describes them."""

import base64
import hashlib
import os
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from dotenv import dotenv_values
from pydantic import BaseModel, Field, SecretStr, ValidationError, ValidationInfo, field_validator

from app.base import setting_types as types
from app.base.setting_types import COMMA_SEPARATED

# instance/dev.env names itself in this variable. Its settings then beat all others, so that
# `acuse --env-file instance/dev.env` cannot reach a real database or mail server.
LOCAL_MODE_FILE = "ACUSE_LOCAL_MODE_FILE"
HTMX_CDN_URL = "https://cdn.jsdelivr.net/npm/htmx.org@4.0.1/dist/htmx.min.js"
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
_SHORTEST_PUBLIC_KEY = 16
# Their defaults suit one's own machine only: a site that fell back on them would lose mail.
_REQUIRED = ("database_url", "redis_url", "mail_server", "mail_default_sender")
# What the fallback and the bulk provider take from the first, unless they have their own.
_INHERITED = ("default_sender", "timeout")
# What botocore, urllib and OpenSSL read from the environment by themselves.
_OF_LIBRARIES = re.compile(r"AWS_\w+|SSL_CERT_(FILE|DIR)|(?i:(HTTPS?|NO)_PROXY)")

ProviderName = Literal["smtp", "ses", "sendgrid", "mailgun", "postmark", "resend"]


class SettingsError(Exception):
    """Names each missing or malformed setting, and never quotes its value."""


@dataclass(frozen=True)
class ProviderSettings:
    """One provider. Each field after `prefix` is a MAIL_* setting, with a twin for each role."""

    role: str
    prefix: str
    name: Annotated[ProviderName, Field(validation_alias="provider")] = "smtp"
    transport: Literal["smtp", "http"] = "smtp"
    api_key: Annotated[str, Field(pattern=r"^[!-~]+$")] | None = field(default=None, repr=False)
    api_url: types.WebUrl | None = None
    mailgun_domain: types.Host | None = None
    server: types.Host = "127.0.0.1"
    port: types.Port = 25
    # Unset: STARTTLS wherever it is offered, and TLS from the first byte on port 465.
    use_tls: bool | None = None
    use_ssl: bool | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    oauth_token_url: types.WebUrl | None = None
    oauth_client_id: types.OneLine | None = None
    oauth_client_secret: str | None = field(default=None, repr=False)
    oauth_scope: types.OneLine | None = None
    oauth_refresh_token: str | None = field(default=None, repr=False)
    default_sender: types.Sender = "no-reply@example.com"
    timeout: types.Seconds = 30
    rate_limit: types.Rate | None = None
    webhook_secret: str | None = field(default=None, repr=False)
    # Not \w, whose Unicode tables would take 7 MB of each process.
    ses_configuration_set: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")] | None = None

    @cached_property
    def password_forms(self) -> list[str]:
        """Also as a login encodes it: a server may quote what it refuses."""
        secret = self.api_key if self.transport == "http" else self.password
        if secret is None:
            return []
        spoken = (f"\0{self.username}\0{secret}", f"api:{secret}", secret)
        return [*(base64.b64encode(text.encode()).decode() for text in spoken), secret]

    @property
    def place(self) -> str:
        """Where mail goes, for people to read."""
        if self.transport == "smtp":
            return self.server
        return urlsplit(self.api_url or "").hostname or f"the {self.name} API"

    @cached_property
    def account(self) -> str:
        """Differs wherever the provider might not know of the requests made before."""
        where = self.api_url if self.transport == "http" else (self.server, self.port)
        facts = (self.name, where, self.password_forms[-1:])
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:8]


class Settings(BaseModel, frozen=True, str_strip_whitespace=True):
    secret_key: SecretStr
    secret_key_fallbacks: Annotated[tuple[SecretStr, ...], COMMA_SEPARATED] = ()
    base_url: types.BaseUrl
    database_url: types.DatabaseUrl = Field(
        "sqlite:///instance/acuse.db", repr=False, validate_default=True
    )
    redis_tls_verify: bool = True
    redis_url: types.RedisUrl = Field("redis://127.0.0.1:6379/0", repr=False)

    mail: ProviderSettings
    mail_fallback: ProviderSettings | None = None
    mail_bulk: ProviderSettings | None = None

    product_name: types.OneLine = Field("Acuse", max_length=100)
    logo_url: types.WebUrl | None = None
    brand_color: types.Colour = "#2456d6"
    mail_reply_to: types.Sender | None = None
    mail_return_path: types.ReturnPath | None = None
    bounce_mailbox_url: types.MailboxUrl | None = Field(None, repr=False)
    dns_resolver: types.HostAndPort | None = None

    accounts_enabled: bool = True
    app_package: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_.]*$")
    mail_allowed_recipients: Annotated[tuple[str, ...], COMMA_SEPARATED] = ()
    retry_intervals: Annotated[tuple[types.Seconds, ...], COMMA_SEPARATED] = Field(
        (10, 30, 120, 300, 900, 1800, 3600, 7200, 14400, 21600, 28800), min_length=1
    )
    worker_concurrency: int = Field(8, ge=1, le=512)
    lease_seconds: float = Field(30, ge=1, le=3600)
    email_templates_dir: Path | None = None
    ratelimit_enabled: bool = True
    trusted_proxies: int = Field(1, ge=0, le=10)
    api_rate_limit: types.Rate = Field("1000/second", validate_default=True)
    mail_sender_domains: Annotated[tuple[str, ...], COMMA_SEPARATED] = ()
    max_message_bytes: int = Field(35_000_000, ge=1000, le=100_000_000)
    message_retention_days: int = Field(7, ge=0, le=36500)
    smtpd_tls_cert: types.OneLine | None = None
    smtpd_tls_key: types.OneLine | None = None
    smtpd_allow_plaintext: bool = False
    retention_days: int = Field(400, ge=1, le=36500)
    alert_webhook_url: types.WebUrl | None = Field(None, repr=False)
    webhooks_allow_private: bool = False
    oidc_issuer: types.WebUrl | None = None
    oidc_client_id: types.OneLine | None = None
    oidc_client_secret: SecretStr | None = None
    htmx_url: types.WebUrl = HTMX_CDN_URL
    log_format: Literal["json", "text"] = "json"

    @field_validator("redis_url")
    @classmethod
    def _with_tls_choice(cls, url: str, earlier: ValidationInfo) -> str:
        # A setting of its own, because Heroku rewrites REDIS_URL and would drop the option.
        if url.startswith("rediss://") and earlier.data.get("redis_tls_verify") is False:
            return url + ("&" if "?" in url else "?") + "ssl_cert_reqs=none"
        return url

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

    @property
    def mail_default_sender(self) -> str:
        return self.mail.default_sender

    @cached_property
    def providers(self) -> tuple[ProviderSettings, ...]:
        return tuple(filter(None, (self.mail, self.mail_fallback, self.mail_bulk)))

    def providers_for(self, *, is_bulk: bool) -> tuple[ProviderSettings, ...]:
        """Those that a mail may leave by, in order of preference. Bulk mail is kept apart."""
        if is_bulk and self.mail_bulk:
            return (self.mail_bulk,)
        return tuple(filter(None, (self.mail, self.mail_fallback)))


_ROLES = {"mail": "primary", "mail_fallback": "fallback", "mail_bulk": "bulk"}
_SUFFIXES = ["provider", *(each.name for each in fields(ProviderSettings)[3:])]
NAMES = [name.upper() for name in Settings.model_fields if name not in _ROLES] + [
    f"{group}_{suffix}".upper() for group in _ROLES for suffix in _SUFFIXES
]


def settings_found() -> dict[str, Any]:
    """What `.env` and, over it, the environment set: by name, and not yet checked."""
    try:
        in_file = dotenv_values(".env", encoding="utf-8-sig")
    except (OSError, UnicodeError):
        raise SettingsError(".env: must be a readable file, saved as UTF-8") from None
    for name, value in in_file.items():
        if value and _OF_LIBRARIES.fullmatch(name) and not os.environ.get(name):
            os.environ[name] = value
    pairs = [*in_file.items(), *os.environ.items()]
    return {name.upper(): value for name, value in pairs if value and name.upper() in NAMES}


def load_settings(given: Mapping[str, Any] | None = None) -> Settings:
    """Read the environment and `.env`, or else only `given`, whose keys are the same names."""
    if given is None:
        given = settings_found()
        if local_mode_file := os.environ.get(LOCAL_MODE_FILE):
            given |= dotenv_values(local_mode_file, interpolate=False)
    typed = {name.lower(): v.strip() if isinstance(v, str) else v for name, v in given.items()}
    typed = {name: value for name, value in typed.items() if value not in ("", None)}
    try:
        settings = Settings.model_validate(typed | _by_provider(typed))
    except ValidationError as error:
        problems = [_describe(problem, typed) for problem in error.errors()]
    else:
        problems = [*_misfits(settings, typed)]
    if problems:
        raise SettingsError("\n".join(filter(None, dict.fromkeys(problems))))
    return settings


def _by_provider(typed: Mapping[str, Any]) -> dict[str, Any]:
    groups: dict[str, Any] = {}
    for group, role in _ROLES.items():
        own = {each: typed[name] for each in _SUFFIXES if (name := f"{group}_{each}") in typed}
        inherited = {each: typed[name] for each in _INHERITED if (name := f"mail_{each}") in typed}
        if own or role == "primary":
            groups[group] = inherited | own | {"role": role, "prefix": f"{group.upper()}_"}
    return groups


def _describe(problem: Mapping[str, Any], typed: Container[str]) -> str | None:
    name = "_".join(part for part in problem["loc"] if isinstance(part, str))
    if problem["type"] == "missing":
        return f"{name.upper()} is not set"
    # A value that another provider inherited is reported under the name that it was given.
    cause = problem["msg"].removeprefix("Value error, ")
    return f"{name.upper()}: {cause}" if name in typed or not name.startswith("mail_") else None


def _misfits(settings: Settings, typed: Container[str]) -> Iterator[str]:
    if not settings.is_loopback:
        needless = "mail_server" if settings.mail.transport == "http" else None
        for name in _REQUIRED:
            if name not in typed and name != needless:
                yield f"{name.upper()} is not set"
        if len(settings.secret_keys[0]) < _SHORTEST_PUBLIC_KEY:
            yield f"SECRET_KEY must have at least {_SHORTEST_PUBLIC_KEY} characters"
    oidc = (settings.oidc_issuer, settings.oidc_client_id, settings.oidc_client_secret)
    if any(oidc) and not all(oidc):
        yield "OIDC_ISSUER, OIDC_CLIENT_ID and OIDC_CLIENT_SECRET must be set together"
    if _is_in_the_clear(settings.oidc_issuer):
        yield "OIDC_ISSUER must begin with https://"
    for provider in settings.providers:
        yield from (misfit.format(provider.prefix) for misfit in _misfits_of(provider, typed))


def _misfits_of(provider: ProviderSettings, typed: Container[str]) -> Iterator[str]:
    """In each, {0} stands for the provider's prefix."""
    if provider.transport == "http":
        if provider.name == "smtp":
            yield "{0}PROVIDER must name a provider when {0}TRANSPORT is http"
        elif provider.name != "ses" and provider.api_key is None:
            yield "{0}API_KEY is not set"
    elif provider.role != "primary" and f"{provider.prefix.lower()}server" not in typed:
        yield "{0}SERVER is not set, but other {0}* are"
    if provider.use_tls and provider.use_ssl:
        yield "{0}USE_TLS and {0}USE_SSL cannot both be true"
    proof = provider.oauth_client_secret or provider.oauth_refresh_token
    oauth = (provider.oauth_token_url, provider.oauth_client_id, proof)
    if any(oauth) and not (all(oauth) and provider.username):
        yield (
            "A login by OAuth takes {0}USERNAME, {0}OAUTH_TOKEN_URL, {0}OAUTH_CLIENT_ID, "
            "and {0}OAUTH_CLIENT_SECRET or {0}OAUTH_REFRESH_TOKEN"
        )
    elif not any(oauth) and (provider.username is None) != (provider.password is None):
        yield "{0}USERNAME and {0}PASSWORD must be set together"
    if _is_in_the_clear(provider.oauth_token_url):
        yield "{0}OAUTH_TOKEN_URL must begin with https://"


def _is_in_the_clear(url: str | None) -> bool:
    parts = urlsplit(url or "")
    return parts.scheme == "http" and parts.hostname not in _LOOPBACK_HOSTS
