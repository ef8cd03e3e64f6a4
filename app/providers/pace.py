"""What a provider's `ratelimit-*` headers last said. Each process learns from its own replies."""

import re
import time

from limits import RateLimitItem, RateLimitItemPerSecond

from app.base.http import Response
from app.base.settings import ProviderSettings

# Being asked to wait this many seconds is part of being paced. Longer blocks the provider.
LONGEST_PAUSE = 10

# Both by the provider's account; the second by the monotonic clock.
rates: dict[str, RateLimitItem] = {}
_paused_until: dict[str, float] = {}


def learn(provider: ProviderSettings, reply: Response) -> None:
    def number(pattern: str, *names: str) -> int:
        found = re.match(pattern, next(filter(None, map(reply.headers.get, names)), ""))
        return int(found[1]) if found else 0

    if limit := number(r"(\d{1,6})", "ratelimit-limit"):
        window = number(r".*\bw=(\d{1,6})", "ratelimit-policy", "ratelimit-limit")
        rates[provider.account] = RateLimitItemPerSecond(limit, window or 1)
    if reply.status == 429:
        # Something else uses the same allowance, so even spacing is not enough.
        pause = number(r"(\d{1,6})", "retry-after", "ratelimit-reset")
        if pause <= LONGEST_PAUSE:
            _paused_until[provider.account] = time.monotonic() + pause


def pause_left(provider: ProviderSettings) -> float:
    return max(_paused_until.get(provider.account, 0) - time.monotonic(), 0)
