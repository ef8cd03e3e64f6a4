"""The figures in Prometheus's text format. All are gauges, read from SQL on each scrape."""

from itertools import product
from math import nan

from prometheus_client import generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection

from app.base import db
from app.base.settings import Settings
from app.hooks.health import State, all_health, backlog_of
from app.monitoring.alerts import current_alerts
from app.monitoring.definitions import FIGURES
from app.monitoring.delivery import OUTCOMES, Deliveries, deliveries
from app.monitoring.history import Figures, history
from app.monitoring.present import Health, Present, present
from app.monitoring.tallies import DURATIONS
from app.monitoring.windows import WINDOWS

# The metric's name, and the figure that defines it.
_COUNTS = {
    "jobs_created": "created",
    "jobs_sent": "sent",
    "retry_ratio": "retry_rate",
    "duplicates_avoided": "duplicates_avoided",
    "jobs_without_context": "without_context",
    "jobs_exhausted": "exhausted",
}


class _Gauges(Collector):
    def __init__(self) -> None:
        self._gauges: dict[str, Metric] = {}

    def collect(self) -> list[Metric]:
        return [*self._gauges.values()]

    def add(self, name: str, meaning: str, value: float | None, /, **labels: str) -> None:
        gauge = self._gauges.setdefault(name, Metric(f"acuse_{name}", meaning, "gauge"))
        gauge.add_sample(gauge.name, labels, nan if value is None else value)


def exposition(conn: Connection, settings: Settings) -> bytes:
    now, gauges = db.now(conn), _Gauges()
    for window in WINDOWS.values():
        past = history(conn, window, now)
        _add_figures(gauges, "", past.total, window=window.name)
        for kind, figures in past.kinds.items():
            # Under names of their own, so that summing a metric never counts a mail twice.
            _add_figures(gauges, "kind_", figures, window=window.name, kind=kind)
        _add_deliveries(gauges, deliveries(conn, past.since, now), window.name)
    _add_present(gauges, present(conn, settings, now))
    _add_webhooks(gauges, conn)
    for alert in current_alerts(conn, settings):
        gauges.add("alert", "1 for each alert that is raised.", 1, name=alert.name)
    return generate_latest(gauges)


def _add_figures(gauges: _Gauges, prefix: str, figures: Figures, **labels: str) -> None:
    for name, figure in _COUNTS.items():
        gauges.add(prefix + name, FIGURES[figure].definition, getattr(figures, figure), **labels)
    for figure, percent in product(DURATIONS, ("50", "95")):
        seconds = getattr(getattr(figures, figure), f"p{percent}")
        name = f"{prefix}{figure}_seconds"
        gauges.add(name, FIGURES[figure].definition, seconds, percentile=percent, **labels)


def _add_deliveries(gauges: _Gauges, delivery: Deliveries, window: str) -> None:
    groups = [("", {"window": window}, delivery.total)]
    for label, by_name in (("kind", delivery.kinds), ("domain", delivery.domains)):
        groups += [(f"{label}_", {"window": window, label: k}, v) for k, v in by_name.items()]
    for (prefix, labels, mails), name in product(groups, OUTCOMES):
        meaning, rate = FIGURES[name].definition, getattr(mails, f"{name}_rate")
        gauges.add(f"{prefix}jobs_{name}", meaning, getattr(mails, name), **labels)
        gauges.add(f"{prefix}{name}_ratio", f"As a share of mail sent: {meaning}", rate, **labels)


def _add_webhooks(gauges: _Gauges, conn: Connection) -> None:
    for health in all_health(conn):
        backlog = backlog_of(conn, health.endpoint)
        for name, meaning, value in (
            ("failing", "1 while its requests keep failing.", health.state is State.FAILING),
            ("backlog", "Events that wait for it, or for a retry.", backlog.waiting),
            ("given_up", "Events that have used up their retries.", backlog.given_up),
            ("lag_seconds", "How long its oldest event has been due.", health.lag.total_seconds()),
        ):
            gauges.add(f"webhook_{name}", meaning, value, endpoint=health.endpoint.id)


def _add_present(gauges: _Gauges, now: Present) -> None:
    backlogs = [("", {"priority": name}, each) for name, each in now.backlog_by_priority.items()]
    backlogs += [("kind_", {"kind": name}, each) for name, each in now.backlog_by_kind.items()]
    age = "How long the oldest mail of the backlog has been due; 0 when there is none."
    for prefix, labels, backlog in backlogs:
        gauges.add(f"{prefix}backlog_jobs", FIGURES["backlog"].definition, backlog.due, **labels)
        gauges.add(f"{prefix}backlog_oldest_seconds", age, backlog.oldest_seconds or 0, **labels)
    gauges.add("jobs_not_due_yet", FIGURES["not_due_yet"].definition, now.not_due_yet)
    gauges.add("jobs_processing", "Mail that a worker has in hand.", now.processing)
    for reason, jobs in now.in_review.items():
        gauges.add("jobs_in_review", "Failed jobs that wait for a person.", jobs, reason=reason)
    gauges.add("workers", "Worker processes that are alive.", len(now.workers))
    gauges.add("worker_threads", "Sending threads of all live workers.", now.threads)
    for each, state in product(now.providers, Health):
        meaning = "1 for the state that the provider is in, 0 for the others."
        gauges.add("provider_state", meaning, each.state is state, role=each.role, state=state)
    for kind in now.paused:
        gauges.add("paused", "1 for each paused kind; * stands for all mail.", 1, kind=kind)
