"""Loopback servers, and a Redis: the user's, else one started from PATH, else fakeredis."""

import logging
import os
import shutil
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from socketserver import BaseServer

import click
from fakeredis import TcpFakeServer
from flask import Flask
from redis import RedisError
from werkzeug.serving import make_server

from app.dispatch.wakeups import connect

LOOPBACK = "127.0.0.1"
_PROGRAMS = ("redis-server", "valkey-server")
# The shell ends the server when its input closes, which even kill -9 of this process does.
_UNTIL_INPUT_CLOSES = '"$@" & exec >&- 2>&-; read _; trap "" TERM; kill 0; wait'


def listen(port: int, flag: str) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise click.ClickException(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0).lower()}. "
            f"Stop the program that has it, or choose another with {flag}."
        ) from None


def listen_anywhere() -> socket.socket:
    return socket.create_server((LOOPBACK, 0))


def url_of(listener: socket.socket) -> str:
    return f"http://{LOOPBACK}:{listener.getsockname()[1]}"


def web_server(app: Flask, listener: socket.socket) -> BaseServer:
    # Pages poll every second, and a line for each request would bury the worker's.
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    port = listener.getsockname()[1]
    return make_server(LOOPBACK, port, app, threaded=True, fd=listener.fileno())


@contextmanager
def serving(server: BaseServer) -> Iterator[None]:
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()


def local_redis(given_url: str | None) -> AbstractContextManager[tuple[str, str]]:
    """Gives its URL, and a description."""
    if given_url:
        return _given(given_url)
    if program := next(filter(None, map(shutil.which, _PROGRAMS)), None):
        return _started(program)
    return _imitated()


@contextmanager
def _given(url: str) -> Iterator[tuple[str, str]]:
    redis = connect(url, timeout=5, connections=1)
    try:
        redis.ping()
    except RedisError as error:
        raise click.ClickException(
            f"REDIS_URL is set, but that Redis does not answer: {error}\n"
            "Start it, or unset REDIS_URL to get a throw-away one."
        ) from None
    finally:
        redis.connection_pool.disconnect()
    yield url, "the one in REDIS_URL"


@contextmanager
def _started(program: str) -> Iterator[tuple[str, str]]:
    with listen_anywhere() as spare:
        port = spare.getsockname()[1]
    options = ["--bind", LOOPBACK, "--port", str(port), "--save", ""]
    with (
        # An empty folder, so that no dump.rdb lying about is loaded.
        tempfile.TemporaryDirectory(prefix="acuse-redis-") as folder,
        subprocess.Popen(
            ["/bin/sh", "-c", _UNTIL_INPUT_CLOSES, "sh", Path(program).absolute(), *options],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            # Out of Ctrl-C's reach, so that it outlasts the worker.
            start_new_session=True,
        ) as shell,
    ):
        _wait_until_ready(shell, program)
        url = f"redis://{LOOPBACK}:{port}/0"
        try:
            yield url, f"{Path(program).name}, started for this run at {url}"
        finally:
            shell.communicate()


def _wait_until_ready(shell: "subprocess.Popen[str]", program: str) -> None:
    line = ""
    for line in shell.stdout or ():
        if "ready to accept connections" in line.lower():
            return
    raise click.ClickException(
        f"{program} did not start: {line.strip()}\n"
        "Mend it, take it off PATH, or set REDIS_URL to a running Redis."
    )


@contextmanager
def _imitated() -> Iterator[tuple[str, str]]:
    server = TcpFakeServer((LOOPBACK, 0))
    server.daemon_threads = True
    # Each reply is a small write, which Nagle's algorithm would hold for 40 ms.
    server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"redis://{LOOPBACK}:{server.server_address[1]}/0"
    with serving(server):
        yield url, f"fakeredis at {url}, as no redis-server is on PATH"
