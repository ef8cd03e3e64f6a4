"""Signed requests to one endpoint, from threads of its own. Nothing here touches the database."""

import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from datetime import UTC, datetime
from queue import Empty, SimpleQueue
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from pydantic_core import to_json

from app.base.http import HttpClient, NoReply, NotConnected, NotPublic, NotWritten, basic_login
from app.base.settings import Settings
from app.hooks.attempts import Attempt, starting_now
from app.hooks.endpoints import Target
from app.hooks.payloads import Payload
from app.outbox.job_json import iso
from app.providers.authentication import standard_signature

TIMEOUT = 15.0
# Someone is waiting for it.
_TEST_TIMEOUT = 8.0
MOST_IN_FLIGHT = 16
_FIRST_IN_FLIGHT = 4
# Only the status counts. A short body is read so that the connection can be kept.
_LONGEST_REPLY = 16 * 1024
# After this a payload is built again, so that none outlives an erasure for long.
_FRESH_SECONDS = 1.0


class _Signed(NamedTuple):
    url: str
    headers: dict[str, str]
    body: bytes


class _Request(NamedTuple):
    event_id: int
    # None when the endpoint's secret cannot be read.
    signed: _Signed | None
    # By the monotonic clock.
    built_at: float


class RequestThreads:
    """One thread hands requests over and collects their ends."""

    def __init__(self, origin: str, settings: Settings) -> None:
        self._origin, self._settings = origin, settings
        self._clients: list[HttpClient] = []
        self._waiting: SimpleQueue[_Request | None] = SimpleQueue()
        self._ended: SimpleQueue[tuple[int, Attempt | None]] = SimpleQueue()

    def hand_over(self, target: Target | None, payloads: Mapping[int, Payload]) -> None:
        """By event id. Signing them in one run costs half as much as between two requests."""
        built_at = time.monotonic()
        signed = {id: _sign(target, payload) for id, payload in payloads.items()}
        for event_id in signed:
            self._waiting.put(_Request(event_id, signed[event_id], built_at))
        self._grow_to(min(_FIRST_IN_FLIGHT, len(signed)))

    def keeps_up(self) -> bool:
        """Whether every request has started. If not, it adds connections."""
        if self._waiting.empty():
            return True
        self._grow_to(min(2 * len(self._clients), MOST_IN_FLIGHT))
        return False

    def collect(self) -> dict[int, Attempt | None]:
        """None for a request that waited too long, and was not made."""
        return dict(self._ended.get() for _ in range(self._ended.qsize()))

    def close(self) -> None:
        """Requests under way still end, and can be collected."""
        with suppress(Empty):
            while True:
                if request := self._waiting.get_nowait():
                    self._ended.put((request.event_id, None))
        for _ in self._clients:
            self._waiting.put(None)

    def _grow_to(self, connections: int) -> None:
        while len(self._clients) < connections:
            self._clients.append(client := _client(self._origin, self._settings, TIMEOUT))
            threading.Thread(target=self._serve, args=[client], name="webhook", daemon=True).start()

    def _serve(self, client: HttpClient) -> None:
        with closing(client):
            while request := self._waiting.get():
                is_fresh = time.monotonic() - request.built_at < _FRESH_SECONDS
                attempt = _post(client, request.signed) if is_fresh else None
                self._ended.put((request.event_id, attempt))


def send_test(origin: str, target: Target | None, settings: Settings) -> Attempt:
    """Once, and under a type of its own, so that no receiver takes it for news of a mail."""
    now = datetime.now(UTC)
    data = {"email_id": "test", "to": ["test@example.com"], "from": settings.mail_default_sender}
    payload = {
        "id": f"evt_test_{now:%Y%m%d%H%M%S%f}",
        "type": "webhook.test",
        "created_at": iso(now),
        "data": data | {"subject": "A test event", "headers": [], "tags": {}},
    }
    with closing(_client(origin, settings, _TEST_TIMEOUT)) as client:
        return _post(client, _sign(target, payload))


def _client(origin: str, settings: Settings, timeout: float) -> HttpClient:
    only_public = not settings.webhooks_allow_private
    return HttpClient(origin, timeout, only_public=only_public, longest_reply=_LONGEST_REPLY)


def _post(client: HttpClient, signed: _Signed | None) -> Attempt:
    attempt, began = starting_now(), time.monotonic()
    if signed is None:
        attempt["problem"] = "unreadable"
        return attempt
    try:
        attempt["status"] = client.request("POST", *signed).status
    except NotPublic:
        attempt["problem"] = "not_public"
    except NotConnected as error:
        attempt["problem"], attempt["cause"] = "not_connected", str(error)[:200].rstrip(".")
    except (NotWritten, NoReply) as error:
        # The error's text is not kept, as it can quote what the server sent.
        if isinstance(error, NoReply) and error.status:
            attempt["status"] = error.status
        else:
            attempt["problem"] = "no_reply"
    attempt["ms"] = round((time.monotonic() - began) * 1000)
    return attempt


def _sign(target: Target | None, payload: Payload) -> _Signed | None:
    if target is None:
        return None
    id, timestamp, body = payload["id"], str(int(time.time())), to_json(payload, ensure_ascii=True)
    signatures = (standard_signature(secret, id, timestamp, body) for secret in target.secrets)
    signed = {"id": id, "timestamp": timestamp, "signature": " ".join(signatures)}
    # Resend's SDK and Anymail know the same three under Svix's names.
    headers = {f"{name}-{key}": signed[key] for name in ("webhook", "svix") for key in signed}
    if (place := urlsplit(target.url)).username is not None:
        login = unquote(f"{place.username}:{place.password or ''}", errors="surrogateescape")
        headers["Authorization"] = basic_login(login)
    return _Signed(target.url, headers | {"Content-Type": "application/json"}, body)
