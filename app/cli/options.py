"""What several commands share."""

from typing import Any

import click
from click.types import StringParamType

from app.addresses.normal_form import BadAddress, normalise

ACTOR = "cli"

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def address(typed: str) -> str:
    """A parameter's `type`."""
    try:
        return normalise(typed)
    except BadAddress as error:
        raise click.BadParameter(str(error)) from None


class _Text(StringParamType):
    """Python gives an argument's undecodable bytes as surrogates, which nothing can store."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        text: str = super().convert(value, param, ctx)
        try:
            text.encode()
        except UnicodeEncodeError:
            self.fail("it is not valid UTF-8.", param, ctx)
        return text


def refusing_bad_text(command: click.Command) -> click.Command:
    """Check each plain parameter of it and its subcommands. A file's name may be any bytes."""
    for parameter in command.params:
        if parameter.type is click.STRING:
            parameter.type = _Text()
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            refusing_bad_text(subcommand)
    return command
