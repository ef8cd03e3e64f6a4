"""`acuse export` and `acuse erase`"""

import click
from flask.cli import with_appcontext

from app.cli import options
from app.outbox import audit_log
from app.retention.erasure import STILL_STAFF, erase
from app.retention.exports import person_json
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
    done = erase(database.session.connection(), address, actor=options.ACTOR)
    database.session.commit()
    # The address is not repeated: a platform may keep this output in its logs.
    if done.counts() or not done.is_staff:
        click.echo("Erased." if done.counts() else "Nothing to erase under that address.")
    for what, count in done.counts().items():
        click.echo(f"  {what}: {count:,}")
    if done.is_staff:
        click.echo(STILL_STAFF)
