"""Listening on loopback, and serving from threads."""

import logging
import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from socketserver import BaseServer

import click
from flask import Flask
from werkzeug.serving import make_server

LOOPBACK = "127.0.0.1"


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
