"""Listens for SMTP clients from a thread of its own, and lets open mails finish at a stop."""

import asyncio
import logging
import socket
import ssl
import threading
import time
from ipaddress import ip_address

import structlog
from flask import Flask

from app.api.smtpd.queueing import Queueing
from app.api.smtpd.session import SmtpSession
from app.base.settings import Settings, SettingsError
from app.runtime.installation import runtime

PORT = 2587
MOST_CONNECTIONS = 100
# SIGKILL commonly follows SIGTERM after 30.
_FINISH_SECONDS = 25

log = structlog.get_logger()


class Smtpd:
    def __init__(self, app: Flask, listener: socket.socket) -> None:
        self._settings, self._queueing = runtime(app).settings, Queueing(app)
        self._sessions: set[SmtpSession] = set()
        self._requires_tls = not (_is_loopback(listener) or self._settings.smtpd_allow_plaintext)
        self._tls = _tls_context(self._settings, self._requires_tls)
        # Each line of a reply is a small write, which Nagle's algorithm would hold for 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # It logs unknown commands as they came, and one of them may be a password.
        logging.getLogger("mail.log").setLevel(logging.CRITICAL)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="smtpd", daemon=True).start()
        starting = self._loop.create_server(self._answer, sock=listener)
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()

    def stop(self) -> None:
        asyncio.run_coroutine_threadsafe(self._finish(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _answer(self) -> asyncio.BaseProtocol:
        if len(self._sessions) >= MOST_CONNECTIONS:
            return _Busy()
        try:
            # Read for each client, so that a renewed certificate needs no restart.
            self._tls = _tls_context(self._settings, self._requires_tls)
        except SettingsError as error:
            # A renewal may have written only one of the two files so far.
            log.warning("smtpd_certificate_not_renewed", error=str(error))
        return SmtpSession(self._queueing, self._sessions, self._tls, self._requires_tls)

    async def _finish(self) -> None:
        self._server.close()
        give_up_at = time.monotonic() + _FINISH_SECONDS
        while self._sessions and time.monotonic() < give_up_at:
            for session in [*self._sessions]:
                session.stop_after_this_mail()
            await asyncio.sleep(0.02)


class _Busy(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if isinstance(transport, asyncio.WriteTransport):
            transport.write(b"421 4.3.2 All %d connections are in use.\r\n" % MOST_CONNECTIONS)
        transport.close()


def _is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def _tls_context(settings: Settings, is_required: bool) -> ssl.SSLContext | None:
    if settings.smtpd_tls_cert is None and settings.smtpd_tls_key is None and not is_required:
        return None
    if settings.smtpd_tls_cert is None or settings.smtpd_tls_key is None:
        raise SettingsError(
            "SMTPD_TLS_CERT and SMTPD_TLS_KEY must be set together. Off loopback they are "
            "required, unless SMTPD_ALLOW_PLAINTEXT is true."
        )
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        # With no password, OpenSSL would prompt for that of an encrypted key.
        context.load_cert_chain(settings.smtpd_tls_cert, settings.smtpd_tls_key, password="")
    except OSError as error:
        cause = f"must be a certificate and its key, as PEM files: {error.strerror}"
        raise SettingsError(f"SMTPD_TLS_CERT and SMTPD_TLS_KEY {cause}") from None
    return context
