"""The `acuse` command, one module a subcommand. It may use every layer of `app`.

The worker's command joins through an entry point, as `app` never imports `workers`.
"""

import sys
from importlib.metadata import distribution
from pkgutil import resolve_name

import click
from flask.cli import FlaskGroup
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from app.base.engines import cause_of
from app.base.settings import SettingsError
from app.cli.options import refusing_bad_text
from app.content.kinds import KindError
from app.content.rendering import RenderError
from app.outbox.refusals import Refused
from app.wiring.factory import create_app

_COMMANDS = {
    "api-key": "app.cli.api_keys:api_key",
    "db": "app.cli.database:db",
    "dev": "app.local.cli:dev",
    "doctor": "app.cli.doctor.command:doctor",
    "erase": "app.cli.people:erase_command",
    "export": "app.cli.people:export",
    "jobs": "app.cli.jobs:jobs",
    "kinds": "app.cli.kinds:kinds",
    "pause": "app.cli.pauses:pause",
    "resume": "app.cli.pauses:resume",
    "smtpd": "app.cli.smtpd:smtpd",
    "staff": "app.cli.staff:commands",
    "stats": "app.cli.stats:stats",
    "suppressions": "app.cli.suppressions.commands:suppressions",
    "web": "app.cli.web:web",
    "webhook": "app.cli.webhooks:webhook",
    # Not Flask's own group, which would add the command to every app's `flask` CLI.
    **{
        point.name: point.value
        for point in distribution("acuse").entry_points.select(group="acuse.commands")
    },
}


class _Commands(FlaskGroup):
    """Imports only the command that is run, and loads no app: `--help` needs no settings."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        return refusing_bad_text(resolve_name(_COMMANDS[name])) if name in _COMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (Refused, KindError, RenderError) as refusal:
            raise click.ClickException(str(refusal)) from None


acuse = _Commands(
    name="acuse",
    help="Acuse: a transactional email queue that can account for every message.",
    create_app=create_app,
    add_default_commands=False,
    add_version_option=False,
    # The settings read .env themselves; Flask would also search the parent folders.
    load_dotenv=False,
)
acuse.params = [option for option in acuse.params if option.name == "env_file"]
click.version_option(package_name="acuse", message="acuse %(version)s")(acuse)


def main() -> None:
    try:
        acuse.main()
    except SettingsError as error:
        sys.exit(f"Acuse cannot start:\n{error}")
    except DBAPIError as error:
        advice = "Check DATABASE_URL and the database's disk, and run `acuse db upgrade`."
        if isinstance(error, IntegrityError | DataError):
            advice = "The change broke a table's rule, such as a foreign key, and was undone."
        sys.exit(f"The database refused: {cause_of(error)}\n{advice}")
