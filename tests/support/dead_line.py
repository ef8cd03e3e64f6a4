"""A proxy before PostgreSQL whose connections can go dead: still up, but forwarding nothing."""

import contextlib
import select
import socket
import threading
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, database_url):
        self._port = urlsplit(database_url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        own_port = self._listener.getsockname()[1]
        self.url = database_url.replace(f":{self._port}/", f":{own_port}/")
        self._peers, self._dead = {}, []
        self._lock, self._is_closed = threading.Lock(), False
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._is_closed = True
        self._thread.join()
        for line in (self._listener, *self._peers, *self._dead):
            line.close()

    def go_dead(self):
        """Not even a hang-up gets through any more. New connections work."""
        with self._lock:
            self._dead += self._peers
            self._peers = {}

    def _run(self):
        while not self._is_closed:
            with self._lock:
                lines = [self._listener, *self._peers]
            for line in select.select(lines, [], [], 0.05)[0]:
                with self._lock:
                    if line is self._listener:
                        self._accept()
                    elif line in self._peers:
                        self._forward(line)

    def _accept(self):
        client = self._listener.accept()[0]
        server = socket.create_connection(("127.0.0.1", self._port))
        self._peers |= {client: server, server: client}

    def _forward(self, line):
        with contextlib.suppress(OSError):
            if data := line.recv(65536):
                self._peers[line].sendall(data)
                return
        peer = self._peers.pop(line)
        del self._peers[peer]
        line.close()
        peer.close()
