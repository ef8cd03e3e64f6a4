"""`acuse staff`"""

import json
import sys

import click
from flask.cli import AppGroup

from app.cli import options
from app.cli.options import ACTOR
from app.dashboard import staff
from app.dashboard.staff import Role
from app.outbox.job_json import iso
from app.runtime.database import database

commands = AppGroup("staff", help="The accounts that may use the dashboard.")
_ROLES = click.Choice([*map(str, Role)], case_sensitive=False)
_from_stdin = click.option(
    "--password-stdin", "from_stdin", is_flag=True, help="Read the password from standard input."
)


@commands.command()
@click.argument("address")
@click.option("--role", type=_ROLES, required=True)
@click.option("--no-password", is_flag=True, help="For single sign-on alone.")
@_from_stdin
def add(address: str, role: str, no_password: bool, from_stdin: bool) -> None:
    """Add an account. Prompts for its password."""
    with database.engine.begin() as conn:
        # Before the prompt, so that nobody types a password twice for nothing.
        if known := staff.find_staff(conn, address):
            raise click.ClickException(
                f"{known.address} already has a staff account, as {known.role}. "
                "To give it another role or password, use `acuse staff change`."
            )
        password = None if no_password else _password(from_stdin)
        added = staff.add_staff(conn, ACTOR, address, password, Role(role))
    click.echo(f"Added {added.address} as {role}.")


@commands.command()
@click.argument("address")
@click.option("--role", type=_ROLES)
@click.option("--password", "prompts", is_flag=True, help="Prompt for a new password.")
@_from_stdin
def change(address: str, role: str | None, prompts: bool, from_stdin: bool) -> None:
    """Change an account's role or password. A new password ends its sessions."""
    if not (role or prompts or from_stdin):
        raise click.UsageError("Give --role, --password or --password-stdin.")
    with database.engine.begin() as conn:
        member = staff.existing_staff(conn, address)
        if prompts or from_stdin:
            staff.set_password(conn, ACTOR, member, _password(from_stdin))
        if role:
            staff.set_role(conn, ACTOR, member, Role(role))
    click.echo(f"Changed {member.address}.")


@commands.command("list")
@options.as_json
def list_staff(as_json: bool) -> None:
    """List the accounts, with their role and last login."""
    accounts = [
        vars(row) | {"last_login_at": row.last_login_at and iso(row.last_login_at)}
        for row in staff.all_staff(database.session.connection())
    ]
    if as_json:
        click.echo(json.dumps(accounts, indent=2))
        return
    for account in accounts:
        last_login = account["last_login_at"] or "never logged in"
        click.echo(f"{account['address']:<38}  {account['role']:<8}  {last_login}")
    if not accounts:
        click.echo("There is no staff account. Make one with `acuse staff add`.", err=True)


@commands.command()
@click.argument("address")
def remove(address: str) -> None:
    """Remove an account. Its sessions end at once."""
    with database.engine.begin() as conn:
        removed = staff.existing_staff(conn, address)
        staff.remove_staff(conn, ACTOR, removed)
    click.echo(f"Removed {removed.address}.")


def _password(from_stdin: bool) -> str:
    try:
        if from_stdin:
            return sys.stdin.buffer.readline().decode("utf-8-sig").rstrip("\r\n")
        typed: str = click.prompt("Password", hide_input=True, confirmation_prompt=True)
        # A terminal's bad bytes fail as they are read; a pipe's come through as surrogates.
        return typed.encode().decode()
    except UnicodeError:
        raise click.ClickException("The password is not valid UTF-8.") from None
