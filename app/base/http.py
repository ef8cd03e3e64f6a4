"""Requests to other servers, by urllib3: bounded in size and time, never repeated or redirected.

A failure says how far its request got, so that a caller knows whether the server can have acted.
"""

import base64
import logging
import socket
import ssl
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from http.client import HTTPResponse
from io import BufferedReader, BytesIO, RawIOBase
from typing import Any, NamedTuple
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

from urllib3 import PoolManager, ProxyManager
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import HTTPError
from urllib3.util import Url, parse_url

from app.base.payloads import Payload
from app.base.public_hosts import public_addresses

LONGEST_REPLY = 1024 * 1024
# A router may forget an idle connection and tell neither end.
_LONGEST_IDLE = 20
# Its warnings quote the URL, which may be a secret.
logging.getLogger("urllib3").setLevel(logging.ERROR)


class NotConnected(OSError):
    """No byte of the request has left."""


class NotWritten(OSError):
    """The line broke before the request's last byte."""


class NoReply(OSError):
    """The whole request has left, so the server may have acted on it."""


class Response(NamedTuple):
    status: int
    # By name, in any case.
    headers: Mapping[str, str]
    # The start of the body, up to the client's `longest_reply` bytes.
    text: str
    # Empty unless the body is JSON.
    json: Payload


@dataclass
class HttpClient:
    """One thread's kept connection to one server. Only `abort` may be called from another."""

    timeout: float
    only_public: bool = False
    longest_reply: int = LONGEST_REPLY
    # Of the latest request: its socket, what a failure would now mean, and its reply's status.
    sock: socket.socket | None = None
    failure: type[OSError] = NotConnected
    status: int | None = None
    _pools: PoolManager | None = None
    _last_used: float = 0

    def request(
        self,
        url: str,
        headers: Mapping[str, str],
        body: bytes = b"",
        before_first_byte: Callable[[], None] = lambda: None,
    ) -> Response:
        """A GET, or with a body a POST. Once connected, `before_first_byte` may raise to stop."""
        if time.monotonic() - self._last_used > _LONGEST_IDLE:
            self.close()
        self.failure, self.status, self.before_first_byte = NotConnected, None, before_first_byte
        try:
            with self._open(parse_url(url), headers, body) as reply:
                self.status = reply.status
                content = reply.read(self.longest_reply)
                # Only a further read tells a body that broke off from a whole one.
                reply.read(1)
        except (OSError, ValueError, HTTPError) as error:
            raise self.failure(_cause_of(error)) from None
        self._last_used, text = time.monotonic(), content.decode(errors="replace")
        return Response(reply.status, reply.headers, text, Payload.of(text))

    def _open(self, url: Url, headers: Mapping[str, str], body: bytes) -> Any:
        if self._pools is None:
            # A proxy would choose the address itself, which must be the one that was checked.
            self._pools = PoolManager() if self.only_public else _through_any_proxy(url)
        # A signature covers the host as it is usually written.
        is_usual_port = (url.scheme, url.port) in (("http", 80), ("https", 443))
        target = url._replace(auth=None, port=None if is_usual_port else url.port).url
        pool = self._pools.connection_from_url(target)
        pool.ConnectionCls, pool.conn_kw["client"] = _Connection, self
        if url.scheme == "https":
            pool.ConnectionCls, pool.conn_kw["ssl_context"] = _TlsConnection, verifying_context()
        length = {"Content-Length": str(len(body))} if body else {}
        return self._pools.urlopen(
            "POST" if body else "GET",
            target,
            # As a file it leaves in pieces, each with a timeout of its own: it may be large.
            body=BytesIO(body) if body else None,
            headers={"User-Agent": "acuse", **length, **headers},
            timeout=self.timeout,
            retries=False,
            redirect=False,
            preload_content=False,
            decode_content=False,
        )

    def close(self) -> None:
        if self.sock:
            self.sock.close()
        self._pools = self.sock = None

    def abort(self) -> None:
        break_off(self.sock)


class _InTime(RawIOBase):
    """A socket's timeout holds for each read, so a trickle could stretch it for ever."""

    def __init__(self, stream: Any, sock: socket.socket) -> None:
        self._stream, self._socket = stream, sock
        self._deadline = time.monotonic() + (sock.gettimeout() or 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> Any:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(left)
        return self._stream.readinto(buffer)


class _Reply(HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp = BufferedReader(_InTime(self.fp.detach(), sock))

    def begin(self) -> None:
        super().begin()
        # Of the replies that come ahead of the final one, Python skips only the 100.
        while self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


class _Connection(HTTPConnection):
    """Tells its client how far a request has got, which urllib3's errors do not."""

    response_class = _Reply
    server_hostname: str | None

    def __init__(self, *args: Any, client: HttpClient, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._client = client

    def connect(self) -> None:
        if not self._client.only_public:
            return super().connect()
        # To the very addresses that were checked. The certificate and Host keep the name.
        name = self.server_hostname = self.host
        for self.host in public_addresses(name):
            try:
                return super().connect()
            except HTTPError as error:
                failure = error
            finally:
                self.host = name
        raise failure

    def request(self, *args: Any, **kwargs: Any) -> None:
        if self.is_closed:
            self.connect()
        self._client.sock = self.sock
        self._client.before_first_byte()
        self._client.failure = NotWritten
        # A server may refuse a request, such as one too large, without reading it all.
        with suppress(ConnectionError, ssl.SSLEOFError):
            try:
                super().request(*args, **kwargs)
            except ValueError:
                # Its own text quotes the header, which may be a secret.
                raise ValueError("It holds a character that HTTP forbids.") from None
            self._client.failure = NoReply


class _TlsConnection(_Connection, HTTPSConnection):
    pass


def fetch(url: str, timeout: float, headers: Mapping[str, str], body: bytes = b"") -> Response:
    """One request, on a connection of its own. Raises OSError."""
    with closing(HttpClient(timeout)) as client:
        return client.request(url, headers, body)


def basic_login(login: str) -> str:
    """The value of an Authorization header, for `user:password`."""
    return "Basic " + base64.b64encode(login.encode(errors="surrogateescape")).decode()


@cache
def verifying_context() -> ssl.SSLContext:
    return ssl.create_default_context()


def break_off(sock: socket.socket | None) -> None:
    """From another thread: make a blocked read or write fail now."""
    if sock:
        with suppress(OSError):
            # Not SSLSocket's own, which would drop the TLS layer under the thread that uses it.
            socket.socket.shutdown(sock, socket.SHUT_RDWR)


def _through_any_proxy(server: Url) -> PoolManager:
    """By HTTPS_PROXY or HTTP_PROXY, and NO_PROXY."""
    named = getproxies().get(server.scheme or "")
    if not named or proxy_bypass(server.netloc or ""):
        return PoolManager()
    with suppress(ValueError):
        proxy = parse_url(named if "://" in named else f"http://{named}")
        if proxy.scheme == "http" and proxy.host:
            login = {"Proxy-Authorization": basic_login(unquote(proxy.auth))} if proxy.auth else {}
            return ProxyManager(f"http://{proxy.netloc}", proxy_headers=login)
    raise ValueError(f"{server.scheme}_proxy".upper() + " must be a URL that starts with http://")


def _cause_of(error: BaseException) -> str:
    """urllib3 wraps the system's error, which is the one that a person can read."""
    while isinstance(error, HTTPError) and error.__context__:
        error = error.__context__
    return str(error) or type(error).__name__
