"""Mail that a busy worker has claimed a moment ahead, so that no connection waits for a claim.

It holds what the connections will take in the next few hundredths of a second, going by the last
second. A quiet or slow worker therefore holds nothing.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Iterable

from app.dispatch.claims import Assignment

SECONDS_AHEAD = 0.03
# Any longer, and the connections have stalled: another worker may do better.
LONGEST_WAIT = 0.5
_PACE_SECONDS = 1.0
# About one mail's work, and the largest share of the time between two starts that it may take.
_GAP = 0.004
_GAPS_SHARE = 0.6


class ClaimedAhead:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._lock = threading.Lock()
        # Most urgent first, each with the time at which it is overdue.
        self._waiting: list[tuple[Assignment, float]] = []
        self._claimed_at: deque[float] = deque()
        self._resting_until = 0.0
        self._next_start = 0.0

    def __len__(self) -> int:
        return len(self._waiting)

    def note_claims(self, count: int) -> None:
        self._claimed_at.extend([time.monotonic()] * count)

    def pace(self) -> float:
        """Mails a second."""
        since = time.monotonic() - _PACE_SECONDS
        with self._lock:
            while self._claimed_at and self._claimed_at[0] < since:
                self._claimed_at.popleft()
            return len(self._claimed_at) / _PACE_SECONDS

    def is_busy(self) -> bool:
        return self.pace() * SECONDS_AHEAD >= 1

    def keep_apart(self) -> None:
        """Threads that start together share the GIL, so each waits for the work of all.

        If the provider's delay is even, they then come back together, again and again.
        """
        gap = min(_GAP, _GAPS_SHARE / max(self.pace(), 1)) if self.is_busy() else 0
        with self._lock:
            now = time.monotonic()
            wait = max(self._next_start - now, 0)
            self._next_start = now + wait + gap
        if wait:
            time.sleep(wait)

    def room(self, in_hand: int) -> int:
        """How many more to claim. No more while a thread is idle, as any worker's could be."""
        if time.monotonic() < self._resting_until or in_hand - len(self) < self._threads:
            return 0
        return max(min(int(self.pace() * SECONDS_AHEAD), self._threads) - len(self), 0)

    def add(self, assignments: Iterable[Assignment]) -> None:
        until = time.monotonic() + LONGEST_WAIT
        with self._lock:
            self._waiting += [(assignment, until) for assignment in assignments]
            self._waiting.sort(key=lambda waiting: waiting[0].priority)

    def take(self) -> Assignment | None:
        with self._lock:
            if self._waiting and self._is_fresh(self._waiting[0][1]):
                return self._waiting.pop(0)[0]
            return None

    def rest(self) -> None:
        """Make all that waits overdue, and whatever a claim under way adds."""
        with self._lock:
            self._resting_until = max(self._resting_until, time.monotonic() + _PACE_SECONDS)

    def close(self) -> None:
        with self._lock:
            self._resting_until = math.inf

    def take_overdue(self) -> list[Assignment]:
        with self._lock:
            overdue = [waiting for waiting in self._waiting if not self._is_fresh(waiting[1])]
            for waiting in overdue:
                self._waiting.remove(waiting)
        if overdue:
            self.rest()
        return [assignment for assignment, _ in overdue]

    def _is_fresh(self, until: float) -> bool:
        return self._resting_until <= time.monotonic() < until
