"""One thread's kept-open Flask-Mail connection to one provider."""

import contextlib
import re
import time
from collections.abc import Callable, Mapping

from app.base.settings import ProviderSettings
from app.base.vocabulary import CONNECTING, Ending, Stage
from app.providers.interface import ABORTED, NOT_HANDED_OVER, HandOver, Mail, Outcome, no_reply
from app.providers.replies.verdicts import classify
from app.providers.smtp.client import Client, NoReplyAfterDot, NotHandedOver, SmtpFailure
from app.providers.smtp.connection import Connection, GivenMessage

# "Ok: queued as ID" (Postfix, SendGrid), "Ok ID" (SES), "OK id=ID" (Exim).
_PROVIDER_ID = re.compile(
    r"(?i)(?:queued as |\bid=|^250 (?:2\.0\.0 )?ok:? (?=[\w-]*\d[\w-]*$))<?([\w.@=+/-]{4,200})"
)
_IDLE_BEFORE_CHECK = 1.0


class SmtpTransport:
    def __init__(
        self, provider: ProviderSettings, headers_for: Callable[[Mail], Mapping[str, str]]
    ) -> None:
        """`headers_for` gives the provider's own headers for a mail."""
        self._connection = Connection(provider)
        self._headers_for = headers_for
        self._last_used = 0.0
        self._is_aborted = False

    def send(self, mail: Mail, hand_over: HandOver) -> Outcome:
        message = GivenMessage(mail, self._headers_for(mail))
        try:
            return accepted(self._deliver(message, lambda: not self._is_aborted and hand_over()))
        except SmtpFailure as failure:
            return ABORTED if self._is_aborted else _refused(failure, mail)
        except NoReplyAfterDot as error:
            return no_reply(str(error))
        except NotHandedOver:
            return NOT_HANDED_OVER

    def look_up(self, mail: Mail) -> Outcome:
        raise NotImplementedError("SMTP has no records to search")

    def probe(self, sender: str | None = None) -> Outcome:
        """With a `sender` it also begins a mail: many servers ask for TLS or a login only then."""
        try:
            client = self._connection.reopen()
            if sender:
                client.offer_sender(sender)
        except SmtpFailure as failure:
            return _refused(failure)
        return Outcome(Ending.ACCEPTED, self._connection.encryption, answered=True)

    def close(self) -> None:
        # The reply is not awaited: it could change nothing.
        if client := self._connection.host:
            with contextlib.suppress(OSError):
                client.send("QUIT\r\n")
            client.close()

    def abort(self) -> None:
        self._is_aborted = True
        if client := self._connection.host:
            client.abort()

    def _deliver(self, message: GivenMessage, hand_over: HandOver) -> str:
        if kept := self._kept_client():
            try:
                return self._send_over(kept, message, hand_over)
            except SmtpFailure as failure:
                if self._is_aborted or not _may_be_stale(failure):
                    raise
        return self._send_over(self._connection.reopen(), message, hand_over)

    def _kept_client(self) -> Client | None:
        client = self._connection.host
        if client is None or client.sock is None:
            return None
        was_idle = time.monotonic() - self._last_used > _IDLE_BEFORE_CHECK
        return None if was_idle and client.has_spoken() else client

    def _send_over(self, client: Client, message: GivenMessage, hand_over: HandOver) -> str:
        client.may_hand_over = hand_over
        try:
            self._connection.send(message)
        except (SmtpFailure, NoReplyAfterDot, NotHandedOver):
            raise
        except Exception:
            # In the middle of a mail, a QUIT would be read as a part of it.
            client.close()
            raise
        finally:
            self._last_used = time.monotonic()
        return client.acceptance


def _may_be_stale(failure: SmtpFailure) -> bool:
    """A kept connection, or its login, runs out in many wordings. A new one settles it."""
    return failure.stage is Stage.MAIL and (
        failure.code == 421 or _refused(failure).ending in (Ending.TEMPORARY, Ending.PROVIDER)
    )


def accepted(reply: str) -> Outcome:
    found = _PROVIDER_ID.search(reply)
    return Outcome(
        Ending.ACCEPTED, reply, answered=True, provider_message_id=found[1] if found else None
    )


def _refused(failure: SmtpFailure, mail: Mail | None = None) -> Outcome:
    addresses = (mail.sender, mail.recipient) if mail else ()
    verdict = classify(failure.stage, failure.code, failure.text, *addresses)
    ending = verdict.ending
    if ending is Ending.TEMPORARY and failure.stage in CONNECTING:
        # No mail was in question yet, so the job goes again as soon as a provider works.
        ending = Ending.PROVIDER
    return Outcome(ending, str(failure), failure.stage, verdict.rule, failure.code is not None)
