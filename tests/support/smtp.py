"""A real SMTP server on loopback that misbehaves where a test tells it to.

smtp.on("rcpt", "550 5.1.1 No such user", to="gone@example.com")
smtp.on("dot", ACCEPT_THEN_DROP, times=1)
"""

import socket
import socketserver
import ssl
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path

import trustme

from tests.support.ports import free_port
from tests.support.smtp_line import Line
from tests.support.smtp_mail import Received
from tests.support.smtp_script import (
    ACCEPT_THEN_DROP,
    DROP,
    REPLY_THEN_DROP,
    SILENT,
    Delay,
    Gate,
    Script,
)
from tests.support.smtp_session import Session
from tests.support.waiting import TIMEOUT, wait_for

__all__ = [
    "ACCEPT_THEN_DROP",
    "DROP",
    "REPLY_THEN_DROP",
    "SILENT",
    "Delay",
    "Gate",
    "Received",
    "ScriptedSmtp",
]


class ScriptedSmtp:
    """Call `start()` or use it in a `with`. Port, mail and rules outlive `stop()`."""

    host = "127.0.0.1"

    def __init__(self, pipelining=True, tls=None, wrong_host=False, login=None):
        if tls not in (None, "starttls", "implicit"):
            raise ValueError(f"tls is 'starttls' or 'implicit', not {tls!r}")
        self.pipelining = pipelining
        self.tls = tls
        self.login = login
        self.port = free_port()
        self.script = Script()
        self.received = []
        self.connections = 0  # All that were ever accepted.
        self.ca_file = None
        self._lines = set()
        self._lock = threading.Lock()
        self._listener = None
        if tls:
            self._issue_certificate(["wrong.invalid"] if wrong_host else ["localhost", self.host])

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()

    def start(self):
        if not self._listener:
            self._listener = _Listener(self)
            threading.Thread(target=self._listener.serve_forever, args=[0.01], daemon=True).start()
        return self

    def stop(self):
        if self._listener:
            self._listener.shutdown()
            self._listener.server_close()
            self._listener = None
            self.drop_connections()

    def drop_connections(self, with_421=False):
        """Close every open line, as a server does with idle ones."""
        with self._lock:
            lines, self._lines = self._lines, set()
        for line in lines:
            line.drop("421 4.4.2 localhost Error: timeout exceeded" if with_421 else None)

    @property
    def open_connections(self):
        return len(self._lines)

    def on(self, step, action, times=None, to=None):
        """Script a step; the first rule that applies wins. Returns `action`, handy for a Gate.

        An action is a reply, a fault, a Delay, a Gate, or a callable that takes the session and
        returns one of these or None. A 421 also closes the line. A reply scripted for "body" is
        given after the dot.
        """
        self.script.add(step, action, times, to)
        return action

    def clear(self):
        self.script.clear()

    def wait_for_mail(self, count=1, to=None, timeout=TIMEOUT):
        """Return the list of all mail (for `to`), once it holds at least `count`."""
        __tracebackhide__ = True

        def enough():
            mails = [
                mail
                for mail in list(self.received)
                if to is None or to.lower() in map(str.lower, mail.recipients)
            ]
            return mails if len(mails) >= count else None

        return wait_for(enough, timeout, f"{count} mail(s) to {to or 'anyone'}")

    def keep(self, mail):
        self.received.append(mail)

    def take_back(self, mail):
        with suppress(ValueError):
            self.received.remove(mail)

    def _issue_certificate(self, names):
        authority = trustme.CA()
        self.tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert(*names).configure_cert(self.tls_context)
        self._folder = tempfile.TemporaryDirectory(prefix="acuse-smtp-")
        self.ca_file = str(Path(self._folder.name) / "ca.pem")
        authority.cert_pem.write_to_path(self.ca_file)

    def accept(self, connection):
        # Noted before its thread starts, so that stop() misses no line.
        line = Line(connection)
        with self._lock:
            self.connections += 1
            self._lines.add(line)
        threading.Thread(target=self._converse, args=[connection, line], daemon=True).start()

    def _converse(self, connection, line):
        with connection, closing(line), suppress(OSError):
            Session(self, line).run()
        with self._lock:
            self._lines.discard(line)


class _Listener(socketserver.TCPServer):
    allow_reuse_address = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, smtp):
        self._smtp = smtp
        super().__init__((smtp.host, smtp.port), None)

    def process_request(self, request, client_address):
        self._smtp.accept(request)
