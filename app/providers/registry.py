"""Every provider by its name in MAIL_PROVIDER, and the shape that their modules share."""

from typing import Protocol

from limits import RateLimitItem, RateLimitItemPerSecond
from werkzeug import Request

from app.base.settings import ProviderSettings
from app.providers import mailgun, pace, postmark, resend, sendgrid, ses
from app.providers.http.transport import HttpTransport
from app.providers.interface import Mail, Remedy, Transport
from app.providers.reports import Posted
from app.providers.smtp.transport import SmtpTransport


class Provider(Protocol):
    @property
    def Api(self) -> type[HttpTransport]: ...

    def headers(self, provider: ProviderSettings, mail: Mail) -> dict[str, str]:
        """Over SMTP: the mail headers that make the provider return our job id in its events."""

    def authenticate(self, request: Request, secret: str) -> None:
        """Raises Unauthorized or Forbidden, or UnusableSecret when the fault is ours."""

    def read(self, body: bytes) -> Posted:
        """Raises BadRequest for a body of the wrong shape. Leaves out events of no interest."""


PROVIDERS: dict[str, Provider] = {
    "ses": ses,
    "sendgrid": sendgrid,
    "mailgun": mailgun,
    "postmark": postmark,
    "resend": resend,
}


def transport_for(settings: ProviderSettings) -> Transport:
    provider = PROVIDERS.get(settings.name)
    if provider and settings.transport == "http":
        return provider.Api(settings)
    return SmtpTransport(
        settings, lambda mail: provider.headers(settings, mail) if provider else {}
    )


def rate_of(settings: ProviderSettings) -> RateLimitItem | None:
    """MAIL_RATE_LIMIT; else what the provider has told us; else its usual limit."""
    provider = PROVIDERS.get(settings.name)
    if settings.rate_limit or not (provider and provider.Api.usual_per_second):
        return settings.rate_limit
    return pace.rates.get(settings.account) or RateLimitItemPerSecond(provider.Api.usual_per_second)


def remedy_of(settings: ProviderSettings) -> Remedy | None:
    remedy = PROVIDERS[settings.name].Api.remedy if settings.name in PROVIDERS else None
    # An idempotency key can go in a mail's header, but a look-up needs the API's key.
    return remedy if settings.transport == "http" or remedy is Remedy.REPEAT else None
