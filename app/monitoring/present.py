"""The queue as it stands now: backlog, mail that waits for a person, workers and providers."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime
from enum import StrEnum, auto
from typing import Any

from sqlalchemy import Connection, Row, func, select

from app.base.languages import N_
from app.base.settings import ProviderSettings, Settings
from app.base.vocabulary import Ending, Reason
from app.content.kinds import Priority
from app.dispatch import breaker
from app.dispatch.heartbeats import live_workers
from app.dispatch.models import ProviderState
from app.dispatch.pauses import paused_kinds
from app.monitoring.definitions import jobs_behind, jobs_of
from app.outbox.models import IS_FAILED, IS_PROCESSING, Job
from app.providers.replies.verdicts import explain

PROVIDER_ROLES = {"primary": N_("primary"), "fallback": N_("fallback"), "bulk": N_("bulk")}


class Health(StrEnum):
    WORKING = auto()
    # It has just failed, but not often enough to be blocked.
    FALTERING = auto()
    THROTTLED = auto()
    BLOCKED = auto()


@dataclass(frozen=True)
class Backlog:
    due: int
    oldest_seconds: float | None


@dataclass(frozen=True)
class Worker:
    name: str
    started_at: datetime
    seen_at: datetime
    threads: int
    in_hand: int
    reaches_redis: bool


@dataclass(frozen=True)
class ProviderHealth:
    role: str
    provider: str
    server: str
    state: Health
    blocked_since: datetime | None = None
    next_probe_at: datetime | None = None
    cause: str | None = None


@dataclass(frozen=True)
class Present:
    backlog: Backlog
    backlog_by_priority: dict[str, Backlog]
    backlog_by_kind: dict[str, Backlog]
    not_due_yet: int
    processing: int
    # Failed jobs by reason, however old.
    in_review: dict[Reason, int]
    paused: list[str]
    workers: list[Worker]
    providers: list[ProviderHealth]

    @property
    def threads(self) -> int:
        return sum(worker.threads for worker in self.workers)


def present(
    conn: Connection,
    settings: Settings,
    now: datetime,
    kind: str | None = None,
    source: str | None = None,
) -> Present:
    """With `source` or `kind`, every count is theirs, but `backlog_by_kind` keeps all kinds."""
    chosen = jobs_of(kind, source)
    due = conn.execute(
        select(Job.priority, Job.kind, func.count().label("jobs"))
        .add_columns(func.min(Job.next_attempt_at).label("oldest"))
        .where(jobs_behind("backlog", None, now), *jobs_of(source=source))
        .group_by(Job.priority, Job.kind)
    ).all()
    wanted = [row for row in due if kind in (None, row.kind)]
    count = select(func.count()).select_from(Job).where(*chosen)
    failed = select(Job.reason, func.count()).where(IS_FAILED, *chosen).group_by(Job.reason)
    states = breaker.states(conn)
    return Present(
        backlog=_backlog(wanted, now),
        backlog_by_priority={
            priority.name.lower(): _backlog([r for r in wanted if r.priority == priority], now)
            for priority in Priority
        },
        backlog_by_kind={
            name: _backlog([row for row in due if row.kind == name], now)
            for name in sorted({row.kind for row in due})
        },
        not_due_yet=conn.execute(count.where(jobs_behind("not_due_yet", None, now))).scalar_one(),
        processing=conn.execute(count.where(IS_PROCESSING)).scalar_one(),
        in_review={reason: jobs for reason, jobs in conn.execute(failed) if reason},
        paused=sorted(paused_kinds(conn)),
        workers=[_worker(row) for row in live_workers(conn)],
        providers=[_health(each, states.get(each.role)) for each in settings.providers],
    )


def _worker(beat: Row[*tuple[Any, ...]]) -> Worker:
    return Worker(**{field.name: getattr(beat, field.name) for field in fields(Worker)})


def _backlog(rows: Sequence[Row[*tuple[Any, ...]]], now: datetime) -> Backlog:
    oldest = max(((now - row.oldest).total_seconds() for row in rows), default=None)
    return Backlog(sum(row.jobs for row in rows), oldest and round(oldest, 3))


def _health(provider: ProviderSettings, state: ProviderState | None) -> ProviderHealth:
    names = (provider.role, provider.name, provider.place)
    if state is None or not (breaker.is_blocked(state) or state.faults_in_a_row):
        return ProviderHealth(*names, Health.WORKING)
    health = Health.FALTERING
    if breaker.is_blocked(state):
        health = Health.THROTTLED if state.last_ending is Ending.THROTTLED else Health.BLOCKED
    cause = explain(state.last_rule or "")
    return ProviderHealth(*names, health, state.blocked_since, state.next_probe_at, cause)
