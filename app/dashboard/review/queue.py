"""The failed jobs that wait for a person, by cause."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from app.base import db
from app.base.languages import N_
from app.base.paging import Cursor, cut, newest_first
from app.base.vocabulary import Reason
from app.outbox.models import IS_FAILED, Job
from app.outbox.newer import HAS_STAND_IN
from app.outbox.refusals import CAUTIONS, RequeueCheck, check_requeue
from app.providers.replies.verdicts import explain


@dataclass(frozen=True)
class Selection:
    """Failed jobs that match every field given."""

    reason: Reason | None = None
    kind: str = ""
    rule: str = ""
    ids: tuple[str, ...] = ()
    failed_by: datetime | None = None

    def conditions(self) -> list[ColumnElement[bool]]:
        equal = {Job.reason: self.reason, Job.kind: self.kind, Job.last_rule: self.rule}
        conditions = [column == value for column, value in equal.items() if value]
        if self.ids:
            conditions.append(Job.id.in_(self.ids))
        if self.failed_by:
            conditions.append(Job.ended_at <= self.failed_by)
        return conditions


class Cause(NamedTuple):
    reason: Reason
    jobs: int
    # What the mail server last said, the most common first: its rule, in words, and to how many.
    answers: list[tuple[str, str, int]]


class Waiting(NamedTuple):
    job: Job
    explanation: str | None
    check: RequeueCheck


def causes(conn: Connection, selection: Selection) -> list[Cause]:
    """The most common first."""
    groups = (Job.reason, Job.last_rule)
    counted = select(*groups, func.count()).where(IS_FAILED, *selection.conditions())
    by_reason: dict[Reason, Counter[str]] = defaultdict(Counter)
    for reason, rule, count in conn.execute(counted.group_by(*groups).order_by(*groups)):
        by_reason[Reason(str(reason))][rule or ""] += count
    found = [Cause(reason, rules.total(), _answers(rules)) for reason, rules in by_reason.items()]
    return sorted(found, key=lambda cause: -cause.jobs)


def failed_kinds(conn: Connection) -> list[str]:
    return [*conn.scalars(select(Job.kind).where(IS_FAILED).distinct().order_by(Job.kind))]


def requeue_notes(conn: Connection, selection: Selection) -> dict[str, int]:
    """What to know before requeueing them all: each sentence, and of how many jobs it is true."""
    left_out = N_("A newer mail stands in, so this will stay in review.")
    notes = {left_out: HAS_STAND_IN} | {why: it & ~HAS_STAND_IN for why, it in CAUTIONS.items()}
    counted = select(func.count(Job.id)).where(IS_FAILED, *selection.conditions())
    return {note: count for note, it in notes.items() if (count := conn.scalar(counted.where(it)))}


def newest(
    conn: Connection, selection: Selection, size: int, after: Cursor | None
) -> tuple[list[Waiting], Cursor | None]:
    query = select(Job).where(IS_FAILED, *selection.conditions()).limit(size + 1)
    found = db.fetch(conn, newest_first(query, Job.ended_at, Job.id, after))
    jobs, more = cut(found, size, lambda job: (job.ended_at, job.id))
    return [Waiting(j, explain(j.last_rule or ""), check_requeue(conn, j)) for j in jobs], more


def _answers(rules: Counter[str]) -> list[tuple[str, str, int]]:
    return [(rule, words, jobs) for rule, jobs in rules.most_common() if (words := explain(rule))]
