"""One client's SMTP session: its login, its envelope and its limits."""

import asyncio
import re
import ssl
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Self
from urllib.parse import urlsplit

import structlog
from aiosmtpd.smtp import SMTP, AuthResult, Envelope, Session

from app.addresses.normal_form import BadAddress, normalise
from app.api import keys
from app.api.errors import DATABASE_NOT_READY
from app.api.keys import KeyProblem, KeyScope
from app.api.smtpd.queueing import DATABASE_AWAY, FAILED, LARGEST_IN_MEMORY, Queueing, Received
from app.intake.email_request import MOST_MIME_RECIPIENTS, InvalidEmail, too_many_recipients
from app.runtime.installation import runtime
from app.web.limits import Limit

LOGIN_SECONDS = 60
IDLE_SECONDS = 300
FAILED_LOGINS_IN_A_SESSION = 3
FAILED_LOGINS_FROM_AN_ADDRESS = Limit("smtpd", "20/minute")
_STOPPING = "421 4.3.2 Acuse is stopping. Try again in a moment."
_END = b"\r\n.\r\n"
_PLAIN_PATH = re.compile(r'<([^<>":]+)> *(.*)')
# RFC 4954's, and those that ask for delivery notices. Clients send them unasked.
_IGNORED_PARAMETER = re.compile(r"(?i)(?<!\S)(?:AUTH|RET|ENVID|NOTIFY|ORCPT)=\S* *")
_LONGEST_REPLY = 500

log = structlog.get_logger()


class SmtpSession(SMTP):
    """aiosmtpd finds the methods `smtp_*`, `auth_*` and `handle_*` by their names."""

    # Only the size of the reading buffer: a command has a limit of its own.
    line_length_limit = 64 * 1024
    # The usual prompts, and the only ones that some clients answer.
    AuthLoginUsernameChallenge = "Username:"
    AuthLoginPasswordChallenge = "Password:"

    def __init__(
        self, queueing: Queueing, all_open: set[Self], tls: ssl.SSLContext | None, needs_tls: bool
    ) -> None:
        settings = runtime(queueing.app).settings
        self._queueing, self._all_open = queueing, all_open
        self._largest = settings.max_message_bytes
        self._too_large = f"The message is larger than MAX_MESSAGE_BYTES ({self._largest:,})."
        self._is_stopping = False
        self._failed_logins = 0
        # Of the open mail. Past the limit they are counted, and not kept.
        self._recipients_named = 0
        super().__init__(
            self,
            # We announce and check the size ourselves, so that a refusal names the limit.
            data_size_limit=None,
            enable_SMTPUTF8=True,
            hostname=urlsplit(settings.base_url).hostname,
            ident="ESMTP Acuse",
            tls_context=tls,
            timeout=IDLE_SECONDS,
            auth_require_tls=needs_tls,
            # It cannot wait for the database, so it only hands the password to `_log_in`.
            authenticator=lambda *given: AuthResult(success=True, auth_data=given[-1].password),
            loop=asyncio.get_running_loop(),
        )
        self._login_timer = self.loop.call_later(LOGIN_SECONDS, self._require_login)
        all_open.add(self)

    def connection_lost(self, error: Exception | None) -> None:
        self._all_open.discard(self)
        self._login_timer.cancel()
        super().connection_lost(error)

    def stop_after_this_mail(self) -> None:
        self._is_stopping = True
        if self.session and not (self.envelope and self.envelope.mail_from):
            self._hang_up(_STOPPING)

    def _hang_up(self, reply: str) -> None:
        if self.transport and not self.transport.is_closing():
            self._writer.write(f"{reply}\r\n".encode())
            self.transport.close()

    def _require_login(self) -> None:
        if not (self.session and self.session.authenticated):
            self._hang_up(f"421 4.7.0 No login came within {LOGIN_SECONDS} seconds.")

    async def push(self, status: Any) -> None:
        if isinstance(status, str):
            # A refusal may quote the caller's text.
            status = " ".join(status.splitlines()).encode("ascii", "replace")[:_LONGEST_REPLY]
        await super().push(status)
        if status.startswith(b"421") and self.transport:
            self.transport.close()

    def _getaddr(self, arg: str) -> tuple[str | None, str | None]:
        # aiosmtpd's parser is slow, and refuses a bad address with no cause and no record.
        plain = _PLAIN_PATH.fullmatch(arg)
        address, parameters = plain.groups() if plain else super()._getaddr(arg)
        return address, parameters and _IGNORED_PARAMETER.sub("", parameters)

    async def smtp_AUTH(self, arg: str) -> None:
        # .NET writes the mechanism in lower case, and aiosmtpd compares by case.
        await super().smtp_AUTH(arg and re.sub(r"^\S+", lambda name: name[0].upper(), arg))

    async def smtp_DATA(self, arg: str) -> None:
        """aiosmtpd's own holds each line as an object, and refuses one over 1,000 characters."""
        session, envelope = self.session, self.envelope
        if not (session and envelope and envelope.rcpt_tos) or arg:
            await super().smtp_DATA(arg)
            return
        await self.push("354 End data with <CR><LF>.<CR><LF>")
        data = SpooledTemporaryFile(LARGEST_IN_MEMORY)  # noqa: SIM115 (queueing closes it)
        try:
            refusal = await self._read_data(data)
        except BaseException:
            data.close()
            # The rest of the message must not be read as commands.
            self._hang_up(f"421{FAILED[3:]}")
            raise
        if self._recipients_named > MOST_MIME_RECIPIENTS:
            refusal = too_many_recipients(self._recipients_named, MOST_MIME_RECIPIENTS)
        if refusal:
            data.close()
            reply = await self._queueing.refuse(envelope.rcpt_tos, refusal)
        else:
            key, sender = str(session.auth_data), envelope.mail_from or ""
            mail = Received(key, sender, envelope.rcpt_tos, data)
            # Shielded: other sessions may wait for the commit that this one has begun.
            reply = await asyncio.shield(self._queueing.reply_to(mail))
        await self.push(reply)
        self.envelope = Envelope()

    async def _read_data(self, data: IO[bytes]) -> InvalidEmail | None:
        """Reads to the final dot, also past the limit, where it gives the refusal."""
        # With room for doubled dots, which the limit does not count.
        room = self._largest * 11 // 10 + len(_END) - data.write(tail := b"\r\n")
        while tail != _END:
            try:
                more = await self._reader.readuntil(_END[2:])
            except asyncio.LimitOverrunError as long:
                more = await self._reader.read(long.consumed)
                self._reset_timeout()
            tail = (tail + more[-len(_END) :])[-len(_END) :]
            if room >= 0:
                room -= data.write(more)
        return InvalidEmail("too_large", self._too_large) if room < 0 else None

    async def handle_EHLO(
        self, _smtp: SMTP, session: Session, _envelope: Envelope, host: str, lines: list[str]
    ) -> list[str]:
        session.host_name = host
        return [lines[0], f"250-SIZE {self._largest}", "250-PIPELINING", *lines[1:]]

    async def auth_PLAIN(self, smtp: SMTP, words: list[str]) -> AuthResult:
        return await self._log_in(await super().auth_PLAIN(smtp, words))

    async def auth_LOGIN(self, smtp: SMTP, words: list[str]) -> AuthResult:
        return await self._log_in(await super().auth_LOGIN(smtp, words))

    async def _log_in(self, given: AuthResult) -> AuthResult:
        if not (given.success and given.auth_data is not None and self.session):
            return given
        key = given.auth_data.decode(errors="replace")
        peer = (self.session.peer or "?")[0]
        refusal = await asyncio.to_thread(self._refusal_of, key, peer)
        return AuthResult(success=not refusal, handled=False, message=refusal, auth_data=key)

    def _refusal_of(self, key: str, client: str) -> str | None:
        """A good key always passes: behind a proxy, every client has the same address."""
        with self._queueing.app.app_context():
            try:
                keys.use_key(key, KeyScope.SUBMIT)
            except DATABASE_NOT_READY:
                return f"454 {DATABASE_AWAY}"
            except KeyProblem as problem:
                log.warning("smtpd_login_refused", client=client, code=problem.code)
                self._failed_logins += 1
                is_flood = FAILED_LOGINS_FROM_AN_ADDRESS.take(client)
                if is_flood or self._failed_logins >= FAILED_LOGINS_IN_A_SESSION:
                    return f"421 4.7.0 Too many failed logins. {problem}"
                return f"535 5.7.8 {problem}"
        return None

    async def handle_MAIL(
        self, _smtp: SMTP, session: Session, envelope: Envelope, sender: str, options: list[str]
    ) -> str:
        if self._is_stopping:
            return _STOPPING
        if not session.authenticated:
            return "530 5.7.0 Log in first, with an API key as the password."
        if any(o.startswith("SIZE=") and int(o[5:]) > self._largest for o in options):
            return f"552 5.3.4 {self._too_large}"
        self._recipients_named = 0
        envelope.mail_from = sender.encode(errors="replace").decode()
        return "250 2.1.0 Ok"

    async def handle_RCPT(
        self, _smtp: SMTP, _session: Session, envelope: Envelope, typed: str, _options: object
    ) -> str:
        self._recipients_named += 1
        # Too many are refused whole, after DATA: most mail libraries say nothing when only some
        # recipients are refused.
        if self._recipients_named <= MOST_MIME_RECIPIENTS or not envelope.rcpt_tos:
            try:
                envelope.rcpt_tos.append(normalise(typed))
            except BadAddress as error:
                refusal = InvalidEmail("bad_address", str(error), "to")
                await self._queueing.refuse([typed], refusal)
                return f"553 5.1.3 {error}"
        return "250 2.1.5 Ok"

    async def handle_exception(self, error: Exception) -> str:
        # aiosmtpd's own reply is permanent, and quotes the error.
        log.warning("smtpd_session_failed", error=type(error).__name__)
        return FAILED
