"""Every rate limit. It is counted in Redis, and in each process's memory while Redis is away."""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address, ip_network

from flask import Flask, current_app, request
from limits import RateLimitItem, parse_many
from limits.storage import MemoryStorage, RedisStorage
from limits.strategies import MovingWindowRateLimiter, RateLimiter
from redis import RedisError
from werkzeug.exceptions import TooManyRequests

from app.dispatch.wakeups import wakeups_of
from app.runtime.installation import runtime

_REST_AFTER_FAILURE = 5.0


@dataclass
class _Counters:
    shared: RateLimiter
    own: RateLimiter
    resting_until: float = 0.0


def init_app(app: Flask) -> None:
    redis = RedisStorage("redis://", connection_pool=wakeups_of(app).redis.connection_pool)
    shared, own = MovingWindowRateLimiter(redis), MovingWindowRateLimiter(MemoryStorage())
    app.extensions["acuse.limits"] = _Counters(shared, own)


@dataclass(frozen=True)
class Limit:
    action: str
    # Such as "5/minute;30/hour".
    rates: str
    # Counted in memory too, so that an outage or a flush of Redis gives no fresh allowance.
    outlasts_redis: bool = False

    def count(self, who: str) -> None:
        """For a public form, whose limits RATELIMIT_ENABLED turns off."""
        if runtime().settings.ratelimit_enabled and (wait := self.take(who)):
            raise TooManyRequests(retry_after=wait)

    def take(self, who: str) -> int:
        """Counts one use and gives 0, or gives the seconds to wait. A refusal is not counted."""
        return self._ask(who, lambda limiter, rate, key: limiter.hit(rate, *key))

    def seconds_to_wait(self, who: str) -> int:
        """As `take`, but it counts nothing."""
        return self._ask(who, lambda limiter, rate, key: limiter.test(rate, *key))

    def forget(self, who: str) -> None:
        self._ask(who, lambda limiter, rate, key: limiter.clear(rate, *key))

    def _ask(
        self, who: str, allows: Callable[[RateLimiter, RateLimitItem, list[str]], bool | None]
    ) -> int:
        counters: _Counters = current_app.extensions["acuse.limits"]
        # Redis holds no address.
        key = [self.action, hashlib.sha256(who.encode()).hexdigest()[:32]]

        def wait_in(limiter: RateLimiter) -> int:
            for rate in parse_many(self.rates):
                if allows(limiter, rate, key) is False:
                    free_at = limiter.get_window_stats(rate, *key).reset_time
                    return max(round(free_at - time.time()), 1)
            return 0

        if time.monotonic() >= counters.resting_until:
            try:
                if (wait := wait_in(counters.shared)) or not self.outlasts_redis:
                    return wait
            except RedisError:
                counters.resting_until = time.monotonic() + _REST_AFTER_FAILURE
        return wait_in(counters.own)


def of_api_keys() -> Limit:
    return Limit("api", str(runtime().settings.api_rate_limit))


def client() -> str:
    address = request.remote_addr or ""
    with suppress(ValueError):
        parsed = IPv6Address(address)
        # One IPv6 subscriber has a whole /64.
        return str(parsed.ipv4_mapped or ip_network((int(parsed), 64), strict=False))
    return address
