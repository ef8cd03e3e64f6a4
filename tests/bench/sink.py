"""A fast SMTP or HTTP server in a process of its own, which only notes who got a mail and when."""

import asyncio
import multiprocessing
import random
import re
import time
from dataclasses import dataclass

from tests.support.ports import free_port
from tests.support.waiting import wait_for


@dataclass(frozen=True)
class Profile:
    """The mean of the seconds before each reply."""

    reply: float
    after_data: float
    # A server's delay is paid for each command. A network's is shared by pipelined ones.
    is_network: bool = False
    is_http: bool = False


LOCAL = Profile(0, 0)
PROVIDER = Profile(0.020, 0.100)
DISTANT = Profile(0.020, 0.100, is_network=True)
API = Profile(0, 0.100, is_http=True)
RECEIVER = Profile(0, 0, is_http=True)
HUNG = Profile(3600, 3600)

# Delays are log-normal, as real ones are: nine in ten lie between 0.4 and 2 times the mean.
_SIGMA = 0.5
_delays = random.Random(0)

_REPLIES = {
    b"EHLO": b"250-sink\r\n250-8BITMIME\r\n250 PIPELINING\r\n",
    b"DATA": b"354 Go ahead\r\n",
    b"QUIT": b"221 Bye\r\n",
}


class _Session(asyncio.Protocol):
    def __init__(self, profile, arrivals):
        self._profile = profile
        self._arrivals = arrivals
        self._unread = b""
        self._is_in_body = False
        self._busy_until = 0

    def connection_made(self, transport):
        self._transport = transport
        self._loop = asyncio.get_running_loop()
        self._reply([b"220 sink\r\n"], self._profile.reply)

    def data_received(self, data):
        self._unread += data
        if self._is_in_body:
            body, dot, self._unread = self._unread.partition(b"\r\n.\r\n")
            if not dot:
                self._unread = body[-4:]
                return
            self._arrivals.append((self._recipient, time.monotonic()))
            self._is_in_body = False
            queued = b"250 Ok: queued as %X%08X\r\n" % (id(self), len(self._arrivals))
            self._reply([queued], self._profile.after_data)
            if not self._unread:
                return
        *commands, self._unread = self._unread.split(b"\r\n")
        for command in commands:
            if command[:4].upper() == b"RCPT":
                self._recipient = command.partition(b"<")[2].partition(b">")[0].decode()
            self._is_in_body = command.upper() == b"DATA"
        replies = [_REPLIES.get(command[:4].upper(), b"250 Ok\r\n") for command in commands]
        self._reply(replies, self._profile.reply)

    def _reply(self, replies, delay):
        if not delay:
            self._transport.write(b"".join(replies))
            return
        for reply in [b"".join(replies)] if self._profile.is_network else replies:
            drawn = delay * _delays.lognormvariate(-(_SIGMA**2) / 2, _SIGMA)
            self._busy_until = max(self._busy_until, self._loop.time()) + drawn
            self._loop.call_at(self._busy_until, self._write_if_open, reply)

    def _write_if_open(self, reply):
        if not self._transport.is_closing():
            self._transport.write(reply)


class _HttpSession(_Session):
    """Answers as Resend's API does."""

    def connection_made(self, transport):
        self._transport = transport
        self._loop = asyncio.get_running_loop()

    def data_received(self, data):
        self._unread += data
        head, _, body = self._unread.partition(b"\r\n\r\n")
        if body and len(body) == int(re.search(rb"Content-Length: (\d+)", head)[1]):
            self._arrivals.append(
                (re.search(rb'"to": ?\["(.*?)"', body)[1].decode(), time.monotonic())
            )
            self._unread = b""
            reply = b'HTTP/1.1 200 OK\r\nContent-Length: 46\r\n\r\n{"id": "%036d"}'
            self._reply([reply % len(self._arrivals)], self._profile.after_data)


def _serve(profile, port, pipe):
    arrivals = []
    session = _HttpSession if profile.is_http else _Session

    async def main():
        loop = asyncio.get_running_loop()
        await loop.create_server(
            lambda: session(profile, arrivals), "127.0.0.1", port, backlog=1024
        )
        loop.add_reader(pipe.fileno(), lambda: pipe.send(arrivals[pipe.recv() :]))
        pipe.send("ready")
        await asyncio.Event().wait()

    asyncio.run(main())


class Sink:
    def __init__(self, profile):
        self.port = free_port()
        # Those that point Acuse at it, beside the SMTP port.
        self.settings = {}
        if profile.is_http:
            api = {"MAIL_API_URL": f"http://127.0.0.1:{self.port}", "MAIL_API_KEY": "a-key"}
            self.settings = api | {"MAIL_PROVIDER": "resend", "MAIL_TRANSPORT": "http"}
            self.settings["MAIL_RATE_LIMIT"] = "1000000/second"
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.Process(target=_serve, args=(profile, self.port, theirs))
        self._arrivals = []

    def __enter__(self):
        self._process.start()
        self._pipe.recv()
        return self

    def __exit__(self, *error):
        self._process.kill()
        self._process.join()

    def arrivals(self):
        """(recipient, time.monotonic()) for each final dot so far."""
        self._pipe.send(len(self._arrivals))
        self._arrivals += self._pipe.recv()
        return self._arrivals

    def wait_for(self, count):
        wait_for(lambda: len(self.arrivals()) >= count, 900, f"{count} mails")
        return self._arrivals

    def wait_for_mail_to(self, recipient):
        """The moment of its arrival."""
        time.sleep(0.02)  # Asking sooner would compete with the mail for the two cores.
        return wait_for(lambda: dict(self.arrivals()).get(recipient), 120, f"mail to {recipient}")
