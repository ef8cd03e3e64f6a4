"""What is wrong with the queue right now. docs/operations.md has an entry for each alert.

`/healthz/queue` is public, so no alert quotes an address or a server's reply.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine, func, select

from app import db
from app.content.kinds import Priority
from app.content.rendering import renderer_for
from app.dispatch import breaker, domains, due
from app.dispatch.heartbeats import SILENT_AFTER, live_workers
from app.dispatch.pauses import EVERYTHING, paused_kinds
from app.dispatch.stalls import SLOW_SECONDS
from app.hooks import attempts
from app.hooks.health import State, all_health
from app.languages import N_, Sentence, together
from app.monitoring.definitions import PRIORITIES
from app.monitoring.delivery import Outcomes, deliveries
from app.monitoring.present import PROVIDER_ROLES
from app.monitoring.windows import DAY, WEEK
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
# Below the 5% and 0.1% at which Amazon SES reviews an account, and never on a handful of mails.
BOUNCE_RATE, FEWEST_BOUNCES = 0.04, 5
COMPLAINT_RATE, FEWEST_COMPLAINTS = 0.0008, 3
FEWEST_MAILS = 20
# Every page asks for the alerts, so the rates of this many mails are kept for a minute.
_MANY_MAILS = 2_000


@dataclass(frozen=True)
class Alert:
    name: str
    title: str
    what_happened: str
    what_was_tried: str
    what_to_do: str
    stops_mail: bool


DATABASE_DOWN = Alert(
    "database_down",
    N_("The database is not answering"),
    N_("Requests for mail fail, and no mail leaves."),
    N_("Every process keeps trying it. Workers hold the outcomes that they could not write."),
    N_("Check the database service, its disk and DATABASE_URL. Leave the workers running."),
    stops_mail=True,
)

_kept_reputation: WeakKeyDictionary[Engine, tuple[float, list[Alert]]] = WeakKeyDictionary()


def current_alerts(conn: Connection, settings: Settings) -> list[Alert]:
    now = db.now(conn)
    return [
        *_workers(conn),
        *_providers(conn, settings, now),
        *_domains(conn, now),
        *_old_mail(conn, now),
        *_broken_kinds(settings),
        *_review(conn, now),
        *_reputation(conn, now),
        *_webhooks(conn, now),
    ]


def _workers(conn: Connection) -> Iterator[Alert]:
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
    has_way_out = len(blocked) < len(settings.providers)
    for provider in blocked:
        state = states[provider.role]
        role = PROVIDER_ROLES[provider.role]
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
        meanwhile = (
            N_("Meanwhile mail goes to the other provider.")
            if has_way_out
            else N_("Meanwhile mail waits, and only probes try it.")
        )
        yield Alert(
            f"breaker_open:{provider.role}",
            title,
            together(since, explain(state.last_rule or "")),
            together(probed, meanwhile),
            to_do,
            stops_mail=not has_way_out,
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


def _webhooks(conn: Connection, now: datetime) -> Iterator[Alert]:
    for health in all_health(conn):
        endpoint, failure = health.endpoint, health.endpoint.last_failure
        if health.state is State.FAILING and failure:
            # A TLS error may name the host.
            last = Sentence(
                attempts.sentence_for(failure), {**failure, "cause": N_("see its page")}
            )
            failed = N_(
                "The last %(count)s requests to %(id)s have failed.",
                count=endpoint.failures,
                id=endpoint.id,
            )
            yield Alert(
                f"webhook_failing:{endpoint.id}",
                N_("A webhook endpoint is failing"),
                together(failed, last),
                N_("Each event is retried for about three days. Mail does not wait for it."),
                N_(
                    "Open it in /ops/webhooks, and mend the receiver. When one request succeeds, "
                    "all that it missed meanwhile is sent."
                ),
                stops_mail=False,
            )
        elif health.state is State.BEHIND:
            yield Alert(
                f"webhook_behind:{endpoint.id}",
                N_("A webhook endpoint is falling behind"),
                N_(
                    "An event for %(id)s has been due for %(time)s.",
                    id=endpoint.id,
                    time=health.lag,
                ),
                N_("Its events are kept, and sent oldest first. Mail does not wait for it."),
                N_(
                    "Mend any other alert first. If there is none, have the receiver answer first "
                    "and do its work afterwards."
                ),
                stops_mail=False,
            )


def _reputation(conn: Connection, now: datetime) -> list[Alert]:
    """A day shows a burst at once, and a week the steady rate of a small sender."""
    kept_until, alerts = _kept_reputation.get(conn.engine, (0, []))
    if time.monotonic() < kept_until:
        return alerts
    found: dict[str, Alert] = {}
    for window in (DAY, WEEK):
        delivery = deliveries(conn, now - window.length, now, domains=0)
        if delivery.total.sent >= FEWEST_MAILS:
            found = {alert.name: alert for alert in _high_rates(delivery.total)} | found
        if not delivery.is_whole_window:
            break
    if delivery.total.sent >= _MANY_MAILS:
        _kept_reputation[conn.engine] = time.monotonic() + 60, [*found.values()]
    return [*found.values()]


def _high_rates(mails: Outcomes) -> Iterator[Alert]:
    if mails.bounced >= max(FEWEST_BOUNCES, BOUNCE_RATE * mails.sent):
        yield Alert(
            "bounce_rate",
            N_("Too much mail is bouncing"),
            N_(
                "Of the latest %(sent)s mails, %(count)s bounced (%(rate)s%%). A provider may "
                "review an account at 5%%.",
                **_share(mails.bounced, mails.sent),
            ),
            N_("Addresses that do not exist have been suppressed."),
            N_(
                "Find the kind and domain under Delivery on the overview. Pause that kind until "
                "you know where its addresses come from."
            ),
            stops_mail=False,
        )
    if mails.complained >= max(FEWEST_COMPLAINTS, COMPLAINT_RATE * mails.sent):
        yield Alert(
            "complaint_rate",
            N_("Too much mail is being reported as spam"),
            N_(
                "Of the latest %(sent)s mails, %(count)s were reported as spam (%(rate)s%%). A "
                "provider may review an account at 0.1%%.",
                **_share(mails.complained, mails.sent),
            ),
            N_("Marketing to those readers has been stopped."),
            N_(
                "Find the kind under Delivery on the overview. Pause it until you know that its "
                "readers asked for it."
            ),
            stops_mail=False,
        )


def _share(count: int, sent: int) -> dict[str, float]:
    return {"count": count, "sent": sent, "rate": round(100 * count / sent, 2)}
