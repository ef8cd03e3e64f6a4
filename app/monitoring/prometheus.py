"""The figures in Prometheus's text format. All are gauges, read from SQL on each scrape."""

from collections.abc import Iterator
from math import nan

from prometheus_client import generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection

from app import db
from app.monitoring.alerts import Alert, current_alerts
from app.monitoring.definitions import FIGURES
from app.monitoring.history import Figures, History, history
from app.monitoring.present import Health, Present, present
from app.monitoring.windows import WINDOWS
from app.settings import Settings

Sample = tuple[dict[str, str], float | None]

# The metric's name, and the figure that defines it.
_COUNTS = {
    "jobs_created": "created",
    "jobs_sent": "sent",
    "retry_ratio": "retry_rate",
    "duplicates_avoided": "duplicates_avoided",
    "jobs_without_context": "without_context",
    "jobs_exhausted": "exhausted",
}


class _Scrape(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


def exposition(conn: Connection, settings: Settings) -> bytes:
    now = db.now(conn)
    histories = [history(conn, window, now) for window in WINDOWS.values()]
    totals = [({"window": each.window.name}, each.total) for each in histories]
    metrics = [
        *_of_windows("", totals),
        # Under names of their own, so that summing a metric never counts a mail twice.
        *_of_windows("kind_", [*_by_kind(histories)]),
        *_of_present(present(conn, settings, now), current_alerts(conn, settings)),
    ]
    return generate_latest(_Scrape(metrics))


def _by_kind(histories: list[History]) -> Iterator[tuple[dict[str, str], Figures]]:
    for each in histories:
        for kind, figures in each.kinds.items():
            yield {"window": each.window.name, "kind": kind}, figures


def _of_windows(prefix: str, rows: list[tuple[dict[str, str], Figures]]) -> Iterator[Metric]:
    for name, figure in _COUNTS.items():
        samples = [(labels, getattr(figures, figure)) for labels, figures in rows]
        yield _gauge(prefix + name, FIGURES[figure].definition, samples)
    for figure in ("queue_time", "time_to_sent"):
        samples = [
            (labels | {"percentile": percent}, getattr(getattr(figures, figure), f"p{percent}"))
            for labels, figures in rows
            for percent in ("50", "95")
        ]
        yield _gauge(f"{prefix}{figure}_seconds", FIGURES[figure].definition, samples)


def _of_present(now: Present, alerts: list[Alert]) -> Iterator[Metric]:
    for prefix, label, backlogs in (
        ("", "priority", now.backlog_by_priority),
        ("kind_", "kind", now.backlog_by_kind),
    ):
        yield _gauge(
            f"{prefix}backlog_jobs",
            FIGURES["backlog"].definition,
            [({label: name}, backlog.due) for name, backlog in backlogs.items()],
        )
        yield _gauge(
            f"{prefix}backlog_oldest_seconds",
            "How long the oldest mail of the backlog has been due; 0 when there is none.",
            [({label: name}, backlog.oldest_seconds or 0) for name, backlog in backlogs.items()],
        )
    yield _gauge("jobs_not_due_yet", FIGURES["not_due_yet"].definition, [({}, now.not_due_yet)])
    yield _gauge("jobs_processing", "Mail that a worker has in hand.", [({}, now.processing)])
    yield _gauge(
        "jobs_in_review",
        "Failed jobs that wait for a person, however old.",
        [({"reason": reason}, jobs) for reason, jobs in now.in_review.items()],
    )
    yield _gauge("workers", "Worker processes that are alive.", [({}, len(now.workers))])
    threads = sum(worker.threads for worker in now.workers)
    yield _gauge("worker_threads", "Sending threads of all live workers.", [({}, threads)])
    yield _gauge(
        "provider_state",
        "1 for the state that the provider is in, 0 for the others.",
        [
            ({"role": provider.role, "state": state}, provider.state is state)
            for provider in now.providers
            for state in Health
        ],
    )
    paused: list[Sample] = [({"kind": kind}, 1) for kind in now.paused]
    yield _gauge("paused", "1 for each paused kind; * stands for all mail.", paused)
    raised: list[Sample] = [({"name": alert.name}, 1) for alert in alerts]
    yield _gauge("alert", "1 for each alert that is raised.", raised)


def _gauge(name: str, meaning: str, samples: list[Sample]) -> Metric:
    gauge = GaugeMetricFamily(f"acuse_{name}", meaning)
    for labels, value in samples:
        gauge.add_sample(gauge.name, labels, nan if value is None else value)
    return gauge
