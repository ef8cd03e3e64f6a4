"""`acuse pause` and `acuse resume`"""

import click
from flask.cli import with_appcontext

from app.cli.options import ACTOR
from app.dispatch import pauses
from app.dispatch.pauses import EVERYTHING, named
from app.runtime.database import database
from app.runtime.installation import runtime

_kind = click.option("--kind", default=EVERYTHING, metavar="KIND", help="Only this kind.")


@click.command()
@_kind
@with_appcontext
def pause(kind: str) -> None:
    """Stop sending. Mail is still accepted, and its deadlines keep running."""
    conn, kind = database.session.connection(), kind.strip().lower()
    known = runtime().outbox.renderer.kinds
    if not pauses.can_pause(conn, kind, known):
        choices = ", ".join(sorted(known))
        raise click.BadParameter(f"there is no such kind. Try: {choices}.", param_hint="--kind")
    pauses.pause(conn, kind, actor=ACTOR)
    database.session.commit()
    click.echo(f"Paused {named(kind)}. What is being handed over right now will still leave.")


@click.command()
@_kind
@with_appcontext
def resume(kind: str) -> None:
    """End the pause on all mail, or on one kind."""
    conn, kind = database.session.connection(), kind.strip().lower()
    was_paused = pauses.resume(conn, kind, actor=ACTOR)
    others = sorted(pauses.paused_kinds(conn))
    database.session.commit()
    click.echo(f"{'Ended the' if was_paused else 'There was no'} pause on {named(kind)}.")
    if others:
        click.echo(f"Still paused: {', '.join(map(named, others))}.")
