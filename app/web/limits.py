"""Rate limits for forms, counted in Redis, and in each process's memory while Redis is away."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_network

import limits
from flask import Flask, current_app, request
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import MovingWindowRateLimiter, RateLimiter
from redis import RedisError
from werkzeug.exceptions import TooManyRequests

from app.dispatch.runtime import runtime

_REST_AFTER_FAILURE = 5.0
_LONGEST_STEP = 50
_Rates = list[limits.RateLimitItem]


class _Counters:
    def __init__(self, app: Flask) -> None:
        pool = runtime(app).wakeups.redis.connection_pool
        self._shared = MovingWindowRateLimiter(RedisStorage("redis://", connection_pool=pool))
        self._own = MovingWindowRateLimiter(MemoryStorage())
        self._resting_until = 0.0
        self._counted_ahead: dict[tuple[str, ...], Iterator[int]] = {}

    def hit(self, rates: str, *keys: str) -> int:
        """A high limit is counted a hundredth at a time, which spares most calls to Redis."""
        if next(self._counted_ahead.get(keys, iter(())), None):
            return 0
        parsed = limits.parse_many(rates)
        step = max(min(_LONGEST_STEP, *(rate.amount // 100 for rate in parsed)), 1)
        wait = self._count(parsed, keys, step)
        if step > 1 and not wait:
            self._counted_ahead[keys] = iter(range(1, step))
        return wait

    def _count(self, rates: _Rates, keys: tuple[str, ...], step: int) -> int:
        if time.monotonic() >= self._resting_until:
            try:
                return _hit(self._shared, rates, keys, step)
            except RedisError:
                self._resting_until = time.monotonic() + _REST_AFTER_FAILURE
        return _hit(self._own, rates, keys, step)


def _hit(limiter: RateLimiter, rates: _Rates, keys: tuple[str, ...], step: int) -> int:
    for rate in rates:
        if not limiter.hit(rate, *keys, cost=step):
            return max(round(limiter.get_window_stats(rate, *keys).reset_time - time.time()), 1)
    return 0


def init_app(app: Flask) -> None:
    app.extensions["acuse.limits"] = _Counters(app)


def seconds_to_wait(rates: str, action: str, who: str) -> int:
    """Count one `action` by `who` against `rates` ("5/minute;30/hour"). 0 means go ahead."""
    counters: _Counters = current_app.extensions["acuse.limits"]
    # Redis holds no address.
    return counters.hit(rates, action, hashlib.sha256(who.encode()).hexdigest()[:32])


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
