"""A provider's rate, as evenly spaced slots shared by all workers.

Even spacing keeps bulk mail from using up a whole period's allowance: the next slot is never far
off, and it goes to the most urgent job of that moment.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from app.base.settings import ProviderSettings
from app.providers.pace import pause_left
from app.providers.registry import rate_of

# Slots missed by this much can still be used, or a fast rate could never be reached.
_CATCH_UP = timedelta(milliseconds=50)


@dataclass(frozen=True)
class Slots:
    first: datetime
    spacing: timedelta

    @classmethod
    def of(
        cls, provider: ProviderSettings, next_slot_at: datetime | None, now: datetime
    ) -> "Slots":
        rate = rate_of(provider)
        assert rate, "only a provider with a rate has slots"
        # Stretched by the catch-up, so that no window ever holds more than the limit.
        spacing = (timedelta(seconds=rate.get_expiry()) + _CATCH_UP) / rate.amount
        first = max(next_slot_at, now - _CATCH_UP) if next_slot_at else now
        if pause := pause_left(provider):
            first = max(first, now + timedelta(seconds=pause))
        return cls(first, max(spacing, timedelta.resolution))

    def open_at(self, now: datetime) -> int:
        return max((now - self.first) // self.spacing + 1, 0)

    def after(self, used: int) -> datetime:
        return self.first + self.spacing * used
