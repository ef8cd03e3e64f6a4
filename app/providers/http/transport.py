"""One thread's kept connection to one provider's HTTP API."""

import re
from dataclasses import replace

from app.base.http import HttpClient, NoReply, NotConnected, NotWritten
from app.base.settings import ProviderSettings, split_sender
from app.base.vocabulary import Ending, Stage
from app.providers import pace
from app.providers.http.api import MEGABYTE, Api, ApiReply, Request, Unsendable
from app.providers.http.refusals import outcome_of, refused
from app.providers.interface import ABORTED, NOT_HANDED_OVER, HandOver, Mail, Outcome, no_reply
from app.providers.payloads import Payload
from app.providers.replies.causes import Cause
from app.providers.replies.verdicts import classify

_FAILURES = (Unsendable, NotConnected, NotWritten, NoReply)


class HttpTransport:
    def __init__(self, provider: ProviderSettings, api: Api) -> None:
        self._provider = provider
        self._api = api
        self._client: HttpClient | None = None
        self._is_aborted = False

    def send(self, mail: Mail, hand_over: HandOver) -> Outcome:
        try:
            self._require_size(mail)
            request = self._api.request(self._provider, mail)
            client = self._connected()
            if self._is_aborted or not hand_over():
                return NOT_HANDED_OVER
            reply = _exchange(client, request)
        except NoReply as error:
            return no_reply(str(error))
        except _FAILURES as error:
            return ABORTED if self._is_aborted else _outcome_of(error)
        if self._api.usual_per_second:
            pace.learn(self._provider, reply)
        if reply.status // 100 == 2 and (given_id := self._api.accepted_id(reply)):
            text = f"HTTP {reply.status} {given_id}"
            return Outcome(Ending.ACCEPTED, text, answered=True, provider_message_id=given_id)
        outcome = refused(self._api, request, reply, mail)
        is_usual_sender = mail.sender == split_sender(self._provider.default_sender)[1]
        if outcome.rule == Cause.SENDER_REFUSED and is_usual_sender:
            return replace(outcome, blocks_for=0)
        return outcome

    def look_up(self, mail: Mail) -> Outcome:
        assert self._api.look_up, "only a provider that can be asked gives a key to look up"
        try:
            given_id = self._api.look_up(self._provider, mail, self._ask)
        except _FAILURES as error:
            failure = _outcome_of(error)
            text = f"No reply came to the mail, and looking it up failed: {failure.reply}"
            return outcome_of(Cause.LOOK_UP_FAILED, text, answered=failure.answered)
        if not given_id:
            return outcome_of(Cause.NOT_FOUND, "No reply came, and the provider does not list it.")
        return replace(
            outcome_of(Cause.FOUND, f"Found as {given_id}"), provider_message_id=given_id
        )

    def probe(self, sender: str | None = None) -> Outcome:
        """Without a `sender` it only connects: a key that passes here may still not send."""
        self.close()
        try:
            self._connected()
            is_verified = sender is None or self._api.verifies(self._provider, sender, self._ask)
        except _FAILURES as error:
            return _outcome_of(error)
        if is_verified is None:
            return outcome_of(Cause.SENDER_UNCHECKED, "")
        if not is_verified:
            return outcome_of(Cause.SENDER_REFUSED, f"The provider has not verified {sender}.")
        return Outcome(Ending.ACCEPTED, "", answered=True)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def abort(self) -> None:
        self._is_aborted = True
        if self._client:
            self._client.abort()

    def _require_size(self, mail: Mail) -> None:
        if len(mail.mime) > self._api.largest_mail:
            raise Unsendable(
                Cause.TOO_LARGE,
                f"The mail has {len(mail.mime) / MEGABYTE:.1f} MB, and the {self._provider.name} "
                f"API takes {self._api.largest_mail // MEGABYTE} MB.",
            )

    def _connected(self) -> HttpClient:
        if self._client is None:
            self._client = HttpClient(self._api.base_url(self._provider), self._provider.timeout)
        self._client.connect()
        return self._client

    def _ask(self, request: Request, *, unless: str = "") -> Payload | None:
        reply = _exchange(self._connected(), request)
        if reply.status // 100 == 2:
            if reply.json.value is None:
                raise Unsendable(Cause.NOT_THE_API, f"HTTP {reply.status}, but not with JSON")
            return reply.json
        if unless and re.match(unless, f"{reply.status} {self._api.complaint(reply)}"):
            return None
        refusal = refused(self._api, request, reply)
        raise Unsendable(Cause(refusal.rule or ""), refusal.reply or "", answered=True)


def _exchange(client: HttpClient, request: Request) -> ApiReply:
    headers = {"Accept": "application/json", **request.headers}
    response = client.send(request.method, request.url, headers, request.body)
    return ApiReply(response.status, response.headers, response.text, Payload(response.json))


def _outcome_of(error: Exception) -> Outcome:
    if isinstance(error, Unsendable):
        return outcome_of(error.cause, str(error), answered=error.answered)
    stage = Stage.CONNECT if isinstance(error, NotConnected) else Stage.MAIL
    verdict = classify(stage, None, str(error))
    return Outcome(verdict.ending, str(error), stage, verdict.rule)
