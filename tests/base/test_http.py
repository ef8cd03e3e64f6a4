import contextlib
import socket
import ssl
import threading
import time

import pytest
import trustme

from app.base import http, public_hosts
from app.base.http import LONGEST_REPLY, HttpClient, NoReply, NotConnected, NotWritten
from app.base.public_hosts import NotPublic, is_public
from tests.support.http_api import Answer, ApiServer, Proxy


@contextlib.contextmanager
def server(behave, client=None):
    """One connection, which `behave` gets once the request has begun. Yields a way to post."""

    def serve():
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            connection.recv(1000)
            behave(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=serve, daemon=True).start()
        with contextlib.closing(client or HttpClient(30)) as client:
            yield lambda body=b"": client.request(url, {}, body)


@pytest.mark.parametrize("start", [b"X-Slow: ", b"Content-Length: 9999\r\n\r\n"])
def test_a_trickle_cannot_stretch_the_timeout(start):
    def trickle(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\n" + start)
        for _ in range(9999):
            connection.sendall(b"x")
            time.sleep(0.01)

    with server(trickle, HttpClient(0.1)) as post, pytest.raises(NoReply, match="timed out"):
        post()


def test_an_endless_reply_is_cut():
    def flood(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            connection.sendall(bytes(65536))

    with server(flood) as post:
        assert len(post().text) == LONGEST_REPLY


OK = b"HTTP/1.1 200 OK\r\n"
WHOLE = OK + b"Retry-After: 7\r\nContent-Length: 2\r\n\r\n{}"
CHUNKED = OK + b"retry-after: 7\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n1\r\n}\r\n"


@pytest.mark.parametrize(
    "sent",
    [
        WHOLE,
        WHOLE.replace(b"\r", b""),
        WHOLE.replace(b" OK", b""),
        WHOLE.replace(b"Retry", b"X-Name: Jos\xe9\r\nX-Folded: a\r\n b\r\nRetry"),
        WHOLE + b"\r\nand more",
        WHOLE + b"HTTP/1.1 500 Error\r\nContent-Length: 1\r\n\r\nx",
        b"HTTP/1.1 100 Continue\r\nRetry-After: 1\r\n\r\n" + WHOLE,
        b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Hints\r\nRetry-After: 1\r\n\r\n" + WHOLE,
        CHUNKED + b"0\r\n\r\n",
        CHUNKED + b"0 \r\n\r\n",
        b"HTTP/1.0 200 OK\r\nRetry-After: 7\r\n\r\n{}",
    ],
)
def test_each_way_to_write_a_reply_reads_the_same(sent):
    with server(lambda connection: connection.sendall(sent)) as post:
        response = post()

    assert (response.status, response.headers["retry-after"], response.text) == (200, "7", "{}")


@pytest.mark.parametrize("rest", [b"", b"No colon\r\n\r\n", b"Content-Length: 0\r\n" * 2 + b"\r\n"])
def test_the_status_of_a_careless_reply_is_kept(rest):
    with server(lambda line: line.sendall(OK + rest)) as post:
        assert post().status == 200


def test_the_status_of_a_reply_that_broke_off_is_kept():
    client = HttpClient(30)
    with server(lambda line: line.sendall(CHUNKED), client) as post, pytest.raises(NoReply):
        post()

    assert client.status == 200


def test_endless_headers_are_no_reply():
    def flood(connection):
        connection.sendall(OK)
        while True:
            connection.sendall(b"X-More: %s\r\n" % (b"x" * 1000))

    with server(flood) as post, pytest.raises(NoReply, match="more than 100 headers"):
        post()


def test_nothing_breaks_out_of_a_path_or_a_header():
    with ApiServer() as api:
        api.answer = lambda call: Answer(200)
        http.fetch(api.url + "/a b/é\r\nX: y", 30, {})
        with pytest.raises(NotWritten, match="HTTP forbids"):
            http.fetch(api.url, 30, {"X-Mine": "x\r\nX-Other: y"})

    assert [call.target for call in api.calls] == ["/a%20b/%C3%A9%0D%0AX:%20y"]


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("http://api.invalid:80", "api.invalid"),
        ("http://bücher.invalid:443", "xn--bcher-kva.invalid:443"),
        ("http://[::1]:8025", "[::1]:8025"),
    ],
)
def test_the_host_is_named_as_a_signature_and_a_proxy_expect(url, host, monkeypatch):
    with ApiServer() as proxy:
        proxy.answer = lambda call: Answer(200)
        monkeypatch.setenv("http_proxy", proxy.url)
        http.fetch(f"{url}/path", 30, {})

    assert [(c.target, c.headers["Host"]) for c in proxy.calls] == [(f"http://{host}/path", host)]


@pytest.mark.parametrize(
    "sent", [WHOLE[:-1], CHUNKED, b"HTTP/1.1 103 Hints\r\n\r\n", b"220 smtp\r\n", b""]
)
def test_half_a_reply_is_none(sent):
    with server(lambda connection: connection.sendall(sent)) as post, pytest.raises(NoReply):
        post()


def test_a_request_that_was_cut_short_is_told_from_one_with_no_reply():
    with server(lambda connection: None) as post, pytest.raises(NotWritten):
        post(bytes(30_000_000))


def test_a_refusal_is_read_even_if_it_came_before_the_requests_end():
    refusal = b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n"
    with server(lambda connection: connection.sendall(refusal)) as post:
        assert post(bytes(30_000_000)).status == 413


def test_a_certificate_must_be_trusted_and_the_connection_is_kept(monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    trusting = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    with ApiServer(context) as api:
        api.answer = lambda call: Answer(200, call.body.decode())
        with pytest.raises(NotConnected, match="CERTIFICATE_VERIFY_FAILED"):
            http.fetch(api.url, 30, {})

        monkeypatch.setattr(http, "verifying_context", lambda: trusting)
        with contextlib.closing(HttpClient(30)) as client:
            replies = [client.request(api.url, {}, body).text for body in (b"a", b"b")]

    assert (replies, len(api.connections)) == (["a", "b"], 1)


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1"),
        *("169.254.169.254", "168.63.129.16", "192.0.0.192", "224.0.0.1", "255.255.255.255"),
        *("::", "::1", "fe80::1%eth0", "fd00:ec2::254", "fec0::1", "ff0e::1"),
        *("::ffff:127.0.0.1", "::127.0.0.1", "64:ff9b::10.0.0.1", "2002:7f00:1::", "2001::1"),
    ],
)
def test_an_address_inside_is_not_public_however_it_is_written(address):
    assert not is_public(address)


@pytest.mark.parametrize(
    "address", ["8.8.8.8", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"]
)
def test_an_address_on_the_internet_is_public(address):
    assert is_public(address)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
def test_a_client_for_public_servers_never_connects_to_loopback(host):
    with ApiServer() as server:
        with pytest.raises(NotPublic):
            HttpClient(5, only_public=True).request(f"http://{host}:{server.port}", {})

        assert server.connections == []


@pytest.fixture
def tls_api(monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost").configure_cert(context)
    authority.configure_trust(trusting := ssl.create_default_context())
    monkeypatch.setattr(http, "verifying_context", lambda: trusting)
    with ApiServer(context) as api:
        api.answer, api.url = lambda call: Answer(200), f"https://localhost:{api.port}"
        yield api


@pytest.mark.parametrize(("no_proxy", "tunnels"), [("", 1), ("example.com, localhost", 0)])
def test_https_goes_through_the_proxy_unless_no_proxy_names_the_host(
    tls_api, monkeypatch, no_proxy, tunnels
):
    with Proxy() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://ana:p%40ss@127.0.0.1:{proxy.port}")
        monkeypatch.setenv("NO_PROXY", no_proxy)
        assert http.fetch(tls_api.url, 30, {}, b"{}").status == 200

    assert proxy.tunnels == [(f"localhost:{tls_api.port}", "Basic YW5hOnBAc3M=")] * tunnels
    assert "Proxy-Authorization" not in tls_api.calls[0].headers


@pytest.mark.parametrize(("scheme", "cause"), [("http", "501"), ("socks5", "HTTPS_PROXY must")])
def test_a_proxy_that_opens_no_tunnel_is_a_failure_to_connect(tls_api, monkeypatch, scheme, cause):
    with ApiServer() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://127.0.0.1:{proxy.port}")
        with pytest.raises(NotConnected, match=cause):
            http.fetch(tls_api.url, 30, {})


def test_a_checked_address_is_reached_directly_and_its_certificate_by_name(tls_api, monkeypatch):
    monkeypatch.setattr(public_hosts, "is_public", lambda address: address == "127.0.0.1")
    with Proxy() as proxy, contextlib.closing(HttpClient(30, only_public=True)) as own:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{proxy.port}")
        own.request(tls_api.url, {})

    assert (proxy.tunnels, tls_api.calls[0].headers["Host"]) == ([], f"localhost:{tls_api.port}")


def test_the_next_public_address_is_tried_when_one_refuses(tls_api, monkeypatch):
    monkeypatch.setattr(http, "public_addresses", lambda host: ["127.0.0.2", "127.0.0.1"])
    with contextlib.closing(HttpClient(30, only_public=True)) as client:
        assert client.request(tls_api.url, {}).status == 200


def test_endless_hints_cannot_stretch_the_timeout():
    def hint(connection):
        while True:
            connection.sendall(b"HTTP/1.1 103 Hints\r\n\r\n")

    with server(hint, HttpClient(0.1)) as post, pytest.raises(NoReply, match="timed out"):
        post()


def test_a_careless_reply_puts_no_url_in_the_log(caplog):
    with server(lambda line: line.sendall(OK + b"No colon\r\n\r\n")) as post:
        post()

    assert caplog.text == ""
