import os

import click
import pytest

from app.cli import acuse

pytestmark = pytest.mark.backend("sqlite")

NOT_UTF8 = os.fsdecode(b"ana\xff@example.com")


def leaves(group, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from leaves(command, (*path, name))
        else:
            yield (*path, name), command


def test_no_parameter_but_a_file_name_takes_bytes_that_are_not_utf8():
    taken = []
    for path, command in leaves(acuse):
        for parameter in command.params:
            try:
                parameter.type(NOT_UTF8, parameter, click.Context(command))
            except click.BadParameter:
                continue
            if not isinstance(parameter.type, click.File):
                taken.append((*path, parameter.name))

    assert taken == []


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["jobs", "list", "--kind"], "'--kind'"),
        (["pause", "--kind"], "'--kind'"),
        (["jobs", "cancel", "job_1"], "ID"),
        (["api-key", "create"], "NAME"),
        (["suppressions", "add", "ana@example.com", "--note"], "'--note'"),
    ],
)
def test_such_bytes_are_refused_by_the_name_of_their_parameter(site, arguments, named):
    result = site.cli(*arguments, NOT_UTF8)

    error = result.output.splitlines()[-1]
    assert result.exit_code == 2
    assert named in error
    assert error.endswith("it is not valid UTF-8.")


def test_text_beyond_ascii_is_taken(site):
    site.cli("suppressions", "add", "ana@example.com", "--note", "pidió 🛑")

    assert "pidió 🛑" in site.cli("suppressions", "export").output


@pytest.mark.parametrize("how", [["--password-stdin"], []])
def test_a_password_that_is_not_utf8_makes_no_account(site, how):
    typed = "contraseña\n".encode("latin-1") * 2

    result = site.cli("staff", "add", "ana@example.com", "--role", "admin", *how, input=typed)

    assert result.output.endswith("Error: The password is not valid UTF-8.\n")
    assert "ana@example.com" not in site.cli("staff", "list").output
