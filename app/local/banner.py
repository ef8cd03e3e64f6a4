"""What `acuse dev` prints once everything answers."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import click

from app.local.instance import FOLDER, Keys
from app.local.logins import ADMIN
from app.local.redis_choice import ChosenRedis

_SAMPLE = {"kind": "welcome", "to": "ana@example.com", "user_id": "42", "trigger": "curl"}


def print_banner(
    site_url: str, inbox_url: str, keys: Keys, redis: ChosenRedis, ignored: list[str]
) -> None:
    rows = {
        "Site": f"{site_url}/",
        "Dashboard": f"{site_url}/ops/  (log in as {ADMIN}, password {keys.admin_password})",
        "Inbox": f"{inbox_url}/",
        "Redis": redis.description,
        "Data": f"{FOLDER}/, kept between runs",
        "Ignored": ", ".join(ignored),
    }
    lines = [
        "",
        click.style("Acuse is running. No mail leaves this machine.", bold=True),
        "",
        *(f"  {label:<11}{text}" for label, text in rows.items() if text),
        "",
        "Send a mail through the API:",
        f"  curl {site_url}/api/v1/emails -H 'Authorization: Bearer {keys.api_key}' "
        f"-H 'Content-Type: application/json' -d '{json.dumps(_SAMPLE)}'",
        "",
        "Run other commands against it, from this folder:",
        f"  {_own_command()} --env-file {FOLDER}/dev.env jobs list",
        "",
        "Press Ctrl-C to stop.",
        "",
    ]
    click.echo("\n".join(lines))


def _own_command() -> str:
    """bin/dev does not put .venv on PATH, so a bare `acuse` may not be found."""
    program = Path(sys.argv[0]).absolute()
    if shutil.which("acuse") == str(program):
        return "acuse"
    is_near = program.is_relative_to(Path.cwd())
    return shlex.quote(str(program.relative_to(Path.cwd()) if is_near else program))
