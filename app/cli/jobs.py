"""`acuse jobs`"""

import json
from collections.abc import Callable, Sequence
from itertools import islice

import click
from flask.cli import AppGroup

from app.base.vocabulary import Delivery, Reason, Status
from app.cli import options
from app.dispatch import actions
from app.outbox import audit_log, refusals
from app.outbox.job_json import JobView, events_as_json, find_job
from app.outbox.models import Job
from app.retention import exports
from app.runtime.database import database

jobs = AppGroup("jobs", help="List, inspect, requeue and cancel jobs.")


def _printable(value: object) -> str:
    """Keeps a caller's or a server's control characters away from the terminal."""
    return "".join(c if c.isprintable() else " " for c in ("-" if value is None else str(value)))


@jobs.command("list")
@click.option("--status", type=click.Choice([*map(str, Status)], case_sensitive=False))
@click.option("--delivery", type=click.Choice([*map(str, Delivery)], case_sensitive=False))
@click.option("--kind")
@click.option("--template-version", type=click.IntRange(1, 9999))
@click.option("--to", "recipient", metavar="ADDRESS", type=options.address)
@click.option("--limit", type=click.IntRange(1, 1_000_000), help="[default: 50; with --csv, all]")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV that is safe in a spreadsheet.")
@options.as_json
def list_jobs(limit: int | None, as_csv: bool, as_json: bool, **wanted: object) -> None:
    """List jobs, newest first."""
    wanted = {name: value for name, value in wanted.items() if value not in (None, "")}
    conditions = [getattr(Job, name) == value for name, value in wanted.items()]
    matching = exports.every_job(database.engine, conditions)
    if as_csv:
        asked = " ".join(f"{name}={value}" for name, value in wanted.items()) or None
        audit_log.record(database.session.connection(), options.ACTOR, "export_jobs", "jobs", asked)
        database.session.commit()
        for piece in exports.csv_of(islice(matching, limit)):
            click.echo(piece, nl=False)
        return
    found = [*islice(matching, limit or 50)]
    if as_json:
        click.echo(json.dumps([job.as_json() for job in found], indent=2))
        return
    for job in found:
        detail = job.reason or job.delivery
        state = f"{job.status} ({detail})" if detail else job.status
        created = f"{job.created_at:%Y-%m-%dT%H:%M:%SZ}"
        click.echo(f"{job.id}  {created}  {job.kind:<16}  {state:<28}  {job.to}")
    if not found:
        click.echo("No jobs match.", err=True)


@jobs.command()
@click.argument("job_id", metavar="ID")
@options.as_json
def show(job_id: str, as_json: bool) -> None:
    """Show one job and its history."""
    conn = database.session.connection()
    job = find_job(conn, job_id.strip())
    if job is None:
        raise refusals.not_found(job_id)
    fields, events = JobView.of(job).as_json(), events_as_json(conn, job.id)
    if as_json:
        click.echo(json.dumps(fields | {"events": events}, indent=2))
        return
    for name, value in fields.items():
        click.echo(f"{name:<18}{_printable(value)}")
    click.echo()
    for event in events:
        facts = [f"{name}={value}" for name, value in event["detail"].items()]
        words = [f"{event['type']:<16}", event["actor"], *facts, event["reply"] or ""]
        click.echo(f"{event['at']}  {_printable('  '.join(words)).rstrip()}")


@jobs.command()
@click.argument("job_ids", metavar="ID...", nargs=-1, required=True)
def requeue(job_ids: Sequence[str]) -> None:
    """Send failed jobs again, with their retries and deadline restored."""

    def act(job_id: str) -> str:
        return " ".join(["requeued.", *actions.requeue(job_id, actor=options.ACTOR).warnings])

    _for_each(job_ids, act)


@jobs.command()
@click.argument("job_ids", metavar="ID...", nargs=-1, required=True)
def cancel(job_ids: Sequence[str]) -> None:
    """Cancel waiting jobs, or dismiss failed ones."""

    def act(job_id: str) -> str:
        job = actions.cancel(job_id, Reason.BY_STAFF, actor=options.ACTOR)
        return "cancelled." if job.status is Status.CANCELLED else actions.TOO_LATE_TO_CANCEL

    _for_each(job_ids, act)


def _for_each(job_ids: Sequence[str], act: Callable[[str], str]) -> None:
    """One refusal does not stop the rest, but it makes the exit status 1."""
    is_refused = False
    for job_id in job_ids:
        try:
            result = act(job_id.strip())
        except refusals.Refused as refusal:
            database.session.rollback()
            click.echo(f"{_printable(job_id)}: {refusal.message}", err=True)
            is_refused = True
        else:
            database.session.commit()
            click.echo(f"{job_id}: {result}")
    if is_refused:
        raise SystemExit(1)
