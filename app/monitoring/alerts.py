"""What is wrong with the queue right now. docs/operations.md has an entry for each alert.

`/healthz/queue` shows anyone an alert's name, title and what to do: keep particulars out of those.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select

from app.base import db
from app.base.languages import N_, together
from app.base.settings import Settings
from app.base.vocabulary import Ending
from app.content.kinds import Priority
from app.content.rendering import renderer_for
from app.dispatch import breaker, domains, due
from app.dispatch.heartbeats import SILENT_AFTER, is_smtpd_silent, live_workers
from app.dispatch.pauses import EVERYTHING, paused_kinds
from app.dispatch.stalls import SLOW_SECONDS
from app.feedback.sources import mailbox_down_for
from app.monitoring import outcome_alerts
from app.monitoring.definitions import PRIORITIES, Alert
from app.monitoring.present import PROVIDER_ROLES
from app.monitoring.room import has_room
from app.outbox.models import IS_FAILED, IS_PENDING, Job
from app.providers.replies.verdicts import explain

TOO_OLD = {
    Priority.CRITICAL: timedelta(minutes=2),
    Priority.DEFAULT: timedelta(minutes=15),
    Priority.BULK: timedelta(hours=6),
}
REVIEW_GROWTH = 10
REVIEW_WINDOW = timedelta(hours=1)


DATABASE_DOWN = Alert(
    "database_down",
    N_("The database is not answering"),
    N_("Requests for mail fail, and no mail leaves."),
    N_("Every process keeps trying it. Workers hold the outcomes that they could not write."),
    N_("Check the database service, its disk and DATABASE_URL. Leave the workers running."),
    stops_mail=True,
)
DATABASE_FULL = Alert(
    "database_full",
    N_("The database's disk is full, or it is read-only"),
    N_("It answers, but has no room for new mail. Requests fail, and mail stops leaving."),
    N_("Every process keeps trying it. Workers hold the outcomes that they could not write."),
    N_("Free or add disk space. Leave the workers running."),
    stops_mail=True,
)
NO_SMTPD = Alert(
    "no_smtpd",
    N_("The SMTP door is not running"),
    N_("One was running, and none has reported in the last %(time)s.", time=SILENT_AFTER),
    N_("Apps cannot hand mail over by SMTP. Mail that is already queued is not affected."),
    N_("Start `acuse smtpd`. If it is no longer needed, run `acuse smtpd --retire`."),
    stops_mail=True,
)


def current_alerts(conn: Connection, settings: Settings) -> list[Alert]:
    now = db.now(conn)
    return [
        # A process that cannot write its heartbeat may well be running.
        *(_processes(conn) if has_room(conn) else [DATABASE_FULL]),
        *_providers(conn, settings, now),
        *_domains(conn, now),
        *_old_mail(conn, now),
        *_broken_kinds(settings),
        *_review(conn, now),
        *_bounce_mailbox(conn, settings),
        *outcome_alerts.reputation(conn, now),
        *outcome_alerts.webhooks(conn, now),
    ]


def _processes(conn: Connection) -> Iterator[Alert]:
    if is_smtpd_silent(conn):
        yield NO_SMTPD
    workers = live_workers(conn)
    if not workers:
        yield Alert(
            "no_worker",
            N_("No worker is running"),
            N_("No worker has reported in the last %(time)s.", time=SILENT_AFTER),
            N_("New mail is being stored, and will go out when a worker starts."),
            N_(
                "Start `acuse worker` (on Heroku: `heroku ps:scale worker=1`). If it stops again, "
                "read its log and run `acuse doctor`."
            ),
            stops_mail=True,
        )
    elif not any(worker.reaches_redis for worker in workers):
        yield Alert(
            "redis_down",
            N_("Redis is not working"),
            N_("No worker can write to Redis."),
            N_(
                "The workers are asking the database for mail instead, so it leaves a little later."
            ),
            N_("Check the Redis service, its memory and REDIS_URL. Nothing needs requeueing."),
            stops_mail=False,
        )


def _providers(conn: Connection, settings: Settings, now: datetime) -> Iterator[Alert]:
    states = breaker.states(conn)
    blocked = [p for p in settings.providers if breaker.is_blocked(states.get(p.role))]
    for provider in blocked:
        state = states[provider.role]
        role, is_bulk = PROVIDER_ROLES[provider.role], provider is settings.mail_bulk
        has_way_out = any(p not in blocked for p in settings.providers_for(is_bulk=is_bulk))
        if state.last_ending is Ending.THROTTLED:
            setting = f"{provider.prefix}RATE_LIMIT"
            title = N_("The %(role)s mail provider is throttling us", role=role)
            to_do = N_(
                "Lower %(setting)s, or ask the provider for a higher quota.",
                setting=setting,
            )
        else:
            title = N_("The %(role)s mail provider is not taking mail", role=role)
            to_do = N_(
                "Run `acuse doctor`, which names the setting to mend, and check the provider's "
                "status page."
            )
        since = N_("It has been blocked for %(time)s.", time=now - (state.blocked_since or now))
        probed = N_(
            "Probes that failed since: %(count)s. It is probed again at least once a minute, "
            "unless it has asked for a longer wait.",
            count=state.failed_probes,
        )
        meanwhile = N_("Meanwhile mail waits, and only probes try it.")
        if has_way_out:
            meanwhile = N_("Meanwhile mail goes to the other provider.")
        elif is_bulk:
            meanwhile = N_("Meanwhile bulk mail waits. No other mail uses this provider.")
        yield Alert(
            f"breaker_open:{provider.role}",
            title,
            together(since, explain(state.last_rule or "")),
            together(probed, meanwhile),
            to_do,
            stops_mail=not (has_way_out or is_bulk),
        )


def _domains(conn: Connection, now: datetime) -> Iterator[Alert]:
    for trouble in domains.troubles(conn):
        if trouble.blocked_since:
            title = N_("Mail to %(domain)s is held back", domain=trouble.domain)
            held = now - trouble.blocked_since
            happened = (
                N_("It has been throttled for %(time)s.", time=held)
                if trouble.is_throttling
                else N_("It has been left unanswered for %(time)s.", time=held)
            )
            tried = N_("One mail tries it at least once a minute, and spends no retry.")
        else:
            title = N_("Mail to %(domain)s is slow", domain=trouble.domain)
            happened = N_(
                "Attempts have lately been taking more than %(seconds)s seconds.",
                seconds=round(SLOW_SECONDS),
            )
            tried = N_("It gets at most three quarters of a worker's connections.")
        yield Alert(
            f"domain_trouble:{trouble.domain}",
            title,
            happened,
            together(tried, N_("Mail to other domains does not wait for it.")),
            N_(
                "This usually passes. If it lasts, read the reply on one of its mails: it may name "
                "your reputation with that domain, or a limit of your provider's."
            ),
            stops_mail=False,
            public_title=N_("Mail to one recipient domain is held back or slow"),
        )


def _old_mail(conn: Connection, now: datetime) -> Iterator[Alert]:
    paused = paused_kinds(conn)
    if EVERYTHING in paused:
        return
    # Such a domain has an alert of its own, and all other mail is moving.
    held_back = [trouble.domain for trouble in domains.troubles(conn) if trouble.blocked_since]
    for priority, limit in TOO_OLD.items():
        oldest = conn.scalar(
            select(Job.next_attempt_at)
            .where(IS_PENDING, Job.priority == int(priority), Job.kind.not_in(paused))
            .where(Job.next_attempt_at < now - limit, *due.not_to(held_back))
            .order_by(Job.next_attempt_at)
            .limit(1)
        )
        if oldest is not None:
            yield Alert(
                "mail_too_old",
                N_("Mail is waiting too long"),
                N_(
                    "A mail of %(priority)s priority has been due for %(time)s; the "
                    "limit is %(limit)s.",
                    priority=PRIORITIES[priority.name.lower()],
                    time=now - oldest,
                    limit=limit,
                ),
                N_("Workers take the most urgent mail first, and this one keeps its place."),
                N_(
                    "Mend any other alert first. If there is none, raise WORKER_CONCURRENCY or "
                    "MAIL_RATE_LIMIT, or add a worker."
                ),
                stops_mail=True,
            )
            return


def _broken_kinds(settings: Settings) -> Iterator[Alert]:
    if faults := renderer_for(settings).faults():
        yield Alert(
            "broken_kind",
            N_("Mail templates are broken"),
            N_("These have a fault in their files: %(kinds)s.", kinds=", ".join(sorted(faults))),
            N_("Mail that they cannot render is kept in review. Other mail is sent as usual."),
            N_(
                "Run `acuse kinds check`, and mend the file that it names. Then requeue the kind's "
                "mail in /ops/review."
            ),
            stops_mail=False,
        )


def _bounce_mailbox(conn: Connection, settings: Settings) -> Iterator[Alert]:
    if down_for := mailbox_down_for(conn, settings):
        yield Alert(
            "bounce_mailbox",
            N_("The bounce mailbox cannot be read"),
            N_("No worker has been able to read it for %(time)s.", time=down_for),
            N_("Mail is sent as usual. Bounces wait in the mailbox, and are read when it is back."),
            N_("Run `acuse doctor`, which tries BOUNCE_MAILBOX_URL and gives the cause."),
            stops_mail=False,
        )


def _review(conn: Connection, now: datetime) -> Iterator[Alert]:
    recent = select(func.count()).select_from(Job)
    count = conn.execute(recent.where(IS_FAILED, Job.ended_at > now - REVIEW_WINDOW)).scalar_one()
    if count >= REVIEW_GROWTH:
        yield Alert(
            "review_growing",
            N_("The review queue is growing"),
            N_(
                "%(count)s mails failed in the last hour and are waiting for a person.", count=count
            ),
            N_("Each was retried as far as its failure allows."),
            N_("Open /ops/review, mend the most common cause, then requeue or dismiss its mails."),
            stops_mail=False,
        )
