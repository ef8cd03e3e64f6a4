"""One thread's kept connection to one provider's HTTP API."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from app.base.http import HttpClient, NoReply, NotConnected, Response
from app.base.payloads import Payload
from app.base.setting_types import split_sender
from app.base.settings import ProviderSettings
from app.base.vocabulary import Ending, Stage
from app.providers import interface, pace
from app.providers.http.api import Request, Unsendable, outcome_of
from app.providers.http.refusals import refused
from app.providers.interface import HandOver, Mail, Outcome, Remedy, Stopped
from app.providers.replies.causes import Cause
from app.providers.replies.verdicts import classify


class HttpTransport(ABC):
    """A provider's module describes its API in a subclass."""

    usual_url: str
    largest_megabytes: ClassVar[int]
    # Patterns for the start of "STATUS COMPLAINT", where the status alone misleads. First wins.
    # They see a mail's addresses as <sender> and <recipient>.
    causes: ClassVar[Mapping[str, Cause]]
    # To repeat, `request_for` must give the same bytes for the same mail. To look up takes `find`.
    remedy: ClassVar[Remedy | None] = None
    # For one that limits every account, and tells the true limit in `ratelimit-*` headers.
    usual_per_second: ClassVar[int | None] = None
    # Credentials that the settings do not hold, and that a refusal may quote.
    secrets: Sequence[str] = ()

    def __init__(self, provider: ProviderSettings) -> None:
        self.provider, self._client = provider, HttpClient(provider.timeout)
        self._is_aborted = False

    @abstractmethod
    def request_for(self, mail: Mail) -> Request: ...

    @abstractmethod
    def accepted_id(self, reply: Response) -> str:
        """The provider's id for a mail that a 2xx reply accepts. Empty when it does not say so."""

    @abstractmethod
    def complaint(self, reply: Response) -> str:
        """The words of a refusal. Empty unless it has the provider's own shape."""

    @abstractmethod
    def verifies(self, sender: str) -> bool | None:
        """Tries the key. Whether the sender is verified, or None where the key cannot tell."""

    def find(self, mail: Mail) -> str:
        """The provider's id for a mail in its records, or ""."""
        raise NotImplementedError

    def login(self, request: Request) -> Mapping[str, str]:
        return {"Authorization": f"Bearer {self.provider.api_key}"}

    def url_of(self, request: Request) -> str:
        # Providers' documents often give the base with its version.
        return re.sub(r"(/v3)?/*$", "", self.provider.api_url or self.usual_url) + request.path

    def send(self, mail: Mail, hand_over: HandOver) -> Outcome:
        if (size := len(mail.mime) / 2**20) > self.largest_megabytes:
            limit = f"the {self.provider.name} API takes {self.largest_megabytes} MB"
            return outcome_of(Cause.TOO_LARGE, f"The mail has {size:.1f} MB, and {limit}.")
        try:
            reply = self._exchange(self.request_for(mail), hand_over)
        except Stopped as stopped:
            return stopped.outcome
        if self.usual_per_second:
            pace.learn(self.provider, reply)
        if reply.status // 100 == 2 and (given_id := self.accepted_id(reply)):
            text = f"HTTP {reply.status} {given_id}"
            return Outcome(Ending.ACCEPTED, text, answered=True, provider_message_id=given_id)
        outcome = self._refusal(reply, mail)
        is_usual_sender = mail.sender == split_sender(self.provider.default_sender)[1]
        if outcome.rule == Cause.SENDER_REFUSED and is_usual_sender:
            return replace(outcome, blocks_for=0)
        return outcome

    def look_up(self, mail: Mail) -> Outcome:
        try:
            given_id = self.find(mail)
        except Stopped as stopped:
            text = f"No reply came to the mail, and looking it up failed: {stopped.outcome.reply}"
            return outcome_of(Cause.LOOK_UP_FAILED, text, answered=stopped.outcome.answered)
        if not given_id:
            return outcome_of(Cause.NOT_FOUND, "No reply came, and the provider does not list it.")
        found = outcome_of(Cause.FOUND, f"Found as {given_id}")
        return replace(found, provider_message_id=given_id)

    def probe(self, sender: str | None = None) -> Outcome:
        """Without a `sender` it only connects: a key that passes here may still not send."""
        self.close()
        try:
            if sender is None:
                self._exchange(Request("/"), hand_over=lambda: False)
            elif (is_verified := self.verifies(sender)) is None:
                return outcome_of(Cause.SENDER_UNCHECKED, "")
            elif not is_verified:
                return outcome_of(Cause.SENDER_REFUSED, f"The provider has not verified {sender}.")
        except Stopped as stopped:
            if stopped.outcome is not interface.NOT_HANDED_OVER:
                return stopped.outcome
        return Outcome(Ending.ACCEPTED, "", answered=True)

    def close(self) -> None:
        self._client.close()

    def abort(self) -> None:
        self._is_aborted = True
        self._client.abort()

    def ask(self, path: str, *, unless: str = "") -> Payload:
        """The JSON of a success. A refusal raises, unless it fits `unless`: then it is empty."""
        reply = self._exchange(Request(path))
        if reply.status // 100 == 2:
            if not reply.json:
                raise Unsendable(Cause.NOT_THE_API, f"HTTP {reply.status}, but not with JSON")
            return reply.json
        if unless and re.match(unless, f"{reply.status} {self.complaint(reply)}"):
            return Payload(None)
        raise Stopped(self._refusal(reply))

    def _exchange(self, request: Request, hand_over: HandOver = lambda: True) -> Response:
        def before_first_byte() -> None:
            if self._is_aborted or not hand_over():
                raise Stopped(interface.NOT_HANDED_OVER)

        headers = {"Accept": "application/json", **request.headers, **self.login(request)}
        try:
            return self._client.request(
                self.url_of(request), headers, request.body, before_first_byte
            )
        except OSError as error:
            if isinstance(error, NoReply) and request.body:
                raise Stopped(interface.no_reply(str(error))) from None
            stage = Stage.CONNECT if isinstance(error, NotConnected) else Stage.MAIL
            rule = classify(stage, None, str(error))
            failure = Outcome(rule.ending, str(error), stage, rule.slug)
            raise Stopped(interface.ABORTED if self._is_aborted else failure) from None

    def _refusal(self, reply: Response, mail: Mail | None = None) -> Outcome:
        return refused(reply, self.complaint(reply), self.causes, mail).without(self.secrets)
