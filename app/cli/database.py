"""`acuse db`"""

import click
from flask.cli import AppGroup

from app import migrations
from app.base.settings import settings_found
from app.cli.kinds import refuse_broken_kinds
from app.cli.options import ACTOR
from app.hooks import feed
from app.outbox import audit_log
from app.outbox.transitions import doubt_restored
from app.runtime.database import database
from app.runtime.installation import runtime
from app.wiring.own_package import migrations_of

db = AppGroup("db", help="The database's schema.")


@db.command()
def upgrade() -> None:
    """Create the tables, or bring them up to date. Refuses broken templates first."""
    refuse_broken_kinds(runtime().outbox.renderer)
    try:
        migrations.upgrade(database.engine, migrations_of(runtime().settings.app_package))
    except migrations.UpgradeRefused as refusal:
        raise click.ClickException(str(refusal)) from None
    click.echo("The database is up to date.")


@db.command(with_appcontext=False)
@click.argument("message")
def revision(message: str) -> None:
    """Draft a migration for what has changed in the models of APP_PACKAGE."""
    # Every model of ours: a table that has none would be drafted as dropped.
    import app.wiring.website  # noqa: F401

    if (own := migrations_of(settings_found().get("APP_PACKAGE"))) is None:
        raise click.ClickException("APP_PACKAGE is not set: see docs/building.md.")
    migrations.draft(message, own)
    click.echo("Read it, then run `acuse db upgrade`.")


@db.command()
def restored() -> None:
    """After a restore: put its waiting mail in review, as it may have been sent since."""
    feed.leap(database.session.connection())
    count = 0
    while moved := doubt_restored(database.session.connection(), actor=ACTOR):
        count += moved
        database.session.commit()
    audit_log.record(database.session.connection(), ACTOR, "restored", f"{count:,} mails")
    database.session.commit()
    click.echo(
        f"In review as possibly sent: {count:,}.\n"
        "Before `acuse resume`, do again what was done since the backup: erasures, suppressions,\n"
        "revoked keys, removed staff, changes to webhooks and cancelled mail."
    )
