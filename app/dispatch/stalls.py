"""Keeps one worker's connections from all being spent on a recipient domain that is slow."""

import time
from collections import Counter
from collections.abc import Iterable

from app.dispatch.domains import domain_of
from app.outbox.attempts import ClaimedJob, Lease

SLOW_SECONDS = 5.0
_JAMMED_SECONDS = 1.0
# When more domains than this are slow at once, it is the provider that is slow.
_FEW = 3
_MOST_REMEMBERED = 5000


class Stalls:
    """Any thread may call it: each method works on copies, or makes one-step changes."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._share = max(threads - max(threads // 4, 1), 1)
        self._in_hand: dict[Lease, tuple[str, float]] = {}
        # When each domain last answered quickly, and those whose last answer was slow.
        self._quick_at: dict[str, float] = {}
        self._slow: set[str] = set()

    def begin(self, jobs: Iterable[ClaimedJob]) -> None:
        now = time.monotonic()
        self._in_hand.update({job.lease: (domain_of(job.recipient), now) for job in jobs})

    def end(self, lease: Lease) -> None:
        if lease not in self._in_hand:
            return
        domain, began = self._in_hand.pop(lease)
        if len(self._quick_at) + len(self._slow) > _MOST_REMEMBERED:
            self._quick_at, self._slow = {}, set()
        if (now := time.monotonic()) - began > SLOW_SECONDS:
            self._slow.add(domain)
        else:
            self._slow.discard(domain)
            self._quick_at[domain] = now

    def room(self, wanted: int) -> tuple[int, frozenset[str]]:
        """How many jobs may be claimed at once, and the domains that get no more for now.

        The slow domains have three quarters of the connections between them. So has a domain that
        has not answered yet while another has, or it would have them all before it proved slow.
        """
        counts = Counter(domain for domain, _ in self._in_hand.copy().values())
        if self.is_jammed():
            # Only the spare connection can be asking.
            return wanted, frozenset(counts)
        unproven = [domain for domain in counts if self._quick_at and domain not in self._quick_at]
        crowded: set[str] = set()
        for group in (self._slow_in_hand(), *([domain] for domain in unproven)):
            if (left := self._share - sum(counts[domain] for domain in group)) <= 0:
                crowded.update(group)
            elif group or self._slow:
                wanted = min(wanted, left)
        return wanted, frozenset(crowded)

    def slow(self) -> set[str]:
        """The slow domains, when they have used up their share."""
        slow = self._slow_in_hand()
        held = sum(domain in slow for domain, _ in self._in_hand.copy().values())
        return slow if held >= self._share else set()

    def is_jammed(self) -> bool:
        """Every connection waits on a few domains, which gave no warning."""
        in_hand = self._in_hand.copy().values()
        since = time.monotonic() - _JAMMED_SECONDS
        stalled = [domain for domain, began in in_hand if began < since]
        return len(stalled) >= self._threads and len({*stalled}) <= _FEW

    def _slow_in_hand(self) -> set[str]:
        since = time.monotonic() - SLOW_SECONDS
        slow = {
            domain
            for domain, began in self._in_hand.copy().values()
            if domain in self._slow or (began < since and self._quick_at.get(domain, 0) < since)
        }
        return slow if len(slow) <= _FEW else set()
