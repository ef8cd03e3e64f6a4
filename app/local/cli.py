"""`acuse dev`. Production loads this file too, so it imports nothing else of local mode."""

from importlib.util import find_spec

import click

_PACKAGES = ("fakeredis", "lupa")
_PORT = click.IntRange(1, 65535)


@click.command()
@click.option("--port", type=_PORT, default=8000, show_default=True, help="The site's port.")
@click.option("--inbox-port", type=_PORT, default=8025, show_default=True, help="The inbox's port.")
@click.option("--smtp-port", type=_PORT, help="Where your app hands mail over.  [default: 2587]")
@click.option("--demo", is_flag=True, help="Send varied traffic, to fill the dashboard.")
def dev(port: int, inbox_port: int, smtp_port: int | None, demo: bool) -> None:
    """Run the site, the SMTP door, a worker, Redis and a local inbox, on this machine only."""
    if missing := [name for name in _PACKAGES if find_spec(name) is None]:
        raise click.ClickException(
            f"`acuse dev` needs the extra `local` (missing: {', '.join(missing)}).\n"
            "In a clone, run bin/dev. Elsewhere, install Acuse again as acuse[local]."
        )
    from app.local.run import run

    run(port, inbox_port, smtp_port, demo=demo)
