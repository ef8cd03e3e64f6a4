"""A provider's HTTP API on loopback, which a test can make refuse, hang or drop a reply."""

import contextlib
import json
import select
import socket
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from tests.support.ports import free_port
from tests.support.smtp_script import ACCEPT_THEN_DROP, DROP, Gate


@dataclass(frozen=True)
class Call:
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.target).query))

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Answer(Exception):
    """Raised or returned. A body that is not text goes as JSON."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


class ApiServer:
    """A subclass gives `answer(call)`."""

    def __init__(self, tls_context=None):
        self.port = free_port()
        self.url = f"{'https' if tls_context else 'http'}://127.0.0.1:{self.port}"
        self.calls = []
        self.connections = []
        # For the next POSTs: an Answer, DROP, ACCEPT_THEN_DROP, or a Gate that holds the reply.
        self.script = []
        self._tls_context = tls_context
        self._lock = threading.Lock()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", self.port), self._handler())
        self._server.api = self
        if self._tls_context:
            listener = self._server.socket
            self._server.socket = self._tls_context.wrap_socket(listener, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()
        self.hang_up()

    def _handler(self):
        return _Handler

    def hang_up(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    @property
    def posts(self):
        return [call for call in self.calls if call.method == "POST"]

    def serve(self, call):
        """None drops the line."""
        with self._lock:
            self.calls.append(call)
            action = self.script.pop(0) if self.script and call.method == "POST" else None
            if isinstance(action, Answer):
                return action
            if action is DROP:
                return None
            try:
                answer = self.answer(call)
            except Answer as refusal:
                answer = refusal
        if isinstance(action, Gate):
            action.reached.set()
            action.opened.wait(120)
        return None if action is ACCEPT_THEN_DROP else answer


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.api.connections.append(self.connection)
        with contextlib.suppress(OSError):
            super().handle()

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        call = Call(self.command, self.path, self.headers, self.rfile.read(length))
        answer = self.server.api.serve(call) if len(call.body) == length else None
        if answer is None:
            self.close_connection = True
            return
        is_text = isinstance(answer.body, str)
        body = (answer.body if is_text else json.dumps(answer.body)).encode()
        usual = {"Content-Type": "text/html" if is_text else "application/json"}
        self.send_response(answer.status)
        for name, value in (usual | {"Content-Length": len(body)} | answer.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


class Proxy(ApiServer):
    """Opens tunnels, to loopback only. `tunnels` has the target and the login of each."""

    @property
    def tunnels(self):
        return [(call.target, call.headers["Proxy-Authorization"]) for call in self.calls]

    def _handler(self):
        return _Tunnel


class _Tunnel(_Handler):
    def do_CONNECT(self):
        self.server.api.calls.append(Call(self.command, self.path, self.headers, b""))
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.send_response(200)
            self.end_headers()
            other_end = {far: self.connection, self.connection: far}
            while received := (end := select.select([*other_end], [], [])[0][0]).recv(65536):
                other_end[end].sendall(received)
