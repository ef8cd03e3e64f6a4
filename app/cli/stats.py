"""`acuse stats`"""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

import click
from flask.cli import with_appcontext

from app.base import db
from app.cli.options import as_json
from app.dispatch.pauses import EVERYTHING
from app.monitoring.alerts import current_alerts
from app.monitoring.definitions import Alert
from app.monitoring.delivery import OUTCOMES, Deliveries, deliveries
from app.monitoring.history import Figures, History, history
from app.monitoring.present import Backlog, Present, present
from app.monitoring.units import duration, number, percent, share
from app.monitoring.windows import DEFAULT_WINDOW, WINDOWS
from app.outbox.job_json import iso
from app.runtime.database import database
from app.runtime.installation import runtime

_ROWS: dict[str, Callable[[Figures], str]] = {
    "Requested": lambda figures: number(figures.created),
    "Sent": lambda figures: number(figures.sent),
    "Queue time p50": lambda figures: duration(figures.queue_time.p50),
    "Queue time p95": lambda figures: duration(figures.queue_time.p95),
    "Time to sent p50": lambda figures: duration(figures.time_to_sent.p50),
    "Time to sent p95": lambda figures: duration(figures.time_to_sent.p95),
    "Retry rate": lambda figures: percent(figures.retry_rate),
    "Duplicates avoided": lambda figures: number(figures.duplicates_avoided),
    "Jobs without context": lambda figures: number(figures.without_context),
    "Exhausted jobs": lambda figures: number(figures.exhausted),
}


@click.command()
@click.option(
    "--window",
    type=click.Choice([*WINDOWS], case_sensitive=False),
    default=DEFAULT_WINDOW.name,
    show_default=True,
    help="How far back to look.",
)
@as_json
@with_appcontext
def stats(window: str, as_json: bool) -> None:
    """Show the dashboard's figures."""
    conn, settings = database.session.connection(), runtime().settings
    moment = db.now(conn)
    past, now = history(conn, WINDOWS[window], moment), present(conn, settings, moment)
    delivery, alerts = deliveries(conn, past.since, moment), current_alerts(conn, settings)
    if as_json:
        report = {
            "window": past.window.name,
            "from": past.since,
            "to": past.until,
            **asdict(past.total),
            "kinds": {kind: asdict(figures) for kind, figures in past.kinds.items()},
            "delivery": asdict(delivery),
            **asdict(now),
            "alerts": [asdict(alert) for alert in alerts],
        }
        click.echo(json.dumps(report, indent=2, default=iso))
    else:
        click.echo("\n".join([*_table(past), "", *_delivery(delivery), *_state(now, alerts)]))


def _table(past: History) -> Iterator[str]:
    columns = [[f"Last {past.window.label}", *_ROWS]] + [
        [name, *(show(figures) for show in _ROWS.values())]
        for name, figures in [("all", past.total), *past.kinds.items()]
    ]
    yield from _aligned(columns)
    if not (past.total.queue_time.exact and past.total.time_to_sent.exact):
        yield "Percentiles are within 1%."


def _delivery(delivery: Deliveries) -> Iterator[str]:
    if delivery.total.bounced_rate is None:
        return
    domains = [(f"@{name}", mails) for name, mails in delivery.domains.items()]
    rows = [["Delivery", "Sent", "Delivered", "Bounced", "Reported as spam"]] + [
        [name, number(mails.sent)]
        + [share(getattr(mails, each), getattr(mails, f"{each}_rate")) for each in OUTCOMES]
        for name, mails in [("all", delivery.total), *delivery.kinds.items(), *domains]
    ]
    yield from _aligned([*zip(*rows, strict=True)])
    if not delivery.is_whole_window:
        yield f"Of the latest mail only, sent since {delivery.since:%Y-%m-%dT%H:%M:%SZ}."
    yield ""


def _aligned(columns: Sequence[Sequence[str]]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in columns]
    for label, *values in zip(*columns, strict=True):
        yield "  ".join([label.ljust(widths[0]), *map(str.rjust, values, widths[1:])])


def _state(now: Present, alerts: list[Alert]) -> Iterator[str]:
    lines = [
        *((f"Backlog, {name}", _backlog(each)) for name, each in now.backlog_by_priority.items()),
        ("Not due yet", number(now.not_due_yet)),
        ("Being sent", number(now.processing)),
        ("Waiting for review", number(sum(now.in_review.values()))),
        ("Workers", f"{len(now.workers)} (threads: {now.threads})"),
        *((f"Provider, {each.role}", f"{each.state} ({each.server})") for each in now.providers),
        *(("Paused", "all mail" if kind == EVERYTHING else kind) for kind in now.paused),
        *(("Alert", f"{alert.title}. {alert.what_to_do}") for alert in alerts),
    ]
    return (f"{label:<22}{value}" for label, value in lines)


def _backlog(backlog: Backlog) -> str:
    oldest = f" (oldest: {duration(backlog.oldest_seconds)})" if backlog.due else ""
    return number(backlog.due) + oldest
