"""`acuse suppressions`"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO

import click
from flask.cli import AppGroup
from sqlalchemy import select

from app.addresses.normal_form import address_hash
from app.base.spreadsheets import csv_lines
from app.base.vocabulary import Scope, SuppressionReason
from app.cli import options
from app.cli.suppressions.importing import GIVE_A_REASON, Reading, store
from app.dispatch import actions
from app.outbox.job_json import iso
from app.outbox.models import Suppression
from app.outbox.suppressions import lock_those_of, scope_for
from app.runtime.database import database

_COLUMNS = ("address", "scope", "reason", "detail", "created_at", "address_hash")
_STOPS = {Scope.ALL: "all mail", Scope.MARKETING: "marketing only"}
_SCOPES = click.Choice([*map(str, Scope)], case_sensitive=False)
_REASONS = click.Choice([*map(str, SuppressionReason)], case_sensitive=False)

suppressions = AppGroup("suppressions", help="The addresses that get no mail, or no marketing.")


@suppressions.command("list")
@options.as_json
def list_suppressions(as_json: bool) -> None:
    """List the suppressions, newest first."""
    found = [*_records()]
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    for entry in found:
        day, who = str(entry["created_at"])[:10], entry["address"] or "(erased)"
        click.echo(f"{day}  {entry['scope']:<9}  {entry['reason']:<12}  {who}")
    if not found:
        click.echo("No address is suppressed.", err=True)


@suppressions.command()
@click.argument("address", type=options.address)
@click.option("--reason", type=_REASONS, default="manual", show_default=True)
@click.option("--scope", type=_SCOPES, help="By default all; for an unsubscribe, marketing.")
@click.option("--note", default="", help="Why, for whoever looks at it later.")
def add(address: str, reason: str, scope: str | None, note: str) -> None:
    """Stop mail to an address."""
    why = SuppressionReason(reason)
    stops = Scope(scope) if scope else scope_for(why)
    is_new = actions.suppress(address, stops, note, actor=options.ACTOR, reason=why)
    database.session.commit()
    click.echo(f"{address} {'is now' if is_new else 'was already'} suppressed: {_STOPS[stops]}.")


@suppressions.command()
@click.argument("address", type=options.address)
@click.option("--scope", type=_SCOPES, help="Lift only this one, not both.")
def remove(address: str, scope: str | None) -> None:
    """Let an address get mail again."""
    only = Scope(scope) if scope else None
    if not (rows := lock_those_of(database.session.connection(), address_hash(address), only)):
        where = f" with the scope {only}" if only else ""
        raise click.ClickException(f"{address} is not suppressed{where}.")
    actions.lift(rows, actor=options.ACTOR)
    database.session.commit()
    click.echo(f"Lifted for {address}. Your provider's own list is not changed.")


@suppressions.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--reason", type=_REASONS, help="For rows that give none, or an unclear one.")
@click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
def import_list(file: IO[bytes], reason: str | None, dry_run: bool) -> None:
    """Add the addresses in a CSV file (- for standard input). One bad row stops them all."""
    reading = Reading(SuppressionReason(reason) if reason else None)
    # A copy, as its start is read more than once, which a pipe does not allow.
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(file, copy)
        if not copy.tell():
            raise click.ClickException("Nothing was imported: the file is empty.")
        copy.seek(0)
        new = store(database.session.connection(), reading.entries(copy), actor=options.ACTOR)
    _stop_at_problems(reading)

    if not dry_run:
        database.session.commit()
    verb = "Would import" if dry_run else "Imported"
    click.echo(f"{verb} {new:,} new; {reading.counts.total() - new:,} already suppressed.")
    for (why, scope), count in sorted(reading.counts.items()):
        click.echo(f"{count:>9,}  {why}: stops {_STOPS[scope]}")
    if reading.left_out:
        click.echo(f"{reading.left_out:>9,}  left out: neither a refusal nor a dead address")
    for line, title in reading.titles:
        click.echo(f"Line {line} was read as a title: {title[:80]!r}", err=True)
    if reading.unread_dates:
        note = f"Dates that are not written as 2026-01-31 ({reading.unread_dates:,}) became today."
        click.echo(note, err=True)


def _stop_at_problems(reading: Reading) -> None:
    for line, problem in sorted(reading.problems):
        click.echo(f"Line {line}: {problem}", err=True)
    if count := reading.bad_rows:
        shown = f", of which {len(reading.problems)} are shown" * (count > len(reading.problems))
        raise click.ClickException(f"Nothing was imported. Bad rows: {count:,}{shown}.")
    if reading.bare:
        cause = f"Rows that do not say why the address is listed: {reading.bare:,}."
        raise click.ClickException(f"Nothing was imported. {cause} {GIVE_A_REASON}")
    if reading.titles and not (reading.counts or reading.left_out):
        raise click.ClickException("Nothing was imported: the file holds no address.")


@suppressions.command()
@click.argument("file", type=click.File("w", encoding="utf-8"), default="-")
def export(file: IO[str]) -> None:
    """Write the list as CSV, to FILE or to standard output."""
    file.writelines(csv_lines(_COLUMNS, (row.values() for row in _records())))


def _records() -> Iterator[dict[str, str | None]]:
    """Newest first. An erased person's entry has its hash and no address."""
    query = select(*(Suppression.__table__.c[name] for name in _COLUMNS)).order_by(
        Suppression.created_at.desc(), Suppression.address_hash, Suppression.scope
    )
    for row in database.session.execute(query.execution_options(yield_per=1000)):
        yield row._asdict() | {"created_at": iso(row.created_at)}
