"""What is wrong with the queue right now. docs/operations.md has an entry for each alert.

`/healthz/queue` is public, so no alert quotes an address or a server's reply.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from humanize import naturaldelta
from sqlalchemy import Connection, func, select

from app import db
from app.content.kinds import Priority
from app.dispatch import breaker
from app.dispatch.heartbeats import SILENT_AFTER, live_workers
from app.dispatch.pauses import EVERYTHING, paused_kinds
from app.outbox.models import IS_FAILED, IS_PENDING, Job
from app.providers.replies.verdicts import explain
from app.settings import Settings
from app.vocabulary import Ending

TOO_OLD = {
    Priority.CRITICAL: timedelta(minutes=2),
    Priority.DEFAULT: timedelta(minutes=15),
    Priority.BULK: timedelta(hours=6),
}
REVIEW_GROWTH = 10
REVIEW_WINDOW = timedelta(hours=1)


@dataclass(frozen=True)
class Alert:
    name: str
    title: str
    what_happened: str
    what_was_tried: str
    what_to_do: str
    stops_mail: bool


def current_alerts(conn: Connection, settings: Settings) -> list[Alert]:
    now = db.now(conn)
    return [
        *_workers(conn),
        *_providers(conn, settings, now),
        *_old_mail(conn, now),
        *_review(conn, now),
    ]


def _workers(conn: Connection) -> Iterator[Alert]:
    workers = live_workers(conn)
    if not workers:
        yield Alert(
            "no_worker",
            "No worker is running",
            f"No worker has reported in the last {naturaldelta(SILENT_AFTER)}.",
            "New mail is being stored, and will go out when a worker starts.",
            "Start `acuse worker` (on Heroku: `heroku ps:scale worker=1`). If it stops again, "
            "read its log and run `acuse doctor`.",
            stops_mail=True,
        )
    elif not any(worker.reaches_redis for worker in workers):
        yield Alert(
            "redis_down",
            "Redis cannot be reached",
            "No worker can reach Redis.",
            "The workers are asking the database for mail instead, so it leaves a little later.",
            "Check the Redis service and REDIS_URL. Nothing needs requeueing.",
            stops_mail=False,
        )


def _providers(conn: Connection, settings: Settings, now: datetime) -> Iterator[Alert]:
    states = breaker.states(conn)
    blocked = [p for p in settings.providers if breaker.is_blocked(states.get(p.role))]
    has_way_out = len(blocked) < len(settings.providers)
    for provider in blocked:
        state = states[provider.role]
        is_throttled = state.last_ending is Ending.THROTTLED
        yield Alert(
            f"breaker_open:{provider.role}",
            f"The {provider.role} mail provider is "
            + ("throttling us" if is_throttled else "not taking mail"),
            f"It has been blocked for {naturaldelta(now - (state.blocked_since or now))}. "
            + (explain(state.last_rule or "") or ""),
            f"Probes that failed since: {state.failed_probes}. It is probed again at least once a "
            "minute. Meanwhile mail "
            + ("goes to the other provider." if has_way_out else "waits, and only probes try it."),
            f"Lower {provider.prefix}RATE_LIMIT, or ask the provider for a higher quota."
            if is_throttled
            else "Run `acuse doctor`, which names the setting to mend, and check the provider's "
            "status page.",
            stops_mail=not has_way_out,
        )


def _old_mail(conn: Connection, now: datetime) -> Iterator[Alert]:
    paused = paused_kinds(conn)
    if EVERYTHING in paused:
        return
    for priority, limit in TOO_OLD.items():
        oldest = conn.scalar(
            select(Job.next_attempt_at)
            .where(IS_PENDING, Job.priority == int(priority), Job.kind.not_in(paused))
            .where(Job.next_attempt_at < now - limit)
            .order_by(Job.next_attempt_at)
            .limit(1)
        )
        if oldest is not None:
            yield Alert(
                "mail_too_old",
                "Mail is waiting too long",
                f"A mail of {priority.name.lower()} priority has been due for "
                f"{naturaldelta(now - oldest)}; the limit is {naturaldelta(limit)}.",
                "Workers take the most urgent mail first, and this one keeps its place.",
                "Mend any other alert first. If there is none, raise WORKER_CONCURRENCY or "
                "MAIL_RATE_LIMIT, or add a worker.",
                stops_mail=True,
            )
            return


def _review(conn: Connection, now: datetime) -> Iterator[Alert]:
    recent = select(func.count()).select_from(Job)
    count = conn.execute(recent.where(IS_FAILED, Job.ended_at > now - REVIEW_WINDOW)).scalar_one()
    if count >= REVIEW_GROWTH:
        yield Alert(
            "review_growing",
            "The review queue is growing",
            f"{count:,} mails failed in the last hour and are waiting for a person.",
            "Each was retried as far as its failure allows.",
            "Open /ops/review, mend the most common cause, then requeue or dismiss its mails.",
            stops_mail=False,
        )
