"""Signed requests to one endpoint, from threads of its own. Nothing here touches the database."""

import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit

from pydantic_core import to_json

from app.base.http import HttpClient, NotConnected, basic_login
from app.base.public_hosts import NotPublic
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
# Only the status counts. A short body is read so that the connection can be kept.
_LONGEST_REPLY = 16 * 1024
# After this a payload is built again, so that none outlives an erasure for long.
_FRESH_SECONDS = 1.0


class RequestThreads:
    """One thread hands requests over and collects their ends."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._threads = ThreadPoolExecutor(MOST_IN_FLIGHT, "webhook")
        self._this_thread = threading.local()
        self._requests: dict[int, Future[Attempt | None]] = {}

    def hand_over(self, target: Target | None, payloads: Mapping[int, Payload]) -> None:
        """By event id."""
        stale_at = time.monotonic() + _FRESH_SECONDS
        for id, payload in payloads.items():
            self._requests[id] = self._threads.submit(self._post, target, payload, stale_at)

    def keeps_up(self) -> bool:
        """Whether every request has started."""
        return all(request.running() or request.done() for request in self._requests.values())

    def collect(self) -> dict[int, Attempt | None]:
        """None for a request that waited too long, and was not made."""
        ended = {id: self._requests.pop(id) for id, one in [*self._requests.items()] if one.done()}
        return {id: None if one.cancelled() else one.result() for id, one in ended.items()}

    def close(self) -> None:
        """Requests under way still end, and can be collected."""
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _post(self, target: Target | None, payload: Payload, stale_at: float) -> Attempt | None:
        if time.monotonic() > stale_at:
            return None
        if not hasattr(self._this_thread, "client"):
            self._this_thread.client = _client(self._settings, TIMEOUT)
        return _post(self._this_thread.client, target, payload)


def send_test(target: Target | None, settings: Settings) -> Attempt:
    """Once, and under a type of its own, so that no receiver takes it for news of a mail."""
    now = datetime.now(UTC)
    data = {"email_id": "test", "to": ["test@example.com"], "from": settings.mail_default_sender}
    payload = {
        "id": f"evt_test_{now:%Y%m%d%H%M%S%f}",
        "type": "webhook.test",
        "created_at": iso(now),
        "data": data | {"subject": "A test event", "headers": [], "tags": {}},
    }
    with closing(_client(settings, _TEST_TIMEOUT)) as client:
        return _post(client, target, payload)


def _client(settings: Settings, timeout: float) -> HttpClient:
    only_public = not settings.webhooks_allow_private
    return HttpClient(timeout, only_public=only_public, longest_reply=_LONGEST_REPLY)


def _post(client: HttpClient, target: Target | None, payload: Payload) -> Attempt:
    attempt, began = starting_now(), time.monotonic()
    if target is None:
        # The endpoint's secret cannot be read.
        attempt["problem"] = "unreadable"
        return attempt
    body = to_json(payload, ensure_ascii=True)
    headers = _headers(target, payload["id"], body)
    try:
        attempt["status"] = client.request(target.url, headers, body).status
    except NotPublic:
        attempt["problem"] = "not_public"
    except NotConnected as error:
        attempt["problem"], attempt["cause"] = "not_connected", str(error)[:200].rstrip(".")
    except OSError:
        # The error's text is not kept, as it can quote what the server sent.
        if client.status:
            attempt["status"] = client.status
        else:
            attempt["problem"] = "no_reply"
    attempt["ms"] = round((time.monotonic() - began) * 1000)
    return attempt


def _headers(target: Target, id: str, body: bytes) -> dict[str, str]:
    timestamp = str(int(time.time()))
    signatures = (standard_signature(secret, id, timestamp, body) for secret in target.secrets)
    signed = {"id": id, "timestamp": timestamp, "signature": " ".join(signatures)}
    # Resend's SDK and Anymail know the same three under Svix's names.
    headers = {f"{name}-{key}": signed[key] for name in ("webhook", "svix") for key in signed}
    if (place := urlsplit(target.url)).username is not None:
        login = unquote(f"{place.username}:{place.password or ''}", errors="surrogateescape")
        headers["Authorization"] = basic_login(login)
    return headers | {"Content-Type": "application/json"}
