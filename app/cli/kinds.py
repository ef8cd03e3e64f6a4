"""`acuse kinds`"""

import click
from flask.cli import AppGroup

from app.content.kinds import KindError, load_kinds, start_kind
from app.dispatch.runtime import kind_folders, runtime
from app.settings import load_settings

kinds = AppGroup("kinds", help="The kinds of mail, and their templates.")


@kinds.command("list")
def list_kinds() -> None:
    """List the kinds, with their current version and languages."""
    for name, kind in sorted(runtime().outbox.renderer.kinds.items()):
        version = f"v{kind.version}" if kind.version else "-"
        locales = ",".join(kind.versions.get(kind.version, "-"))
        priority = kind.priority.name.lower()
        click.echo(f"{name:<18}{version:<5}{priority:<10}{locales:<8}{kind.description}")


@kinds.command(with_appcontext=False)
@click.argument("name")
@click.option("--from", "source", metavar="KIND", default="welcome", show_default=True)
def new(name: str, source: str) -> None:
    """Start a kind in EMAIL_TEMPLATES_DIR, as a copy of another."""
    # Without the app, which would refuse to start before that folder exists.
    settings = load_settings()
    if settings.email_templates_dir is None:
        raise click.ClickException("EMAIL_TEMPLATES_DIR is not set: it is where your kinds go.")
    settings.email_templates_dir.mkdir(parents=True, exist_ok=True)
    known = load_kinds(kind_folders(settings))
    if source not in known:
        choices = ", ".join(sorted(known))
        raise click.BadParameter(f"there is no such kind. Try: {choices}.", param_hint="--from")
    try:
        folder = start_kind(name, known[source], kind_folders(settings))
    except KindError as error:
        raise click.ClickException(str(error)) from None
    click.echo(f"Started {folder}. Edit its kind.toml and templates, then restart Acuse.")
