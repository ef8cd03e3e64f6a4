"""Flask-Mail's connection and message, mended to check certificates and to send given bytes."""

import smtplib
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from typing import Any

import flask_mail

from app.base.http import verifying_context
from app.base.setting_types import split_sender
from app.base.settings import ProviderSettings
from app.base.vocabulary import Stage
from app.providers.interface import Mail
from app.providers.smtp import oauth
from app.providers.smtp.client import Client, SmtpFailure
from app.providers.smtp.own_headers import with_own_headers

_TLS_PORT = 465
VERIFIED, UNVERIFIED, UNENCRYPTED = "over verified TLS", "over unverified TLS", "unencrypted"


@cache
def _trusting_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class GivenMessage(flask_mail.Message):
    def __init__(self, mail: Mail, headers: Mapping[str, str]) -> None:
        # Not super().__init__: it looks this host's name up in DNS, for a Message-ID we discard.
        # As pairs with no name, the addresses are not parsed again.
        no_name: Any = None
        self.sender = (no_name, mail.return_path or mail.sender)
        self.recipients = [(no_name, mail.recipient)]
        self.msgId = mail.message_id
        self.subject, self.reply_to, self.date = "", None, time.time()
        self.cc, self.bcc, self.mail_options, self.rcpt_options = [], [], [], []
        self._bytes = with_own_headers(mail.mime, headers)

    def as_bytes(self) -> bytes:
        return self._bytes


class Connection(flask_mail.Connection):
    host: Client | None
    # How the open connection travels, in words for the doctor.
    encryption = UNENCRYPTED

    def __init__(self, provider: ProviderSettings) -> None:
        # Built from nothing, so no MAIL_DEBUG prints the password and nothing suppresses a send.
        state: Any = flask_mail.Mail().init_mail({})
        super().__init__(state)
        self._provider = provider

    def configure_host(self) -> Client:
        """Flask-Mail's own sets no timeout and checks no certificate."""
        if self.host is not None:
            self.host.close()
        provider = self._provider
        is_tls_port = provider.port == _TLS_PORT
        begins_with_tls = is_tls_port if provider.use_ssl is None else provider.use_ssl
        host = self.host = Client(
            timeout=provider.timeout,
            # A container's bare host name is refused by strict servers.
            helo_name=split_sender(provider.default_sender)[1].partition("@")[2],
            wrap=verifying_context() if begins_with_tls else None,
        )
        stage = Stage.CONNECT
        try:
            code, greeting = host.open(provider.server, provider.port)
            if code != 220:
                raise smtplib.SMTPConnectError(code, greeting)
            host.ehlo_or_helo_if_needed()
            self.encryption = VERIFIED if begins_with_tls else _start_tls(host, provider)
            host.ehlo_or_helo_if_needed()
            stage = Stage.AUTH
            if provider.oauth_token_url:
                oauth.log_in(host, provider)
            elif provider.username and provider.password:
                host.login(provider.username, provider.password)
        except (OSError, UnicodeError) as error:
            host.close()
            raise _failure(stage, error) from None
        return host


def _start_tls(host: Client, provider: ProviderSettings) -> str:
    """Wherever it is offered, unless the operator has said no."""
    is_offered = provider.use_tls is None and host.has_extn("starttls")
    if provider.use_tls or (is_offered and provider.username):
        host.starttls(context=verifying_context())
        return VERIFIED
    if is_offered:
        # With no login at stake, any TLS beats none: a relay often signs its own certificate.
        with suppress(smtplib.SMTPResponseException):
            host.starttls(context=_trusting_context())
            return UNVERIFIED
    if provider.username and provider.use_tls is None and not _is_loopback(host):
        raise smtplib.SMTPNotSupportedError("It offers no STARTTLS, so the login was not sent.")
    return UNENCRYPTED


def _is_loopback(host: Client) -> bool:
    return host.sock is not None and ip_address(host.sock.getpeername()[0]).is_loopback


def _failure(stage: Stage, error: Exception) -> SmtpFailure:
    if isinstance(error, smtplib.SMTPResponseException):
        text = error.smtp_error
        return SmtpFailure(
            stage, error.smtp_code, text if isinstance(text, str) else text.decode(errors="replace")
        )
    if isinstance(error, UnicodeError):
        # Its own text would quote a character of the password.
        return SmtpFailure(stage, None, "The host name or login has characters that SMTP refuses")
    return SmtpFailure(stage, None, str(error))
