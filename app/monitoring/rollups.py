"""Writes the rollups, and reads a window from them and from the jobs at its two edges.

A rollup sums up a span of time: at most 2 minutes, an hour, 6 hours or a day, the steps of the four
charts. Each stretch of time is added once, in order, to one span of every size, so spans nest. A
gap between two spans is time in which nothing happened.
"""

from collections import defaultdict
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, Connection, Engine, delete, func, insert, select, text, update

from app.base import db
from app.base.settings import Settings
from app.monitoring.definitions import duplicate_requests, jobs_of, within
from app.monitoring.models import Rollup
from app.monitoring.scans import Cells, scan
from app.monitoring.tallies import ROLLED_UP, Tally
from app.monitoring.windows import DAY, HOUR, MONTH, WINDOWS, Stretch, step_start
from app.outbox.models import Job, SkippedRequest

# A job is dated a moment before it is committed, so the latest minutes may still gain jobs.
SETTLES_AFTER = timedelta(minutes=2)
_ADVISORY_LOCK = 0x726F6C6C
_OLDEST_WRITER = text(
    "SELECT min(xact_start) FROM pg_stat_activity"
    " WHERE datname = current_database() AND backend_xid IS NOT NULL"
)


def roll_up(engine: Engine, settings: Settings) -> bool:
    """Roll up at most an hour. True while more may be left."""
    with engine.begin() as conn:
        if not _take_turn(conn):
            return False
        now = db.now(conn)
        oldest = now - min(MONTH.length, timedelta(days=settings.retention_days))
        conn.execute(delete(Rollup).where((Rollup.starts_at < oldest) | ~_is_current(now)))
        stretch = _next_stretch(conn, oldest, now)
        if stretch is not None:
            _add_to_spans(conn, stretch)
        return stretch is not None


def read(conn: Connection, stretch: Stretch, source: str | None) -> Cells:
    """The facts of a stretch that ends now: of all mail, or of one source's."""
    only = jobs_of(source=source)
    chosen = select(Rollup).where(Rollup.id.in_(_widest_spans(conn, stretch)))
    spans = conn.execute(chosen.order_by(Rollup.starts_at)).all()
    cells: Cells = defaultdict(Tally)
    for span in spans:
        for name, stored in span.tallies.items():
            kind, _, its_source = name.partition(" ")
            if not source or source == its_source:
                cells[stretch.step_of(span.starts_at), kind, its_source].add_json(stored)
    if spans:
        scan(conn, stretch._replace(until=spans[0].starts_at), ROLLED_UP, cells, *only)
        stretch = stretch._replace(since=spans[-1].ends_at)
    return scan(conn, stretch, ROLLED_UP, cells, *only)


def _widest_spans(conn: Connection, stretch: Stretch) -> list[int]:
    """The ids of the fewest spans that cover the stretch, none wider than its step."""
    spans = conn.execute(
        select(Rollup.id, Rollup.starts_at, Rollup.ends_at)
        .where(within(Rollup.starts_at, stretch.since, stretch.until), _is_current(stretch.until))
        .where(Rollup.step_seconds <= stretch.step.total_seconds())
        .order_by(Rollup.starts_at, Rollup.step_seconds.desc())
    )
    chosen, covered = [], stretch.since
    for id, starts_at, ends_at in spans.all():
        if starts_at >= covered:
            chosen.append(id)
            covered = ends_at
    return chosen


def _is_current(now: datetime) -> ColumnElement[bool]:
    """Spans of 2 minutes serve only the last hour."""
    is_coarse = Rollup.step_seconds > int(HOUR.step.total_seconds())
    return is_coarse | (Rollup.starts_at >= now - HOUR.length)


def _take_turn(conn: Connection) -> bool:
    if conn.dialect.name == "sqlite":
        # With the write lock held, no other writer is under way either.
        conn.execute(db.locking(conn, select(Rollup.id).limit(1)))
        return True
    return bool(conn.scalar(select(func.pg_try_advisory_xact_lock(_ADVISORY_LOCK))))


def _settled_until(conn: Connection, now: datetime) -> datetime:
    # A caller's transaction may stay open for long, and commit jobs dated at its start.
    writer = conn.scalar(_OLDEST_WRITER) if conn.dialect.name == "postgresql" else None
    return min(now, writer or now) - SETTLES_AFTER


def _next_stretch(conn: Connection, oldest: datetime, now: datetime) -> Stretch | None:
    """The next step with mail in it that has no rollup: 2 minutes, or an hour when catching up."""
    settled = _settled_until(conn, now)
    # Not from `oldest` itself: that span would be dropped, and written again, on every call.
    first_whole_hour = step_start(oldest, DAY.step) + DAY.step
    start = conn.scalar(select(func.max(Rollup.ends_at))) or first_whole_hour
    times = (Job.created_at, Job.first_attempt_at, Job.sent_at)
    firsts = [select(func.min(time)).where(within(time, start, None)) for time in times]
    firsts.append(select(func.min(SkippedRequest.minute)).where(duplicate_requests(start, None)))
    first = min(filter(None, map(conn.scalar, firsts)), default=None)
    if first is None:
        return None
    is_old = step_start(first, DAY.step) + DAY.step <= now - HOUR.length
    step = DAY.step if is_old else HOUR.step
    since = step_start(first, step)
    return Stretch(max(since, start), since + step, step) if since + step <= settled else None


def _add_to_spans(conn: Connection, stretch: Stretch) -> None:
    news = scan(conn, stretch, ROLLED_UP, defaultdict(Tally))
    steps = [window.step for window in WINDOWS.values() if window.step >= stretch.step]
    may_extend = True
    for step in reversed(steps):
        seconds = int(step.total_seconds())
        spans = select(Rollup).filter_by(step_seconds=seconds).order_by(Rollup.starts_at.desc())
        latest = conn.execute(spans.limit(1)).first() if may_extend else None
        if latest and latest.starts_at < step_start(stretch.since, step):
            latest = None
        # A new span starts new ones inside it too, so that they always nest.
        may_extend = latest is not None

        sums: dict[str, Tally] = defaultdict(Tally)
        for name, stored in (latest.tallies if latest else {}).items():
            sums[name].add_json(stored)
        for (_, kind, source), tally in news.items():
            sums[f"{kind} {source}" if source else kind].add(tally)
        values = {"ends_at": stretch.until, "tallies": {k: t.as_json() for k, t in sums.items()}}
        if latest:
            conn.execute(update(Rollup).where(Rollup.id == latest.id).values(values))
        else:
            new = insert(Rollup).values(step_seconds=seconds, starts_at=stretch.since)
            conn.execute(new.values(values))
