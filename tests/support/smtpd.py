"""Acuse's SMTP door, and a client for it."""

import smtplib
import socket
from contextlib import contextmanager

from app.api.smtpd.server import Smtpd

SENDER = "bounces@acuse.example.com"


@contextmanager
def serving_smtp(site):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = Smtpd(site.app, listener)
        try:
            yield listener.getsockname()[1]
        finally:
            server.stop()


def logged_in(port, key):
    client = smtplib.SMTP("127.0.0.1", port, "localhost", timeout=60)
    client.login("app", key)
    return client


def letter(number, body=b"Text\r\n"):
    return (
        b"From: Shop <shop@acuse.example.com>\r\nTo: ana@example.com\r\nSubject: Mail %d\r\n"
        b"Date: Tue, 29 Dec 2026 10:00:00 +0000\r\nMessage-ID: <%d@laptop>\r\n\r\n%s"
    ) % (number, number, body)
