"""Every provider by its name in MAIL_PROVIDER, and the shape that their modules share."""

from typing import Protocol

from werkzeug import Request

from app.providers import mailgun, postmark, sendgrid, ses
from app.providers.interface import Transport
from app.providers.reports import Posted
from app.providers.smtp.transport import SmtpTransport
from app.settings import ProviderSettings


class Provider(Protocol):
    def headers(self, provider: ProviderSettings, job_id: str) -> dict[str, str]:
        """The mail headers that make the provider return our job id in its events."""

    def authenticate(self, request: Request, secret: str) -> None:
        """Raises Unauthorized or Forbidden, or UnusableSecret when the fault is ours."""

    def read(self, body: bytes) -> Posted:
        """Raises BadRequest for a body of the wrong shape. Leaves out events of no interest."""


PROVIDERS: dict[str, Provider] = {
    "ses": ses,
    "sendgrid": sendgrid,
    "mailgun": mailgun,
    "postmark": postmark,
}


def transport_for(settings: ProviderSettings) -> Transport:
    provider = PROVIDERS.get(settings.name)
    return SmtpTransport(
        settings, lambda job_id: provider.headers(settings, job_id) if provider else {}
    )
