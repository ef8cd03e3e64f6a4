"""The local inbox's SMTP server, which can be told to misbehave. It relays nothing."""

import asyncio
import socket
import threading
import weakref
from collections import Counter, deque
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum

from aiosmtpd.smtp import SMTP, Envelope, Session

from app.local.letters import Letter, Letters

SLOW_SECONDS = 8
FLAKY_REFUSALS = 2
_REFUSALS_KEPT = 5

_TRY_LATER = "451 4.3.0 Temporary failure, try again later"
_NO_SUCH_USER = "550 5.1.1 No such user here"
_MAILBOX_FULL = "452 4.2.2 Mailbox full"


class Mode(StrEnum):
    HEALTHY = "healthy"
    TRY_LATER = "451"
    DOWN = "down"
    SLOW = "slow"
    DROP = "drop"


@dataclass(frozen=True)
class Refusal:
    at: datetime
    recipient: str
    reply: str
    # Empty when it came before the mail's headers.
    job_id: str


class Inbox:
    """Serves from a thread of its own, which alone touches the connections."""

    def __init__(self, letters: Letters, listener: socket.socket) -> None:
        self.letters = letters
        self.mode = Mode.HEALTHY
        self.port: int = listener.getsockname()[1]
        self.refusals: deque[Refusal] = deque(maxlen=_REFUSALS_KEPT)
        self._tries: Counter[str] = Counter()
        self._sessions: weakref.WeakSet[SMTP] = weakref.WeakSet()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="inbox", daemon=True).start()
        starting = self._loop.create_server(self._answer, sock=listener)
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()

    def switch(self, mode: Mode) -> None:
        async def change() -> None:
            self.mode = mode
            for session in [*self._sessions] if mode is Mode.DOWN else ():
                _hang_up(session)

        asyncio.run_coroutine_threadsafe(change(), self._loop).result()

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._server.close)
        self.switch(Mode.DOWN)
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _answer(self) -> asyncio.BaseProtocol:
        # The port stays ours while "down": closed, it could be taken by another program.
        if self.mode is Mode.DOWN:
            return _HangUp()
        session = _TakesAnything(
            self,
            data_size_limit=None,
            enable_SMTPUTF8=True,
            hostname="localhost",
            ident="Acuse local inbox",
            loop=self._loop,
        )
        self._sessions.add(session)
        return session

    async def handle_RCPT(
        self, _smtp: SMTP, _session: Session, envelope: Envelope, address: str, _options: object
    ) -> str:
        if _mailbox_name(address) == "bounce":
            return self._refuse(address, _NO_SUCH_USER)
        envelope.rcpt_tos.append(address)
        return "250 2.1.5 OK"

    async def handle_DATA(self, smtp: SMTP, _session: Session, envelope: Envelope) -> str:
        raw, recipient = envelope.original_content or b"", envelope.rcpt_tos[0]
        name, job_id = _mailbox_name(recipient), Letter.of(0, raw).job_id
        slow_until = self._loop.time() + SLOW_SECONDS
        while self.mode is Mode.SLOW and self._loop.time() < slow_until:
            await asyncio.sleep(0.05)
        if self.mode is Mode.TRY_LATER or (name == "flaky" and self._is_too_soon(job_id)):
            return self._refuse(recipient, _TRY_LATER, job_id)
        if name == "full":
            return self._refuse(recipient, _MAILBOX_FULL, job_id)
        letter = self.letters.keep(raw, recipient)
        if self.mode is Mode.DROP or name == "drop":
            _hang_up(smtp)
        return f"250 2.0.0 Kept as {letter.id}"

    def _is_too_soon(self, job_id: str) -> bool:
        self._tries[job_id] += 1
        return self._tries[job_id] <= FLAKY_REFUSALS

    def _refuse(self, recipient: str, reply: str, job_id: str = "") -> str:
        self.refusals.appendleft(Refusal(datetime.now(UTC).astimezone(), recipient, reply, job_id))
        return reply


class _TakesAnything(SMTP):
    line_length_limit = 10**8


class _HangUp(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def _hang_up(session: SMTP) -> None:
    if isinstance(session.transport, asyncio.WriteTransport):
        session.transport.abort()


def _mailbox_name(address: str) -> str:
    """`bounce` for Bounce+2@example.com: a tag gives a fresh address that acts the same."""
    return address.lower().partition("@")[0].partition("+")[0]
