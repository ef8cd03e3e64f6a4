"""One kept connection to one HTTP server. It never retries and follows no redirect.

Connecting is a step of its own, so a caller knows whether its request can have left.
"""

import contextlib
import select
import socket
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from urllib.parse import urlsplit

from app.http_client.public import is_public
from app.http_client.reply import Reply

LONGEST_REPLY = 1024 * 1024
# A router may forget an idle connection and tell neither end.
_LONGEST_IDLE = 20
# The timeout holds for each write, so a large body may take longer than it.
_WRITE_BYTES = 256 * 1024
_READ_BYTES = 64 * 1024
_USUAL_PORTS = {"http": 80, "https": 443}
_OWN_HEADERS = {"User-Agent": "acuse", "Accept-Encoding": "identity"}
_FAILURES = (OSError, ValueError)


class NotConnected(Exception):
    """No byte of the request has left."""


class NotPublic(NotConnected):
    """The server has no public address, so no connection was tried."""


class NotWritten(Exception):
    """The line broke before the request's last byte."""


class NoReply(Exception):
    """The whole request has left, so the server may have acted on it."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        # Known when the reply failed after its first line.
        self.status = status


@dataclass(frozen=True)
class Response:
    status: int
    # By name, in lower case.
    headers: Mapping[str, str]
    # At most the client's `longest_reply` bytes of it.
    body: bytes


class Client:
    """For one thread. Only `abort` may be called from another."""

    def __init__(
        self,
        url: str,
        timeout: float,
        *,
        only_public: bool = False,
        longest_reply: int = LONGEST_REPLY,
    ) -> None:
        place = urlsplit(url)
        self._has_tls = place.scheme == "https"
        self._host, self._port = place.hostname or "", place.port or _USUAL_PORTS[place.scheme]
        self._named_port = "" if self._port == _USUAL_PORTS[place.scheme] else f":{self._port}"
        self._sock: socket.socket | None = None
        self._timeout = timeout
        self._only_public = only_public
        self._longest_reply = longest_reply
        self._last_used = 0.0

    def connect(self) -> socket.socket:
        """Does nothing while the kept connection is sound."""
        try:
            if not (self._sock and self._is_sound(self._sock)):
                self.close()
                self._sock = self._open()
        except _FAILURES as error:
            self.close()
            raise NotConnected(_describe(error)) from None
        self._last_used = time.monotonic()
        return self._sock

    def _open(self) -> socket.socket:
        """The address that was checked is the one connected to, whatever the name says next."""
        found = socket.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)
        failure: Exception = NotPublic("The host has no public address.")
        for address in (str(place[0]) for *_, place in found):
            if self._only_public and not is_public(address):
                continue
            try:
                sock = socket.create_connection((address, self._port), self._timeout)
            except OSError as error:
                failure = error
                continue
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._has_tls:
                return _verifying().wrap_socket(sock, server_hostname=self._host.rstrip("."))
            return sock
        raise failure

    def _is_sound(self, sock: socket.socket) -> bool:
        if time.monotonic() - self._last_used > _LONGEST_IDLE:
            return False
        readable = select.poll()
        readable.register(sock, select.POLLIN)
        if not readable.poll(0):
            return True
        # TLS 1.3's session tickets make a sound connection readable too.
        sock.setblocking(False)
        try:
            sock.recv(1)
        except OSError as error:
            sock.settimeout(self._timeout)
            return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
        return False

    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        """`url` is on this client's server."""
        sock = self.connect()
        length = {"Content-Length": str(len(body))} if body else {}
        try:
            sock.sendall(self._head(method, url, {**length, **headers}) + body[:_WRITE_BYTES])
            for start in range(_WRITE_BYTES, len(body), _WRITE_BYTES):
                sock.sendall(body[start : start + _WRITE_BYTES])
        except _FAILURES as error:
            # A server may refuse a request, such as one too large, without reading it all.
            with contextlib.closing(self), contextlib.suppress(NoReply):
                if isinstance(error, ConnectionError | ssl.SSLEOFError):
                    return self._read(sock)
            raise NotWritten(_describe(error)) from None
        return self._read(sock)

    @cached_property
    def _server_name(self) -> str:
        host = f"[{self._host}]" if ":" in self._host else self._host.encode("idna").decode()
        return host + self._named_port

    def _head(self, method: str, url: str, headers: Mapping[str, str]) -> bytes:
        place = urlsplit(url)
        target = (place.path or "/") + (f"?{place.query}" if place.query else "")
        fields = {"Host": self._server_name, **_OWN_HEADERS, **headers}
        lines = [f"{method} {target} HTTP/1.1", *map(": ".join, fields.items())]
        text = "".join(lines)
        if " " in target or not (text.isascii() and text.isprintable()):
            raise ValueError("The request's path or a header holds a character that HTTP forbids.")
        return "\r\n".join([*lines, "\r\n"]).encode()

    def _read(self, sock: socket.socket) -> Response:
        """The timeout covers the whole reply: a trickle cannot stretch it."""
        reply, give_up_at = Reply(self._longest_reply), time.monotonic() + self._timeout
        try:
            while not reply.has_ended:
                if time.monotonic() > give_up_at:
                    raise TimeoutError("timed out")
                reply.feed(sock.recv(_READ_BYTES))
        except _FAILURES as error:
            self.close()
            raise NoReply(_describe(error), reply.status or None) from None
        if not reply.keeps_connection:
            self.close()
        self._last_used = time.monotonic()
        return Response(reply.status, reply.headers, reply.body)

    def close(self) -> None:
        if self._sock:
            self._sock.close()
        self._sock = None

    def abort(self) -> None:
        """Make a blocked read or write fail now."""
        if sock := self._sock:
            with contextlib.suppress(OSError):
                # Not SSLSocket's own, which would drop the TLS layer under the other thread.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)


@cache
def _verifying() -> ssl.SSLContext:
    return ssl.create_default_context()


def _describe(error: BaseException) -> str:
    return str(error) or type(error).__name__
