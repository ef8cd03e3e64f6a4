"""`acuse db`"""

import click
from flask.cli import AppGroup

from app import migrations
from app.cli.kinds import refuse_broken_kinds
from app.dispatch.runtime import database, runtime

db = AppGroup("db", help="The database's schema.")


@db.command()
def upgrade() -> None:
    """Create the tables, or bring them up to date. Refuses broken templates first."""
    refuse_broken_kinds(runtime().outbox.renderer)
    try:
        migrations.upgrade(database.engine)
    except migrations.UpgradeRefused as refusal:
        raise click.ClickException(str(refusal)) from None
    click.echo("The database is up to date.")
