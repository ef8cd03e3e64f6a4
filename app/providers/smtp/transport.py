"""One thread's kept-open Flask-Mail connection to one provider."""

import contextlib
import re
from collections.abc import Callable, Mapping

from app.base.http import break_off
from app.base.settings import ProviderSettings
from app.base.vocabulary import CONNECTING, Ending, Stage
from app.providers.interface import ABORTED, HandOver, Mail, Outcome, Stopped
from app.providers.replies.verdicts import classify
from app.providers.smtp.client import Client, SmtpFailure
from app.providers.smtp.connection import Connection, GivenMessage

# "Ok: queued as ID" (Postfix, SendGrid), "Ok ID" (SES), "OK id=ID" (Exim).
_PROVIDER_ID = re.compile(
    r"(?i)(?:queued as |\bid=|^250 (?:2\.0\.0 )?ok:? (?=[\w-]*\d[\w-]*$))<?([\w.@=+/-]{4,200})"
)


class SmtpTransport:
    def __init__(
        self, provider: ProviderSettings, headers_for: Callable[[Mail], Mapping[str, str]]
    ) -> None:
        """`headers_for` gives the provider's own headers for a mail."""
        self._connection = Connection(provider)
        self._headers_for = headers_for
        self._is_aborted = False

    def send(self, mail: Mail, hand_over: HandOver) -> Outcome:
        try:
            return self._deliver(GivenMessage(mail, self._headers_for(mail)), hand_over)
        except SmtpFailure as failure:
            return ABORTED if self._is_aborted else _refused(failure, mail)
        except Stopped as stopped:
            return stopped.outcome

    def look_up(self, mail: Mail) -> Outcome:
        raise NotImplementedError("SMTP has no records to search")

    def probe(self, sender: str | None = None) -> Outcome:
        """With a `sender` it also begins a mail: many servers ask for TLS or a login only then."""
        try:
            client = self._connection.configure_host()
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
            break_off(client.sock)

    def _deliver(self, message: GivenMessage, hand_over: HandOver) -> Outcome:
        if (kept := self._connection.host) and not kept.has_spoken():
            try:
                return self._send_over(kept, message, hand_over)
            except SmtpFailure as failure:
                if self._is_aborted or not _may_be_stale(failure):
                    raise
        return self._send_over(self._connection.configure_host(), message, hand_over)

    def _send_over(self, client: Client, message: GivenMessage, hand_over: HandOver) -> Outcome:
        client.may_hand_over = lambda: not self._is_aborted and hand_over()
        try:
            self._connection.send(message)
        except Exception as error:
            # Only a refusal leaves the line between mails. In one, a QUIT would be read as text.
            if not isinstance(error, SmtpFailure):
                client.close()
            raise
        return accepted(client.acceptance)


def _may_be_stale(failure: SmtpFailure) -> bool:
    """A kept connection, or its login, runs out in many wordings. A new one settles it."""
    return failure.stage is Stage.MAIL and (
        failure.code == 421 or _refused(failure).ending in (Ending.TEMPORARY, Ending.PROVIDER)
    )


def accepted(reply: str) -> Outcome:
    found = _PROVIDER_ID.search(reply)
    given_id = found[1] if found else None
    return Outcome(Ending.ACCEPTED, reply, answered=True, provider_message_id=given_id)


def _refused(failure: SmtpFailure, mail: Mail | None = None) -> Outcome:
    addresses = (mail.sender, mail.recipient) if mail else ()
    rule = classify(failure.stage, failure.code, failure.text, *addresses)
    ending = rule.ending
    if ending is Ending.TEMPORARY and failure.stage in CONNECTING:
        # No mail was in question yet, so the job goes again as soon as a provider works.
        ending = Ending.PROVIDER
    return Outcome(ending, str(failure), failure.stage, rule.slug, failure.code is not None)
