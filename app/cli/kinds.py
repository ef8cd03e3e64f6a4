"""`acuse kinds`. What only touches templates needs no SECRET_KEY and no database."""

from contextlib import suppress
from pathlib import Path

import click
from flask.cli import AppGroup
from sqlalchemy import or_, select

from app.base import exact_json
from app.base.settings import load_settings, settings_found
from app.cli import options
from app.content.kinds import Kind, start_kind
from app.content.rendering import Renderer, renderer_for
from app.intake import unnamed, versions
from app.outbox import audit_log
from app.outbox.models import IS_FAILED, IS_PENDING, IS_PROCESSING, Job
from app.outbox.refusals import Refused
from app.outbox.transitions import lock_job
from app.runtime.database import database
from app.runtime.installation import runtime

_SETTINGS_OF_MAIL = {
    *("EMAIL_TEMPLATES_DIR", "PRODUCT_NAME", "LOGO_URL", "BRAND_COLOR"),
    *("MAIL_REPLY_TO", "ACCOUNTS_ENABLED"),
}

_MOST_SUGGESTED = 50

kinds = AppGroup("kinds", help="The kinds of mail, and their templates.")


@kinds.command("list", with_appcontext=False)
def list_kinds() -> None:
    """List the kinds, with their current version and languages."""
    renderer = _renderer()
    for name, kind in renderer.kinds.items():
        version = f"v{kind.version}" if kind.version else "-"
        locales = ",".join(kind.versions.get(kind.version, "-"))
        about = f"BROKEN: {fault}" if (fault := renderer.faults().get(name)) else kind.description
        click.echo(f"{name:<18}{version:<5}{kind.priority.name.lower():<10}{locales:<8}{about}")


@kinds.command(with_appcontext=False)
@click.argument("name")
@click.option("--from", "source", metavar="KIND", default="welcome", show_default=True)
def new(name: str, source: str) -> None:
    """Start a kind in EMAIL_TEMPLATES_DIR, as a copy of another."""
    renderer = _renderer(may_lack_folder=True)
    _require_own_folder(renderer)
    folder = start_kind(name, _named(renderer, source), renderer.folders)
    click.echo(f"Started {folder}. Edit its files, and see it with `acuse kinds preview {name}`.")


@kinds.command(with_appcontext=False)
@click.argument("name", metavar="KIND")
@click.option("--locale", help="A language, such as es.")
@click.option("--version", type=click.IntRange(1), help="The current one by default.")
@click.option("--variables", metavar="JSON", default="{}", help="Over the kind's samples.")
@click.option("--html", is_flag=True, help="Print the HTML in place of subject and text.")
def preview(name: str, locale: str | None, version: int | None, variables: str, html: bool) -> None:
    """Print a kind's mail, with its sample values."""
    renderer = _renderer()
    kind = _named(renderer, name)
    try:
        values = {**kind.sample_for(locale or ""), **exact_json.loads(variables)}
    except (ValueError, TypeError):
        raise click.BadParameter("give a JSON object.", param_hint="--variables") from None
    mail = renderer.preview(kind.name, version or kind.version, locale or "", values)
    click.echo(mail.html if html else f"Subject: {mail.subject}\n\n{mail.text.rstrip()}")


@kinds.command(with_appcontext=False)
def check() -> None:
    """Refuse broken templates and rules, as `acuse db upgrade` does."""
    refuse_broken_kinds(_renderer())
    click.echo("No kind is broken.")


def _make_folder(_context: click.Context, _option: click.Parameter, write: bool) -> bool:
    """The app, which starts after this, refuses a folder that is not there."""
    if write:
        with suppress(OSError):
            Path(settings_found().get("EMAIL_TEMPLATES_DIR", "").strip()).mkdir(parents=True)
    return write


@kinds.command()
@click.option("--write", is_flag=True, callback=_make_folder, help="Start a kind for each.")
def suggest(write: bool) -> None:
    """List unnamed mail by the shape of its subject, with the rule that would name each."""
    renderer = runtime().outbox.renderer
    if write:
        _require_own_folder(renderer)
    shapes = unnamed.shapes(database.session.connection(), renderer)
    for shape in shapes[:_MOST_SUGGESTED]:
        click.echo(f"# {shape.count:,} such as: {shape.example or '(no subject)'}")
        if shape.name is None:
            click.echo("# Its subject is no help. Match it by from, source or headers.\n")
            continue
        path = Path(*renderer.folders[:-1], shape.name, "kind.toml")
        if write:
            try:
                path.parent.mkdir(exist_ok=True)
                path.write_text(shape.kind_toml, encoding="utf-8")
            except OSError as error:
                raise click.ClickException(f"{path}: {error.strerror}") from None
        click.echo(f"# {'Started' if write else 'Name it in'} {path}\n{shape.rule}")
    if rest := shapes[_MOST_SUGGESTED:]:
        click.echo(f"# {len(rest):,} rarer shapes are listed once these are named.")
    if not any(shape.name for shape in shapes):
        click.echo("# No recent mail is left to name by its subject.")
    elif write:
        click.echo("# These kinds are private. Set private = false in those that support may read.")
    else:
        click.echo("# `acuse kinds suggest --write` starts these kinds.")


@kinds.command()
@click.argument("name", metavar="KIND")
def accept(name: str) -> None:
    """Tell the doctor that the edits to a kind's used versions are meant."""
    renderer = runtime().outbox.renderer
    count = versions.accept_edits(
        database.session.connection(), renderer, _named(renderer, name).name
    )
    database.session.commit()
    click.echo("Accepted." if count else f"No used version of {name} was edited.")


@kinds.command()
@click.argument("name", metavar="KIND")
@click.option("--from", "old", metavar="VERSION", type=click.IntRange(1, 9999), required=True)
@click.option("--to", "new", metavar="VERSION", type=click.IntRange(1, 9999), required=True)
def move(name: str, old: int, new: int) -> None:
    """Move a kind's waiting and failed mail to another version of its templates."""
    outbox, session = runtime().outbox, database.session
    kind = _named(outbox.renderer, name)
    if new == old or new not in kind.versions:
        raise click.BadParameter(f"give another version that {name} has.", param_hint="--to")
    on_old = select(Job.id).filter_by(kind=name, template_version=old)
    moved = left = 0
    for job_id in session.scalars(on_old.where(or_(IS_PENDING, IS_PROCESSING, IS_FAILED))).all():
        # A transaction for each, so that no worker waits for long.
        try:
            job = lock_job(session.connection(), job_id)
            versions.move(session.connection(), outbox, job, new, actor=options.ACTOR)
            moved += 1
        except Refused as refusal:
            click.echo(f"{job_id}: {refusal.message}", err=True)
            left += 1
        session.commit()
    audit_log.record(
        session.connection(), options.ACTOR, "move", name, f"{moved:,} from v{old} to v{new}"
    )
    session.commit()
    click.echo(f"Moved to v{new}: {moved:,}. Left on v{old}: {left:,}.")
    if left:
        raise SystemExit(1)


def refuse_broken_kinds(renderer: Renderer) -> None:
    if faults := renderer.faults():
        raise click.ClickException("\n".join(["Mend these templates first:", *faults.values()]))
    # A misspelt variable looks just like a missing sample, which is allowed.
    for name, kind in renderer.kinds.items() if len(renderer.folders) > 1 else ():
        for locale in kind.versions.get(kind.version, ()):
            if error := renderer.sample_error(name, kind.version, locale):
                place = f"{name}/v{kind.version}/{locale}"
                click.echo(f"Warning: {place}, with its [sample] values: {error}", err=True)


def _renderer(*, may_lack_folder: bool = False) -> Renderer:
    found = settings_found()
    given = {name: found[name] for name in _SETTINGS_OF_MAIL & found.keys()}
    folder = given.get("EMAIL_TEMPLATES_DIR", "").strip()
    if not (may_lack_folder or Path(folder).is_dir()):
        raise click.ClickException("EMAIL_TEMPLATES_DIR: there is no such folder")
    # A public BASE_URL would make the settings of a whole site required.
    settings = load_settings(given | {"SECRET_KEY": "unused", "BASE_URL": "http://localhost"})
    base_url = found.get("BASE_URL", settings.base_url).strip()
    return renderer_for(settings.model_copy(update={"base_url": base_url}))


def _require_own_folder(renderer: Renderer) -> None:
    if len(renderer.folders) == 1:
        raise click.ClickException("EMAIL_TEMPLATES_DIR is not set: it is where your kinds go.")


def _named(renderer: Renderer, name: str) -> Kind:
    if kind := renderer.find(name):
        return kind
    raise click.UsageError(f"There is no kind {name!r}. Try: {', '.join(renderer.kinds)}.")
