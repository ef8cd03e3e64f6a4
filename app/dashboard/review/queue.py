"""The failed jobs that wait for a person, by cause."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from app.base import db
from app.base.paging import Cursor, cut, newest_first
from app.base.vocabulary import Reason
from app.outbox.models import IS_FAILED, Job
from app.outbox.refusals import Refused, requeue_refusal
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


@dataclass(frozen=True)
class Answer:
    """What the mail server last said to some of a cause's jobs."""

    rule: str
    sentence: str
    count: int


@dataclass(frozen=True)
class Cause:
    reason: Reason
    count: int
    answers: list[Answer]


class Waiting(NamedTuple):
    job: Job
    explanation: str | None
    refusal: Refused | None


def causes(conn: Connection, selection: Selection) -> list[Cause]:
    """The most common first."""
    groups = (Job.reason, Job.last_rule)
    counted = select(*groups, func.count()).where(IS_FAILED, *selection.conditions())
    by_reason: dict[Reason, Counter[str]] = defaultdict(Counter)
    for reason, rule, count in conn.execute(counted.group_by(*groups).order_by(*groups)):
        by_reason[Reason(str(reason))][rule or ""] += count
    found = [Cause(reason, rules.total(), _answers(rules)) for reason, rules in by_reason.items()]
    return sorted(found, key=lambda cause: -cause.count)


def failed_kinds(conn: Connection) -> list[str]:
    return [*conn.scalars(select(Job.kind).where(IS_FAILED).distinct().order_by(Job.kind))]


def maybe_sent_count(conn: Connection, selection: Selection) -> int:
    counted = select(func.count()).where(IS_FAILED, Job.maybe_sent, *selection.conditions())
    return conn.execute(counted).scalar_one()


def newest(
    conn: Connection, selection: Selection, size: int, after: Cursor | None
) -> tuple[list[Waiting], Cursor | None]:
    query = select(Job).where(IS_FAILED, *selection.conditions()).limit(size + 1)
    found = db.fetch(conn, newest_first(query, Job.ended_at, Job.id, after))
    jobs, more = cut(found, size, lambda job: (job.ended_at, job.id))
    return [Waiting(j, explain(j.last_rule or ""), requeue_refusal(conn, j)) for j in jobs], more


def _answers(rules: Counter[str]) -> list[Answer]:
    return [
        Answer(rule, sentence, count)
        for rule, count in rules.most_common()
        if (sentence := explain(rule))
    ]
