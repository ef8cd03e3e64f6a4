"""An SMTP client that knows at which step it failed, and whether the final dot had left."""

import contextlib
import re
import select
import smtplib
import socket
import ssl
import time
from collections.abc import Sequence
from typing import Any

from app.base.vocabulary import Stage
from app.providers import interface
from app.providers.interface import HandOver, Stopped

_LONGEST_REPLY = 64 * 1024
_LARGEST_WRITE = 256 * 1024
_CLOSING = 421
_CHALLENGE = 334
_NO_SUCH_MECHANISM = 504
_BASE64 = re.compile(rb"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?")


class SmtpFailure(Exception):
    """The mail was not accepted. `code` is None when no reply came."""

    def __init__(self, stage: Stage, code: int | None, text: str) -> None:
        super().__init__(text if code is None else f"{code} {text}")
        self.stage, self.code, self.text = stage, code, text


class Client(smtplib.SMTP):
    # Set before each mail: commits the handing-over mark, and says whether the dot may follow.
    may_hand_over: HandOver
    # The text of the last 250, which smtplib and Flask-Mail would drop.
    acceptance = ""
    _refused_login: smtplib.SMTPAuthenticationError | None = None

    def __init__(self, *, timeout: float, helo_name: str, wrap: ssl.SSLContext | None) -> None:
        super().__init__(local_hostname=helo_name, timeout=timeout)
        self._wrap = wrap
        self._unread = b""

    def open(self, host: str, port: int) -> tuple[int, bytes]:
        # starttls() checks the certificate against this name, which connect() does not set.
        self._host = host
        return self.connect(host, port)

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        sock = socket.create_connection((host, port), timeout)
        # The dot is a write of its own, which Nagle's algorithm would hold for 40 ms.
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self._wrap.wrap_socket(sock, server_hostname=host) if self._wrap else sock

    def starttls(self, *args: Any, **kwargs: Any) -> tuple[int, bytes]:
        reply = super().starttls(*args, **kwargs)
        # Anything sent ahead of the handshake is unauthenticated.
        self._unread = b""
        return reply

    def auth(self, *args: Any, **kwargs: Any) -> tuple[int, bytes]:
        """smtplib tries each mechanism and reports the last. SendGrid hangs up after the first."""
        try:
            return super().auth(*args, **kwargs)
        except smtplib.SMTPAuthenticationError as refusal:
            if refusal.smtp_code != _NO_SUCH_MECHANISM:
                self._refused_login = self._refused_login or refusal
            raise self._refused_login or refusal from None
        except OSError as error:
            raise self._refused_login or error from None

    def docmd(self, cmd: str, args: str = "") -> tuple[int, bytes]:
        code, text = super().docmd(cmd, args)
        # Some servers prompt for a login in plain words, which smtplib would decode as base64.
        return code, b"" if code == _CHALLENGE and not _BASE64.fullmatch(text) else text

    def getreply(self) -> tuple[int, bytes]:
        """As smtplib's, but the timeout covers the whole reply: a trickle cannot stretch it."""
        give_up_at = time.monotonic() + self.timeout
        lines: list[bytes] = []
        size = 0
        while True:
            line, found, rest = self._unread.partition(b"\n")
            if found:
                self._unread = rest
                lines.append(line[4:].strip())
                if line[3:4] == b"-":
                    continue
                if not line[:3].isdigit():
                    raise smtplib.SMTPServerDisconnected(f"Not an SMTP reply: {line[:80]!r}")
                return int(line[:3]), b"\n".join(lines)
            if time.monotonic() > give_up_at:
                raise TimeoutError("timed out")
            received = self.sock.recv(4096) if self.sock else b""
            size += len(received)
            if not received or size > _LONGEST_REPLY:
                raise smtplib.SMTPServerDisconnected("Connection unexpectedly closed")
            self._unread += received

    def has_spoken(self) -> bool:
        """True when the server has hung up, or said something that was not asked for."""
        if self._unread or self.sock is None:
            return True
        readable = select.poll()
        readable.register(self.sock, select.POLLIN)
        if not readable.poll(0):
            return False
        self.sock.setblocking(False)
        try:
            self._unread = self.sock.recv(4096)
        except (BlockingIOError, ssl.SSLWantReadError):
            # Only TLS's own housekeeping.
            return False
        except OSError:
            pass
        finally:
            self.sock.settimeout(self.timeout)
        return True

    def sendmail(
        self, from_addr: str, to_addrs: str | Sequence[str], msg: Any, *_options: Any, **_more: Any
    ) -> dict[str, tuple[int, bytes]]:
        """What Flask-Mail's Connection calls. After a refusal it closes, or is reusable."""
        self._open_envelope(from_addr, to_addrs[0], self._options_for(msg))
        self._write_body(msg)
        try:
            self.send(b".\r\n")
            code, text = self._reply()
        except OSError as error:
            raise Stopped(interface.no_reply(str(error))) from None
        if code // 100 != 2:
            raise self._refusal(Stage.DATA, code, text)
        self.acceptance = f"{code} {text}"
        return {}

    def offer_sender(self, sender: str) -> None:
        """Begin a mail and give it up."""
        try:
            code, text = self.mail(sender)
        except OSError as error:
            raise SmtpFailure(Stage.MAIL, None, str(error)) from None
        if code // 100 != 2:
            raise self._refusal(Stage.MAIL, code, text.decode(errors="replace"))
        with contextlib.suppress(OSError):
            self.rset()

    def _reply(self) -> tuple[int, str]:
        code, text = self.getreply()
        return code, text.decode(errors="replace")

    def _options_for(self, message: bytes) -> str:
        """A caller's own MIME may hold 8-bit text, in its body or in its headers."""
        if message.isascii():
            return ""
        options = " BODY=8BITMIME" if self.has_extn("8bitmime") else ""
        has_utf8_headers = not message[: message.find(b"\r\n\r\n")].isascii()
        return options + (" SMTPUTF8" if has_utf8_headers and self.has_extn("smtputf8") else "")

    def _open_envelope(self, sender: str, recipient: str, options: str) -> None:
        steps = [
            (Stage.MAIL, f"MAIL FROM:<{sender}>{options}\r\n", 2),
            (Stage.RCPT, f"RCPT TO:<{recipient}>\r\n", 2),
            (Stage.DATA, "DATA\r\n", 3),
        ]
        is_pipelined = self.has_extn("pipelining")
        for number, (stage, command, success) in enumerate(steps):
            try:
                if not is_pipelined:
                    self.send(command)
                elif number == 0:
                    self.send("".join(step[1] for step in steps))
                code, text = self._reply()
            except OSError as error:
                self.close()
                raise SmtpFailure(stage, None, str(error)) from None
            if code // 100 != success:
                unanswered = len(steps) - number - 1 if is_pipelined else 0
                raise self._refusal(stage, code, text, unanswered)

    def _write_body(self, body: bytes) -> None:
        try:
            stuffed = body.replace(b"\r\n.", b"\r\n..")
            # In pieces, because the timeout covers the whole of one write.
            for start in range(0, len(stuffed), _LARGEST_WRITE):
                self.send(stuffed[start : start + _LARGEST_WRITE])
            if not self.may_hand_over():
                raise Stopped(interface.NOT_HANDED_OVER)
            if not self.has_spoken():
                return
            # The server gave up before the dot, so this is no unknown outcome.
            code, text = self._reply()
            failure = SmtpFailure(Stage.DATA, code if code >= 400 else None, text)
        except OSError as error:
            failure = SmtpFailure(Stage.DATA, None, str(error))
        self.close()
        raise failure

    def _refusal(self, stage: Stage, code: int, text: str, unanswered: int = 0) -> SmtpFailure:
        """Leave the connection ready for the next mail, or closed."""
        is_ready = False
        with contextlib.suppress(OSError):
            is_ready = (
                code != _CLOSING
                and all(self.getreply()[0] not in (354, _CLOSING) for _ in range(unanswered))
                and self.rset()[0] == 250
            )
        if not is_ready:
            self.close()
        return SmtpFailure(stage, code, text)
