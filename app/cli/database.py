"""`acuse db`"""

import click
from flask.cli import AppGroup

from app import migrations
from app.dispatch.runtime import database

db = AppGroup("db", help="The database's schema.")


@db.command()
def upgrade() -> None:
    """Create the tables, or bring them up to date."""
    try:
        migrations.upgrade(database.engine)
    except migrations.UpgradeRefused as refusal:
        raise click.ClickException(str(refusal)) from None
    click.echo("The database is up to date.")
