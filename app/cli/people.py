"""`acuse export` and `acuse erase`"""

import click
from flask.cli import with_appcontext

from app.cli import options
from app.monitoring import audit_log
from app.retention.erasure import erase
from app.retention.exports import person_json
from app.retention.mentions import ERASED
from app.runtime.database import database


@click.command()
@click.argument("address", type=options.address)
@with_appcontext
def export(address: str) -> None:
    """Print all that is held on one person, as JSON, without secrets."""
    conn = database.session.connection()
    held = person_json(conn, address)
    audit_log.record(conn, options.ACTOR, "export_person", address)
    database.session.commit()
    click.echo(held)


@click.command("erase")
@click.argument("address", type=options.address)
@with_appcontext
def erase_command(address: str) -> None:
    """Remove one person's data. It cannot be undone.

    Their open jobs are cancelled, the figures stay, and a suppressed address stays suppressed.
    """
    conn = database.session.connection()
    done = erase(conn, address, actor=options.ACTOR)
    audit_log.record(conn, options.ACTOR, "erase", ERASED, f"jobs emptied: {done.jobs:,}")
    database.session.commit()
    counts = {
        "accounts deleted": int(done.had_account),
        "jobs emptied": done.jobs,
        "of those, cancelled": done.cancelled,
        "of those, being handed over and so may still arrive": done.being_handed_over,
        "requests that made no job, emptied": done.skipped_requests,
        "suppressions kept, without the address": done.suppressions_kept,
        "other records that quoted the address": done.mentions,
    }
    # The address is not repeated: a platform may keep this output in its logs.
    click.echo("Erased." if any(counts.values()) else "Nothing to erase under that address.")
    for what, count in counts.items():
        if count:
            click.echo(f"  {what}: {count:,}")
