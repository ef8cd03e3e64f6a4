"""Keeps one worker's connections from all being spent on a recipient domain that is slow."""

import time
from collections import Counter

from app.dispatch.domains import domain_of
from app.dispatch.in_hand import Assignment, InHand

SLOW_SECONDS = 5.0
_JAMMED_SECONDS = 1.0
# When more domains than this are slow at once, it is the provider that is slow.
_FEW = 3
_MOST_REMEMBERED = 5000


class Stalls:
    def __init__(self, threads: int, in_hand: InHand) -> None:
        self._threads, self._in_hand = threads, in_hand
        # The connections that slow mail may use: three quarters, and never all of several.
        self.share = max(threads - max(threads // 4, 1), 1)
        # When each domain last answered quickly, and those whose last answer was slow.
        self._quick_at: dict[str, float] = {}
        self._was_slow: set[str] = set()

    def note_end(self, assignment: Assignment) -> None:
        assignment.has_ended = True
        if assignment.job is None:
            return
        if len(self._quick_at) + len(self._was_slow) > _MOST_REMEMBERED:
            self._quick_at, self._was_slow = {}, set()
        domain, now = domain_of(assignment.job.recipient), time.monotonic()
        if now - assignment.began_at > SLOW_SECONDS:
            self._was_slow.add(domain)
        else:
            self._was_slow.discard(domain)
            self._quick_at[domain] = now

    def room(self, wanted: int) -> tuple[int, frozenset[str]]:
        """How many jobs may be claimed at once, and the domains that get no more for now.

        The slow domains have one share between them. So has a domain that has not answered yet
        while another has, or it would have every connection before it proved slow.
        """
        attempts = self._attempts()
        counts = Counter(domain for domain, _ in attempts)
        if len(attempts) >= self._threads and self.is_jammed():
            # Only the spare connection can be asking.
            return wanted, frozenset(counts)
        unproven = [domain for domain in counts if self._quick_at and domain not in self._quick_at]
        crowded: set[str] = set()
        for group in (self._slow_among(attempts), *([domain] for domain in unproven)):
            if (left := self.share - sum(counts[domain] for domain in group)) <= 0:
                crowded.update(group)
            elif group or self._was_slow:
                wanted = min(wanted, left)
        return wanted, frozenset(crowded)

    def slow(self) -> set[str]:
        """The slow domains, when they have used up their share."""
        slow = self._slow_among(attempts := self._attempts())
        held = sum(domain in slow for domain, _ in attempts)
        return slow if held >= self.share else set()

    def is_jammed(self) -> bool:
        """Every connection waits on a few domains, which gave no warning."""
        since = time.monotonic() - _JAMMED_SECONDS
        stalled = [domain for domain, began in self._attempts() if began < since]
        return len(stalled) >= self._threads and len({*stalled}) <= _FEW

    def _slow_among(self, attempts: list[tuple[str, float]]) -> set[str]:
        since = time.monotonic() - SLOW_SECONDS
        slow = {
            domain
            for domain, began in attempts
            if domain in self._was_slow or (began < since and self._quick_at.get(domain, 0) < since)
        }
        return slow if len(slow) <= _FEW else set()

    def _attempts(self) -> list[tuple[str, float]]:
        """The domain of each mail under way, and when its attempt began."""
        return [(domain_of(job.recipient), one.began_at) for job, one in self._in_hand.under_way()]
