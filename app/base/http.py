"""Requests to other servers, over urllib3: bounded in size and time, never repeated or redirected.

Connecting is a step of its own, so that a caller knows whether its request can have left.
"""

import base64
import json
import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from http.client import HTTPException
from io import BytesIO
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError
from urllib3.util import Url, parse_url

LONGEST_REPLY = 1024 * 1024
# A router may forget an idle connection and tell neither end.
_LONGEST_IDLE = 20
_FAILURES = (OSError, ValueError, HTTPException, HTTPError)
_GLOBAL_IPV6 = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Some versions of Python call these global. The last is Azure's host agent.
_ALSO_PRIVATE = [*map(ip_network, ("192.0.0.0/24", "2002::/16", "168.63.129.16/32"))]


class NotConnected(OSError):
    """No byte of the request has left."""


class NotPublic(NotConnected):
    """The server has no public address, so no connection was tried."""


class NotWritten(OSError):
    """The line broke before the request's last byte."""


class NoReply(OSError):
    """The whole request has left, so the server may have acted on it."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        # Known when the reply failed after its headers.
        self.status = status


@dataclass(frozen=True)
class Response:
    status: int
    # By name, in any case.
    headers: Mapping[str, str]
    # The start of the body, up to the client's `longest_reply` bytes.
    text: str

    @property
    def json(self) -> Any:
        """None unless the body is JSON."""
        with suppress(ValueError, RecursionError):
            return json.loads(self.text)


class HttpClient:
    """One thread's kept connection to one server. Only `abort` may be called from another."""

    def __init__(
        self,
        url: str,
        timeout: float,
        *,
        only_public: bool = False,
        longest_reply: int = LONGEST_REPLY,
    ) -> None:
        self._url, self._timeout = url, timeout
        self._only_public, self._longest_reply = only_public, longest_reply
        self._connection: HTTPConnection | None = None
        # Kept apart: the connection lets go of it while the last reply is still being read.
        self._socket: socket.socket | None = None
        self._proxy: Url | None = None
        self._last_used = 0.0

    def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes = b""
    ) -> Response:
        self.connect()
        return self.send(method, url, headers, body)

    def connect(self) -> None:
        """Does nothing while the kept connection is sound."""
        is_recent = time.monotonic() - self._last_used < _LONGEST_IDLE
        if self._connection and is_recent and self._connection.is_connected:
            return None
        failure = NotConnected()
        try:
            server = parse_url(self._url)
            # A proxy would choose the address itself, which must be the one that was checked.
            self._proxy = None if self._only_public else _proxy_for(server)
            addresses = _public_addresses(server) if self._only_public else [_host(server)]
        except _FAILURES as error:
            raise NotConnected(describe(error)) from None
        if not addresses:
            raise NotPublic("The host has no public address.")
        for address in addresses:
            try:
                return self._open(server, address)
            except _FAILURES as error:
                self.close()
                failure = NotConnected(describe(error))
        raise failure

    def _open(self, server: Url, address: str) -> None:
        self.close()
        has_tls, proxy = server.scheme == "https", self._proxy
        port = server.port or (443 if has_tls else 80)
        place = (_host(proxy), proxy.port or 80) if proxy else (address, port)
        self._connection = connection = (
            HTTPSConnection(*place, ssl_context=verifying_context(), server_hostname=_host(server))
            if has_tls
            else HTTPConnection(*place)
        )
        connection.timeout = self._timeout
        if proxy and has_tls:
            connection.set_tunnel(address, port, _login_at(proxy))
        with self._in_time():
            connection.connect()
        self._socket, self._last_used = connection.sock, time.monotonic()

    def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        """Straight after `connect`. `url` is on this client's server."""
        assert self._connection
        try:
            place = parse_url(url)
            is_usual_port = (place.scheme, place.port) in (("http", 80), ("https", 443))
            host = place.host if is_usual_port else place.netloc
            target, own = place.request_uri, {"Host": host or "", "User-Agent": "acuse"}
            if self._proxy and place.scheme == "http":
                target, own = f"http://{host}{target}", own | _login_at(self._proxy)
            if body:
                own["Content-Length"] = str(len(body))
            # As a file it leaves in pieces, each with a timeout of its own: it may be large.
            pieces = BytesIO(body) if body else None
            self._connection.request(
                method, target, pieces, {**own, **headers}, preload_content=False
            )
        except _FAILURES as error:
            # A server may refuse a request, such as one too large, without reading it all.
            with closing(self), suppress(NoReply):
                if isinstance(error, ConnectionError | ssl.SSLEOFError):
                    return self._read(self._connection)
            # The text of a ValueError quotes the header, which may be a secret.
            is_ours = isinstance(error, ValueError)
            cause = "It holds a character that HTTP forbids." if is_ours else describe(error)
            raise NotWritten(cause) from None
        return self._read(self._connection)

    def _read(self, connection: HTTPConnection) -> Response:
        status = None
        try:
            with self._in_time(), connection.getresponse() as reply:
                if reply.status < 200:
                    raise HTTPException(f"HTTP {reply.status} is no final reply")
                status = reply.status
                body = reply.read(self._longest_reply)
                if len(body) < self._longest_reply:
                    # Only a further read tells a body that broke off from a whole one.
                    reply.read(1)
                else:
                    self.close()
        except _FAILURES as error:
            self.close()
            raise NoReply(describe(error), status) from None
        self._last_used = time.monotonic()
        return Response(reply.status, reply.headers, body.decode(errors="replace"))

    @contextmanager
    def _in_time(self) -> Iterator[None]:
        """urllib3's timeout holds for each read, so a trickle could stretch it for ever."""
        _start_watch(os.getpid())
        _deadlines[self] = time.monotonic() + self._timeout
        try:
            yield
        finally:
            if _deadlines.pop(self) < time.monotonic():
                raise TimeoutError("timed out")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._socket = None

    def abort(self) -> None:
        """Make a blocked read or write fail now."""
        connection = self._connection
        break_off(self._socket or (connection.sock if connection else None))


_deadlines: dict[HttpClient, float] = {}


@cache
def _start_watch(process_id: int) -> None:
    """One thread in each process breaks off the replies that are overdue."""

    def watch() -> None:
        while True:
            time.sleep(0.25)
            for client, deadline in _deadlines.copy().items():
                if deadline < time.monotonic():
                    client.abort()

    threading.Thread(target=watch, name="http-deadlines", daemon=True).start()


def break_off(sock: socket.socket | None) -> None:
    if sock:
        with suppress(OSError):
            # Not SSLSocket's own, which would drop the TLS layer under the thread that uses it.
            socket.socket.shutdown(sock, socket.SHUT_RDWR)


def fetch(
    url: str, timeout: float, headers: Mapping[str, str] | None = None, body: bytes = b""
) -> Response:
    """One GET, or with a body one POST, on a connection of its own. Raises OSError."""
    with closing(HttpClient(url, timeout)) as client:
        return client.request("POST" if body else "GET", url, headers or {}, body)


def basic_login(login: str) -> str:
    """The value of an Authorization header, for `user:password`."""
    return "Basic " + base64.b64encode(login.encode(errors="surrogateescape")).decode()


@cache
def verifying_context() -> ssl.SSLContext:
    return ssl.create_default_context()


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


def _public_addresses(server: Url) -> list[str]:
    found = socket.getaddrinfo(_host(server), None, type=socket.SOCK_STREAM)
    return [address for *_, place in found if is_public(address := str(place[0]))]


def _proxy_for(server: Url) -> Url | None:
    """By HTTPS_PROXY or HTTP_PROXY, and NO_PROXY."""
    named = getproxies().get(server.scheme or "")
    if not named or proxy_bypass(server.netloc or ""):
        return None
    with suppress(ValueError):
        proxy = parse_url(named if "://" in named else f"http://{named}")
        if proxy.scheme == "http" and proxy.host:
            return proxy
    raise ValueError(f"{server.scheme}_proxy".upper() + " must be a URL that starts with http://")


def _login_at(proxy: Url) -> dict[str, str]:
    return {"Proxy-Authorization": basic_login(unquote(proxy.auth))} if proxy.auth else {}


def _host(url: Url) -> str:
    return (url.host or "").strip("[]")


def describe(error: BaseException) -> str:
    """A library may wrap the system's error, which is the one that a person can read."""
    cause = error.__cause__ or error
    return str(cause) or type(cause).__name__
