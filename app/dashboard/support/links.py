"""What became of the link in one of our own accounts' mails."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto

from app.accounts.support import LinkState, links_of
from app.dashboard.support.sentences import Line
from app.dashboard.support.situations import Phase, Situation
from app.outbox.models import Job
from app.vocabulary import Delivery, Status


class LinkFate(StrEnum):
    WORKS = auto()
    USED = auto()
    EXPIRED = auto()
    ENDED = auto()


_SENTENCES = {
    LinkFate.WORKS: "Its link has not been used, and works until {time}.",
    LinkFate.USED: "Its link was used on {time}, and works only once.",
    LinkFate.EXPIRED: "Its link ran out on {time}, unused.",
    LinkFate.ENDED: (
        "Its link stopped working on {time}, when the address was confirmed or the password "
        "changed through another link."
    ),
}


@dataclass(frozen=True)
class Link:
    fate: LinkFate
    at: datetime

    @property
    def line(self) -> Line:
        return Line(_SENTENCES[self.fate], self.at)

    def explains(self, situation: Situation) -> bool:
        """Whether the link's end is the news. It is not, when the mail never arrived."""
        has_arrived = situation in (Phase.ACCEPTED, Delivery.DELIVERED)
        return self.fate is LinkFate.USED or (has_arrived and self.fate is not LinkFate.WORKS)


def links_in(jobs: Collection[Job], now: datetime) -> dict[str, Link | None]:
    """By job id, for the jobs whose link is ours. None while nobody can have received it."""
    with_secrets = {job.id: job for job in jobs if job.has_secrets}
    states = links_of([*with_secrets]) if with_secrets else {}
    return {id: _link(with_secrets[id], state, now) for id, state in states.items()}


def _link(job: Job, state: LinkState, now: datetime) -> Link | None:
    if state.used_at:
        return Link(LinkFate.USED, state.used_at)
    if state.expires_at is None or not (job.status is Status.SENT or job.maybe_sent):
        return None
    if state.ended_at and state.ended_at < state.expires_at:
        return Link(LinkFate.ENDED, state.ended_at)
    return Link(LinkFate.WORKS if now < state.expires_at else LinkFate.EXPIRED, state.expires_at)
