"""What a worker process has claimed, from the claim's commit until the outcome's."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from app.base.settings import ProviderSettings
from app.outbox.attempts import ClaimedJob, Lease


@dataclass(eq=False)
class Assignment:
    provider: ProviderSettings
    # None for a probe while no mail is due: the worker only connects and logs in.
    job: ClaimedJob | None
    is_probe: bool = False
    # The provider has faults on record, which a success must clear.
    is_suspect: bool = False
    began_at: float = field(default_factory=time.monotonic)
    # Its connection is free again, though its outcome may not be written yet.
    has_ended: bool = False


class InHand:
    """Any thread may call it: each method works on a copy, or makes a one-step change."""

    def __init__(self) -> None:
        self._assignments: set[Assignment] = set()

    def __len__(self) -> int:
        return len(self._assignments)

    def add(self, assignments: Iterable[Assignment]) -> None:
        self._assignments.update(assignments)

    def remove(self, assignment: Assignment) -> None:
        self._assignments.discard(assignment)

    def leases(self) -> list[Lease]:
        return [one.job.lease for one in self._assignments.copy() if one.job]

    def under_way(self) -> list[tuple[ClaimedJob, Assignment]]:
        """The mails that are using a connection."""
        return [(one.job, one) for one in self._assignments.copy() if one.job and not one.has_ended]
