"""Rate limits for forms, counted in Redis, and in each process's memory while Redis is away."""

import hashlib
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_network
from threading import Semaphore

import limits
from flask import Flask, current_app, request
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import MovingWindowRateLimiter, RateLimiter
from redis import RedisError
from werkzeug.exceptions import TooManyRequests

from app.dispatch.wakeups import wakeups_of
from app.runtime.installation import runtime

_REST_AFTER_FAILURE = 5.0
_MOST_COUNTED_AT_ONCE = 50


class _Counters:
    def __init__(self, app: Flask) -> None:
        pool = wakeups_of(app).redis.connection_pool
        self._shared = MovingWindowRateLimiter(RedisStorage("redis://", connection_pool=pool))
        self._own = MovingWindowRateLimiter(MemoryStorage())
        self._resting_until = 0.0
        # By API key: the requests that are counted already, and have not come yet.
        self.counted_ahead: dict[str, Semaphore] = defaultdict(lambda: Semaphore(0))

    def hit(self, rates: str, keys: tuple[str, ...], count: int) -> int:
        if time.monotonic() >= self._resting_until:
            try:
                return _hit(self._shared, rates, keys, count)
            except RedisError:
                self._resting_until = time.monotonic() + _REST_AFTER_FAILURE
        return _hit(self._own, rates, keys, count)


def _hit(limiter: RateLimiter, rates: str, keys: tuple[str, ...], count: int) -> int:
    for rate in limits.parse_many(rates):
        if not limiter.hit(rate, *keys, cost=count):
            return max(round(limiter.get_window_stats(rate, *keys).reset_time - time.time()), 1)
    return 0


def init_app(app: Flask) -> None:
    app.extensions["acuse.limits"] = _Counters(app)


def seconds_to_wait(rates: str, action: str, who: str, count: int = 1) -> int:
    """Count an `action` by `who` against `rates` ("5/minute;30/hour"). 0 means go ahead."""
    counters: _Counters = current_app.extensions["acuse.limits"]
    # Redis holds no address.
    return counters.hit(rates, (action, hashlib.sha256(who.encode()).hexdigest()[:32]), count)


def seconds_for_key_to_wait(key_id: str) -> int:
    """Against API_RATE_LIMIT, a hundredth of it at a time: that spares most calls to Redis."""
    counters: _Counters = current_app.extensions["acuse.limits"]
    if counters.counted_ahead[key_id].acquire(blocking=False):
        return 0
    rate = runtime().settings.api_rate_limit
    count = min(rate.amount // 100 or 1, _MOST_COUNTED_AT_ONCE)
    wait = seconds_to_wait(str(rate), "api", key_id, count)
    if not wait and count > 1:
        # Added to what other threads have counted meanwhile.
        counters.counted_ahead[key_id].release(count - 1)
    return wait


@dataclass(frozen=True)
class Limit:
    """A limit on a public form. docs/accounts.md lists them."""

    action: str
    rates: str

    def count(self, who: str) -> None:
        is_on = runtime().settings.ratelimit_enabled
        if is_on and (wait := seconds_to_wait(self.rates, self.action, who)):
            raise TooManyRequests(retry_after=wait)


def client() -> str:
    address = request.remote_addr or ""
    with suppress(ValueError):
        parsed = IPv6Address(address)
        # One IPv6 subscriber has a whole /64.
        return str(parsed.ipv4_mapped or ip_network((int(parsed), 64), strict=False))
    return address
