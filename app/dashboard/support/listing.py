"""One page of jobs, newest first, and the indexes that keep it quick however long the history."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Index, func, select, text, tuple_, union

from app.base import db
from app.base.paging import Cursor, cut, older_than
from app.base.vocabulary import Status
from app.dashboard.support.filters import Filters, Sort
from app.dashboard.support.matching import Match, Way
from app.monitoring.definitions import jobs_behind, jobs_of
from app.outbox.models import IS_PENDING, IS_PROCESSING, Job, Recipient, partial_index

PAGE_SIZE = 50
# How many jobs one page reads when no index serves its search.
STRETCH = 200_000

HAS_ENDED = text("ended_at IS NOT NULL")
HAS_REASON = text("reason IS NOT NULL")
_LACKS_CONTEXT = text('user_id IS NULL OR "trigger" IS NULL')

# Partial, so that a usual job enters one as it is queued and one as it ends.
partial_index("ix_jobs_pending", Job.created_at, Job.id, Job.kind, Job.priority, where=IS_PENDING)
partial_index("ix_jobs_ended_kind", Job.kind, Job.created_at, Job.id, where=HAS_ENDED)
partial_index("ix_jobs_unsent_status", Job.status, Job.created_at, Job.id, where=HAS_REASON)
partial_index("ix_jobs_unsent_reason", Job.reason, Job.created_at, Job.id, where=HAS_REASON)
partial_index("ix_jobs_without_context", Job.created_at, where=_LACKS_CONTEXT)
partial_index("ix_jobs_copy_of", Job.copy_of, where=text("copy_of IS NOT NULL"))

# Under a language's collation, the primary key cannot serve LIKE 'ana%'.
Index("ix_recipients_prefix", Recipient.address, postgresql_ops={"address": "text_pattern_ops"})

_UNSENT = (Status.FAILED, Status.CANCELLED)
_FIGURES_OF_PENDING_JOBS = ("backlog", "not_due_yet")
_NEWEST_FIRST = (Job.created_at.desc(), Job.id.desc())
_PLACES = select(Job.created_at, Job.id)
_older_than = partial(older_than, Job.created_at, Job.id)


@dataclass(frozen=True)
class Page:
    jobs: list[Job]
    next: Cursor | None = None
    # The page is short because the walk ended at `next`, not because the matches did.
    is_cut_short: bool = False


def plan_afresh(conn: Connection) -> None:
    """Until the transaction ends. A prepared plan would treat rare and common values alike."""
    if conn.dialect.name == "postgresql":
        custom_plans = func.set_config("plan_cache_mode", "force_custom_plan", True)
        # Compiling a query that stops at its 51st row takes longer than running it.
        conn.execute(select(custom_plans, func.set_config("jit", "off", True)))


def kinds_in_use(conn: Connection) -> list[str]:
    waiting = [select(Job.kind).where(which) for which in (IS_PENDING, IS_PROCESSING)]
    return sorted({*_each_value(conn, Job.kind, HAS_ENDED), *conn.scalars(union(*waiting))})


def sources_in_use(conn: Connection) -> list[str]:
    return [*_each_value(conn, Job.source, Job.source.is_not(None))]


def _each_value(conn: Connection, column: Any, indexed: Any) -> Iterator[str]:
    """One step along the index for each value, where DISTINCT would read all of it."""
    value = ""
    while value := conn.scalar(select(func.min(column)).where(indexed, column > value)) or "":
        yield value


def conditions_of(conn: Connection, filters: Filters, match: Match | None) -> list[Any]:
    return [*_period(filters), *_narrowing(filters, db.now(conn)), *([match.jobs] if match else [])]


def list_jobs(
    conn: Connection, filters: Filters, match: Match | None = None, measure: Any = None
) -> Page:
    """`measure` is the number that `filters.sort` goes by."""
    conditions = conditions_of(conn, filters, match)
    if filters.sort and measure is not None:
        value = measure if filters.sort is Sort.MOST else -measure
        return _by_value(conn, conditions, value, filters.cursor)
    figure = filters.figure
    is_pending = filters.status == Status.PENDING or figure.startswith(_FIGURES_OF_PENDING_JOBS)
    has_small_index = filters.status == Status.PROCESSING or figure == "retry_rate"
    is_rare = filters.reason or filters.status in _UNSENT
    horizon = None

    if match and match.way in (Way.ADDRESS, Way.IDENTIFIER):
        places = _walk(conn, conditions)
    elif (match and not match.is_broad) or has_small_index:
        places = _gather(conn, conditions)
    elif is_pending:
        places = _walk(conn, [*conditions, IS_PENDING])
    elif match and not is_rare:
        places, horizon = _walk_one_stretch(conn, conditions, _period(filters))
    elif filters.kind:
        # The index of kinds holds only jobs that have ended; the others have their own.
        places = _walk(conn, [*conditions, HAS_ENDED])
        if not (filters.status or filters.reason):
            places += _walk(conn, [*conditions, IS_PENDING])
            places += _gather(conn, [*conditions, IS_PROCESSING])
    else:
        places = _walk(conn, conditions)

    places = sorted(set(places), reverse=True)
    shown = [place.key for place in places[:PAGE_SIZE]]
    jobs = db.fetch(conn, select(Job).where(Job.id.in_(shown)).order_by(*_NEWEST_FIRST))
    if len(places) > PAGE_SIZE:
        return Page(jobs, places[PAGE_SIZE - 1])
    return Page(jobs, horizon, is_cut_short=horizon is not None)


def _period(filters: Filters) -> list[ColumnElement[bool]]:
    period = [] if filters.sort else [_older_than(filters.cursor)]
    # A figure has its own idea of which time counts.
    if filters.since and not filters.figure:
        period.append(Job.created_at >= filters.since)
    if filters.until:
        # Nothing happens to a job before it exists, but repeats are dated by their minute.
        slack = timedelta(minutes=1 if filters.figure else 0)
        period.append(Job.created_at < filters.until + slack)
    return period


def _narrowing(filters: Filters, now: datetime) -> list[Any]:
    conditions: list[Any] = jobs_of(filters.kind, filters.source)
    chosen = [(Job.status, filters.status), (Job.reason, filters.reason)]
    conditions += [column == value for column, value in chosen if value]
    if filters.version is not None:
        conditions.append(Job.template_version == filters.version)
    if filters.status in _UNSENT:
        conditions.append(HAS_REASON)
    if filters.figure:
        conditions.append(jobs_behind(filters.figure, filters.since, filters.until or now))
    return conditions


def _by_value(
    conn: Connection, conditions: Sequence[Any], value: Any, after: Cursor | None
) -> Page:
    """No index serves this order: it reads every job behind the figure."""
    query = select(Job).where(*conditions).order_by(value.desc(), Job.id.desc())
    if after:
        reached = conn.scalar(select(value).select_from(Job).where(Job.id == after.key))
        query = query.where(tuple_(value, Job.id) < (reached, after.key))
    found = db.fetch(conn, query.limit(PAGE_SIZE + 1))
    jobs, more = cut(found, PAGE_SIZE, lambda job: (job.created_at, job.id))
    return Page([*jobs], more)


def _walk(conn: Connection, conditions: Sequence[Any]) -> list[Cursor]:
    """Read an index from its newest end until the page is full."""
    query = _PLACES.where(*conditions).order_by(*_NEWEST_FIRST).limit(PAGE_SIZE + 1)
    return [Cursor(*row) for row in conn.execute(query)]


def _gather(conn: Connection, conditions: Sequence[Any]) -> list[Cursor]:
    """Fetch the few jobs that match, then sort them."""
    # OFFSET 0 keeps the planner from walking all history in the hope of an early match.
    found = _PLACES.where(*conditions).offset(0).subquery()
    query = select(found).order_by(found.c.created_at.desc(), found.c.id.desc())
    return [Cursor(*row) for row in conn.execute(query.limit(PAGE_SIZE + 1))]


def _walk_one_stretch(
    conn: Connection, conditions: Sequence[Any], period: Sequence[Any]
) -> tuple[list[Cursor], Cursor | None]:
    """Also returns where it stopped, unless that was the end of history."""
    jobs = _PLACES.where(*period).order_by(*_NEWEST_FIRST)
    if (last := conn.execute(jobs.offset(STRETCH - 1).limit(1)).first()) is None:
        return _walk(conn, conditions), None
    end = Cursor(*last)
    return _walk(conn, [*conditions, Job.created_at >= end.at, ~_older_than(end)]), end
