"""`acuse doctor`: tries everything that mail depends on, and names the setting to mend."""

import sys
from collections.abc import Iterator, Sequence

import click
from flask.cli import ScriptInfo, pass_script_info
from sqlalchemy import Connection

from app.base.settings import SettingsError
from app.cli import options
from app.cli.doctor import (
    domains,
    providers,
    returned_mail,
    secret_keys,
    services,
    templates,
    webhooks,
)
from app.cli.doctor.services import COULD_NOT_TELL, Finding, Level
from app.runtime.database import database
from app.runtime.installation import runtime

_COLOURS = {Level.OK: "green", Level.NOTE: "yellow", Level.FAIL: "red"}


@click.command()
@click.option("--send-to", metavar="ADDRESS", type=options.address, help="Also send a test mail.")
@click.option(
    "--dkim-selector",
    "selectors",
    metavar="NAME",
    multiple=True,
    help="Where to look for a DKIM key.",
)
@pass_script_info
def doctor(info: ScriptInfo, send_to: str | None, selectors: Sequence[str]) -> None:
    """Check the settings, database, Redis, templates, mail providers, bounce mailbox and DNS."""
    failures = unknowns = 0
    for finding in _examine(info, send_to, selectors):
        level = click.style(f"{finding.level:<6}", fg=_COLOURS[finding.level])
        click.echo(f"{level}{finding.subject:<11}{finding.text}")
        if finding.remedy:
            click.echo(f"{'':<17}{finding.remedy}")
        failures += finding.level is Level.FAIL
        unknowns += finding.text.startswith(COULD_NOT_TELL)
    if failures:
        click.echo(f"\nChecks that failed: {failures}.")
    elif unknowns:
        click.echo(f"\nNo check failed. Checks that could not tell: {unknowns}.")
    else:
        click.echo("\nEvery check passed.")
    sys.exit(1 if failures else 0)


def _examine(info: ScriptInfo, send_to: str | None, selectors: Sequence[str]) -> Iterator[Finding]:
    try:
        app = info.load_app()
    except SettingsError as error:
        yield from (Finding(Level.FAIL, "Settings", line) for line in str(error).splitlines())
        return
    own = runtime(app)

    def check_rows(conn: Connection) -> Iterator[Finding]:
        yield from templates.check_stored_mail(conn, outbox=own.outbox)
        yield from secret_keys.check_keys(conn, own.settings)
        yield from webhooks.check_endpoints(conn, own.outbox.vault)

    yield from services.check_settings(own.settings)
    with app.app_context():
        yield from services.check_database(database.engine, own.settings, check_rows)
        yield services.check_redis(own.settings)
        yield from templates.check_templates(own.outbox.renderer)
        for provider in own.settings.providers:
            yield from providers.check_provider(own, provider, send_to)
            yield from providers.check_feedback(provider)
    yield from returned_mail.check_returned_mail(own.settings)
    yield from domains.check_domains(own, selectors)
