"""Flask-Mail's connection and message, mended to check certificates and to send given bytes."""

import smtplib
import ssl
import time
from collections.abc import Mapping
from functools import cache
from typing import Any

import flask_mail

from app.base.settings import ProviderSettings, split_sender
from app.base.vocabulary import Stage
from app.providers.interface import Mail
from app.providers.smtp.client import Client, SmtpFailure, describe


@cache
def _verifying_context() -> ssl.SSLContext:
    return ssl.create_default_context()


class GivenMessage(flask_mail.Message):
    def __init__(self, mail: Mail, headers: Mapping[str, str]) -> None:
        # Not super().__init__: it looks this host's name up in DNS, for a Message-ID we discard.
        # As pairs with no name, the addresses are not parsed again.
        no_name: Any = None
        self.sender, self.recipients = (no_name, mail.sender), [(no_name, mail.recipient)]
        self.msgId = mail.message_id
        self.subject, self.reply_to, self.date = "", None, time.time()
        self.cc, self.bcc, self.mail_options, self.rcpt_options = [], [], [], []
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self._bytes = lines.encode("ascii") + mail.mime

    def as_bytes(self) -> bytes:
        return self._bytes


class Connection(flask_mail.Connection):
    host: Client | None

    def __init__(self, provider: ProviderSettings) -> None:
        # Built from nothing, so no MAIL_DEBUG prints the password and nothing suppresses a send.
        state: Any = flask_mail.Mail().init_mail({})
        super().__init__(state)
        self._provider = provider

    def reopen(self) -> Client:
        if self.host is not None:
            self.host.close()
        return self.configure_host()

    def configure_host(self) -> Client:
        """Flask-Mail's own sets no timeout and checks no certificate."""
        provider = self._provider
        host = self.host = Client(
            timeout=provider.timeout,
            # A container's bare host name is refused by strict servers.
            helo_name=split_sender(provider.default_sender)[1].partition("@")[2],
            wrap=_verifying_context() if provider.use_ssl else None,
        )
        stage = Stage.CONNECT
        try:
            code, greeting = host.open(provider.server, provider.port)
            if code != 220:
                raise smtplib.SMTPConnectError(code, greeting)
            host.ehlo_or_helo_if_needed()
            if provider.use_tls:
                host.starttls(context=_verifying_context())
                host.ehlo_or_helo_if_needed()
            if provider.username and provider.password:
                stage = Stage.AUTH
                host.login(provider.username, provider.password)
        except (OSError, UnicodeError) as error:
            host.close()
            raise _failure(stage, error) from None
        return host


def _failure(stage: Stage, error: Exception) -> SmtpFailure:
    if isinstance(error, smtplib.SMTPResponseException):
        text = error.smtp_error
        return SmtpFailure(
            stage, error.smtp_code, text if isinstance(text, str) else text.decode(errors="replace")
        )
    if isinstance(error, UnicodeError):
        # Its own text would quote a character of the password.
        return SmtpFailure(stage, None, "The host name or login has characters that SMTP refuses")
    return SmtpFailure(stage, None, describe(error))
