"""The answer to "I got it twice": each way in which one mail can have left more than once."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from app.dashboard.wording import say, who
from app.languages import N_
from app.outbox.models import Event, Job
from app.vocabulary import Ending, EventType, Status


class Repeat(NamedTuple):
    words: str
    jobs: list[Job]


def repeats_among(conn: Connection, jobs: Sequence[Job]) -> list[Repeat]:
    """`jobs` are one address's, newest first."""
    left = [job for job in jobs if job.status is Status.SENT or job.maybe_sent]
    unsent = {job.id for job in jobs} - {job.id for job in left}
    found = [*_resent(conn, left), *_copied(left, unsent), *_requested_again(left)]
    return sorted(found, key=lambda repeat: repeat.jobs[0].created_at, reverse=True)


def _copied(jobs: Sequence[Job], unsent: set[str]) -> Iterator[Repeat]:
    """The first copy of a mail that never left repeats nothing."""
    first_copies = {job.copy_of: job.id for job in jobs if job.copy_of in unsent}
    for job in jobs:
        if job.copy_of and job.id not in first_copies.values():
            text = N_("Staff sent a copy of an earlier mail on %(at)s.")
            yield Repeat(say(text, at=job.created_at), [job])


def _requested_again(jobs: Sequence[Job]) -> Iterator[Repeat]:
    alike = defaultdict(list)
    for job in jobs:
        if not job.copy_of:
            alike[job.kind, json.dumps(job.variables, sort_keys=True)].append(job)
    for same in alike.values():
        if len(same) > 1:
            text = N_("This mail was requested %(count)s separate times, and each one went out.")
            yield Repeat(say(text, count=len(same)), same)


def _resent(conn: Connection, jobs: Sequence[Job]) -> Iterator[Repeat]:
    doubtful = {job.id: job for job in jobs if job.maybe_sent}
    histories = defaultdict(list)
    query = select(Event).where(Event.job_id.in_(doubtful), Event.type != EventType.ATTEMPT_STARTED)
    for event in conn.execute(query.order_by(Event.id)) if doubtful else ():
        histories[event.job_id].append(event)

    for job_id, events in histories.items():
        handovers = [*filter(_was_handed_over, events)]
        if len({event.attempt for event in handovers}) < 2:
            continue
        requeues = [e for e in events if e.type is EventType.REQUEUED and e.id > handovers[0].id]
        text = N_("An attempt got no answer, so to be safe we sent it again on %(at)s.")
        if requeues:
            text = N_("An attempt got no answer, and %(who)s requeued it on %(at)s.")
        again = requeues[0] if requeues else handovers[-1]
        yield Repeat(say(text, who=who(again.actor), at=again.at), [doubtful[job_id]])


def _was_handed_over(event: Any) -> bool:
    ending = (event.detail or {}).get("ending")
    is_handover = event.type is EventType.SENT or ending in (Ending.UNKNOWN, Ending.ACCEPTED)
    return is_handover and event.attempt is not None
