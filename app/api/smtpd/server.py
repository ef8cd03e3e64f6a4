"""Listens for SMTP clients from a thread of its own, and lets open mails finish at a stop."""

import asyncio
import logging
import socket
import threading
import time
from ipaddress import ip_address

from flask import Flask

from app.api.smtpd.certificate import Certificate
from app.api.smtpd.queueing import Queueing
from app.api.smtpd.session import STOPPING, Shared, SmtpSession
from app.base.settings import Settings, SettingsError
from app.runtime.installation import runtime

PORT = 2587
MOST_CONNECTIONS = 100
# SIGKILL commonly follows SIGTERM after 30.
_FINISH_SECONDS = 25


class Smtpd:
    def __init__(self, app: Flask, listener: socket.socket) -> None:
        settings = runtime(app).settings
        # Each line of a reply is a small write, which Nagle's algorithm would hold for 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        allows_plaintext = _is_loopback(listener) or settings.smtpd_allow_plaintext
        certificate = _certificate(settings, allows_plaintext)
        self._shared = Shared(app, Queueing(app), certificate, allows_plaintext)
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
        return (
            SmtpSession(self._shared) if len(self._shared.sessions) < MOST_CONNECTIONS else _Busy()
        )

    async def _finish(self) -> None:
        self._server.close()
        self._shared.is_stopping = True
        give_up_at = time.monotonic() + _FINISH_SECONDS
        while self._shared.sessions and time.monotonic() < give_up_at:
            for session in [*self._shared.sessions]:
                if session.session and not (session.envelope and session.envelope.mail_from):
                    session.hang_up(STOPPING)
            await asyncio.sleep(0.02)


class _Busy(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        if isinstance(transport, asyncio.WriteTransport):
            transport.write(b"421 4.3.2 All %d connections are in use.\r\n" % MOST_CONNECTIONS)
        transport.close()


def _is_loopback(listener: socket.socket) -> bool:
    return ip_address(listener.getsockname()[0]).is_loopback


def _certificate(settings: Settings, allows_plaintext: bool) -> Certificate | None:
    if settings.smtpd_tls_cert is None and settings.smtpd_tls_key is None and allows_plaintext:
        return None
    if settings.smtpd_tls_cert is None or settings.smtpd_tls_key is None:
        raise SettingsError(
            "SMTPD_TLS_CERT and SMTPD_TLS_KEY must be set together. Off loopback they are "
            "required, unless SMTPD_ALLOW_PLAINTEXT is true."
        )
    return Certificate(settings.smtpd_tls_cert, settings.smtpd_tls_key)
