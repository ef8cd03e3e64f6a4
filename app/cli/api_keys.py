"""`acuse api-key`"""

from datetime import datetime

import click
from flask.cli import AppGroup

from app.api import keys
from app.runtime.database import database

api_key = AppGroup("api-key", help="Create, list and revoke API keys.")


@api_key.command()
@click.argument("name")
@click.option(
    "--scope",
    type=click.Choice([*map(str, keys.KeyScope)], case_sensitive=False),
    default="send",
    show_default=True,
    help="submit only hands mail over; send also reads, cancels and requeues; "
    "admin also suppresses and erases; metrics opens /metrics.",
)
def create(name: str, scope: str) -> None:
    """Print a new key. Only its hash is kept, so it cannot be shown again."""
    key = keys.create_key(database.session.connection(), name, scope)
    database.session.commit()
    click.echo(key)


@api_key.command("list")
def list_keys() -> None:
    """List the keys. An id is the start of its key."""
    found = keys.all_keys(database.session.connection())
    for key in found:
        use = f"last used {_minute(key.last_used_at)}" if key.last_used_at else "never used"
        state = f"revoked {_minute(key.revoked_at)}" if key.revoked_at else use
        click.echo(
            f"{key.id}  {key.scope:<7}  created {_minute(key.created_at)}  {state:<27}  {key.name}"
        )
    if not found:
        click.echo("There are no keys. `acuse api-key create NAME` makes one.", err=True)


@api_key.command()
@click.argument("named", metavar="NAME_OR_ID")
def revoke(named: str) -> None:
    """Stop a key from working, at once."""
    key = keys.revoke_key(database.session.connection(), named)
    database.session.commit()
    click.echo(f"Revoked {key.id} ({key.name}).")


def _minute(moment: datetime) -> str:
    return f"{moment:%Y-%m-%dT%H:%MZ}"
