"""One kept connection to one HTTP server. It never retries and follows no redirect.

Connecting is a step of its own, so a caller knows whether its request can have left.
"""

import contextlib
import io
import socket
import ssl
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any, cast
from urllib.parse import urlsplit

LONGEST_REPLY = 1024 * 1024
# A router may forget an idle connection and tell neither end.
_LONGEST_IDLE = 20
# The timeout holds for each write, so a large body may take longer than it.
_WRITE_BYTES = 256 * 1024
_FAILURES = (OSError, UnicodeError, HTTPException)
_GLOBAL_IPV6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some versions of Python call these global. The last is Azure's host agent.
_ALSO_PRIVATE = [*map(ip_network, ("192.0.0.0/24", "2002::/16", "168.63.129.16/32"))]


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
        # Known when only the reply's body failed.
        self.status = status


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    # At most the client's `longest_reply` bytes of it.
    body: bytes


def is_public(text: str) -> bool:
    """Whether an IP address is on the internet, and not on this machine or its network."""
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            address = IPv4Address(address.packed[-4:])
        elif address not in _GLOBAL_IPV6:
            return False
    is_listed = any(address in network for network in _ALSO_PRIVATE)
    return address.is_global and not (address.is_multicast or is_listed)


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
        host = place.hostname or ""
        self._connection = (
            HTTPSConnection(host, place.port or 443, context=_verifying())
            if place.scheme == "https"
            else HTTPConnection(host, place.port or 80)
        )
        self._connection.response_class = _TimedResponse
        # Only `_open` connects.
        self._connection.auto_open = 0
        self._timeout = timeout
        self._only_public = only_public
        self._longest_reply = longest_reply
        self._last_used = 0.0

    def connect(self) -> None:
        """Does nothing while the kept connection is sound."""
        try:
            if not self._is_sound():
                self.close()
                self._connection.sock = self._open()
        except _FAILURES as error:
            self.close()
            raise NotConnected(_describe(error)) from None
        self._last_used = time.monotonic()

    def _open(self) -> socket.socket:
        """The address that was checked is the one connected to, whatever the name says next."""
        host, port = self._connection.host, self._connection.port
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        failure: Exception = NotPublic("The host has no public address.")
        for address in (str(place[0]) for *_, place in found):
            if self._only_public and not is_public(address):
                continue
            try:
                sock = socket.create_connection((address, port), self._timeout)
            except OSError as error:
                failure = error
                continue
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if isinstance(self._connection, HTTPSConnection):
                return _verifying().wrap_socket(sock, server_hostname=host.rstrip("."))
            return sock
        raise failure

    def _is_sound(self) -> bool:
        """By reading, because TLS 1.3's session tickets make a sound connection readable too."""
        sock = self._connection.sock
        if sock is None or time.monotonic() - self._last_used > _LONGEST_IDLE:
            return False
        timeout = sock.gettimeout()
        sock.setblocking(False)
        try:
            sock.recv(1)
        except OSError as error:
            sock.settimeout(timeout)
            return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
        return False

    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        """`url` is on this client's server."""
        self.connect()
        place = urlsplit(url)
        length = {"Content-Length": str(len(body))} if body else {}
        writes = (body[at : at + _WRITE_BYTES] for at in range(0, len(body), _WRITE_BYTES))
        try:
            self._connection.request(
                method,
                (place.path or "/") + (f"?{place.query}" if place.query else ""),
                writes if body else None,
                {"User-Agent": "acuse", **length, **headers},
            )
        except _FAILURES as error:
            # A server may refuse a request, such as one too large, without reading it all.
            with contextlib.closing(self), contextlib.suppress(NoReply):
                if isinstance(error, ConnectionError | ssl.SSLEOFError):
                    return self._read()
            raise NotWritten(_describe(error)) from None
        return self._read()

    def _read(self) -> Response:
        response = None
        try:
            response = self._connection.getresponse()
            body = response.read(self._longest_reply)
            if response.length and len(body) < self._longest_reply:
                raise IncompleteRead(body, response.length)
            if not response.isclosed():
                response.close()
                self.close()
        except _FAILURES as error:
            self.close()
            raise NoReply(_describe(error), response.status if response else None) from None
        self._last_used = time.monotonic()
        return Response(response.status, cast(Mapping[str, str], response.headers), body)

    def close(self) -> None:
        self._connection.close()

    def abort(self) -> None:
        """Make a blocked read or write fail now."""
        if sock := self._connection.sock:
            with contextlib.suppress(OSError):
                # Not SSLSocket's own, which would drop the TLS layer under the other thread.
                socket.socket.shutdown(sock, socket.SHUT_RDWR)


class _TimedResponse(HTTPResponse):
    """The timeout covers the whole reply: a trickle cannot stretch it."""

    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = io.BufferedReader(_Until(self.fp, time.monotonic() + (sock.gettimeout() or 0)))


class _Until(io.RawIOBase):
    def __init__(self, stream: io.BufferedReader, give_up_at: float) -> None:
        self._stream = stream
        self._give_up_at = give_up_at

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if time.monotonic() > self._give_up_at:
            raise TimeoutError("timed out")
        return self._stream.readinto1(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


@cache
def _verifying() -> ssl.SSLContext:
    return ssl.create_default_context()


def _describe(error: BaseException) -> str:
    return str(error) or type(error).__name__
