"""`acuse webhook`"""

import json
import sys
from datetime import datetime, timedelta

import click
from flask.cli import AppGroup
from sqlalchemy import Connection

from app.base import db
from app.cli import options
from app.hooks import attempts, backlog, endpoints, health, payloads, posting
from app.hooks.models import Endpoint
from app.outbox import audit_log
from app.outbox.job_json import from_iso
from app.runtime.database import database
from app.runtime.installation import runtime

webhook = AppGroup(
    "webhook", help="The endpoints that are told of outcomes. ENDPOINT is an id or a URL."
)
_endpoint = click.argument("named", metavar="ENDPOINT")


def _lock(conn: Connection, named: str) -> Endpoint:
    found = endpoints.matching(conn, runtime().outbox.vault, named)
    if len(found) != 1:
        cause = "Several endpoints have this URL." if found else "There is no such endpoint."
        raise click.ClickException(f"{cause} `acuse webhook list` shows their ids.")
    return endpoints.find(conn, found[0].id, lock=True)


def _audit(conn: Connection, action: str, endpoint: Endpoint, detail: str | None = None) -> None:
    audit_log.record(conn, options.ACTOR, action, endpoint.name, detail)


@webhook.command()
@click.argument("url")
@click.option(
    "--event",
    "types",
    multiple=True,
    type=click.Choice(payloads.TYPES, case_sensitive=False),
    help="Only this type; may be repeated.  [default: all]",
)
def add(url: str, types: tuple[str, ...]) -> None:
    """Add an endpoint, and print the secret that signs its requests."""
    with database.engine.begin() as conn:
        endpoint, secret = endpoints.add(conn, runtime().outbox.vault, url, types)
        _audit(conn, "add_webhook", endpoint)
    click.echo(secret)


@webhook.command("list")
@options.as_json
def list_endpoints(as_json: bool) -> None:
    """List the endpoints, with their health and backlog."""
    conn, vault = database.session.connection(), runtime().outbox.vault
    rows = [
        {"id": each.endpoint.id, "url": endpoints.shown_url(vault, each.endpoint)}
        | {"events": each.endpoint.types or payloads.TYPES, "state": each.state}
        | vars(health.backlog_of(conn, each.endpoint))
        for each in health.all_health(conn)
    ]
    if as_json:
        click.echo(json.dumps(rows, indent=2))
        return
    line = "{id}  {state:<8}  {waiting:,} waiting, {given_up:,} given up  {url}  {types}"
    for row in rows:
        types = "all events" if row["events"] == payloads.TYPES else ",".join(row["events"])
        click.echo(line.format(**row, types=types))
    if not rows:
        click.echo("There are no endpoints. `acuse webhook add URL` adds one.", err=True)


@webhook.command()
@_endpoint
def remove(named: str) -> None:
    """Remove an endpoint, with its backlog and its attempts."""
    with database.engine.begin() as conn:
        endpoints.remove(conn, endpoint := _lock(conn, named))
        _audit(conn, "remove_webhook", endpoint)
    click.echo(f"Removed {endpoint.name}.")


@webhook.command()
@_endpoint
@click.option("--now", "at_once", is_flag=True, help="End the old secret at once.")
def rotate(named: str, at_once: bool) -> None:
    """Print a new secret. The old one signs beside it for 24 hours."""
    with database.engine.begin() as conn:
        endpoint, overlap = _lock(conn, named), timedelta() if at_once else endpoints.OVERLAP
        secret = endpoints.rotate(conn, runtime().outbox.vault, endpoint, overlap)
        _audit(conn, "rotate_webhook", endpoint)
    click.echo(secret)


@webhook.command()
@_endpoint
@click.option("--since", type=from_iso, metavar="TIME", help="All from this ISO 8601 time on.")
@click.option("--id", "event", metavar="EVENT_ID", help="One event.")
def replay(named: str, since: datetime | None, event: str | None) -> None:
    """Send events again. With no option, those that the endpoint has not accepted."""
    if since and event:
        raise click.UsageError("Give --since or --id, not both.")
    with database.engine.begin() as conn:
        endpoint = _lock(conn, named)
        count = backlog.replay(conn, endpoint, event, since)
        if event and not count:
            raise click.ClickException("No event that this endpoint takes has that id.")
        _audit(conn, "replay_webhooks", endpoint, f"events: {count:,}")
    click.echo(f"Events that a worker will send again: {count:,}.")


@webhook.command()
@_endpoint
def test(named: str) -> None:
    """Send a test event from here. Exits with 1 unless it is accepted."""
    with database.engine.begin() as conn:
        endpoint = _lock(conn, named)
        target = endpoints.target_of(runtime().outbox.vault, endpoint, db.now(conn))
        _audit(conn, "test_webhook", endpoint)
    attempt = posting.send_test(target, runtime().settings)
    if attempts.succeeded(attempt):
        with database.engine.begin() as conn:
            backlog.record_success(conn, _lock(conn, endpoint.id))
    click.echo(attempts.sentence_for(attempt) % attempt)
    sys.exit(0 if attempts.succeeded(attempt) else 1)
