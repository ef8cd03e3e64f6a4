"""What several commands share."""

import click

from app.addresses.normal_form import BadAddress, normalise

ACTOR = "cli"

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def address(typed: str) -> str:
    """A parameter's `type`."""
    try:
        return normalise(typed)
    except BadAddress as error:
        raise click.BadParameter(str(error)) from None
