"""What happened to one kind of mail in one stretch of time, in a form that can be added up."""

from dataclasses import dataclass, field
from typing import Any

COUNTS = ("created", "without_context", "duplicates_avoided")
HISTOGRAMS = ("queue_time", "time_to_sent")


@dataclass
class Tally:
    created: int = 0
    without_context: int = 0
    duplicates_avoided: int = 0
    # How many mails fell in each bucket of `durations`.
    queue_time: dict[int, int] = field(default_factory=dict)
    time_to_sent: dict[int, int] = field(default_factory=dict)

    def add(self, other: "Tally") -> None:
        for name in COUNTS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for name in HISTOGRAMS:
            mine = getattr(self, name)
            for bucket, count in getattr(other, name).items():
                mine[bucket] = mine.get(bucket, 0) + count

    def as_json(self) -> dict[str, Any]:
        # Two flat lists parse several times faster than an object with numbers for keys.
        return {
            name: [[*value], [*value.values()]] if name in HISTOGRAMS else value
            for name, value in vars(self).items()
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Tally":
        values = stored.copy()
        for name in HISTOGRAMS:
            values[name] = dict(zip(*stored[name], strict=True))
        return cls(**values)
