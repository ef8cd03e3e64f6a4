"""`acuse erase`"""

import click
from flask.cli import with_appcontext

from app.cli import options
from app.dispatch.runtime import database
from app.retention.erasure import erase


@click.command("erase")
@click.argument("address", type=options.address)
@with_appcontext
def erase_command(address: str) -> None:
    """Remove one person's data. It cannot be undone.

    Their open jobs are cancelled, the figures stay, and a suppressed address stays suppressed.
    """
    done = erase(database.session.connection(), address, actor=options.ACTOR)
    database.session.commit()
    counts = {
        "accounts deleted": int(done.had_account),
        "jobs emptied": done.jobs,
        "of those, cancelled": done.cancelled,
        "of those, being handed over and so may still arrive": done.being_handed_over,
        "requests that made no job, emptied": done.skipped_requests,
        "suppressions kept, without the address": done.suppressions_kept,
        "other records that quoted the address": done.mentions,
    }
    # The address is not repeated: a platform may keep this output in its logs.
    click.echo("Erased." if any(counts.values()) else "Nothing to erase under that address.")
    for what, count in counts.items():
        if count:
            click.echo(f"  {what}: {count:,}")
