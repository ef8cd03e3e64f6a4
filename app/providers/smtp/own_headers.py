"""Adds the headers that tell a provider's SMTP server what to do. An app may have set them too."""

import json
from collections.abc import Mapping
from email.message import Message as Head

from app.mime.headers import head_of, json_in, without


def with_own_headers(mime: bytes, ours: Mapping[str, str]) -> bytes:
    if not ours:
        return mime
    head = head_of(mime)
    values = {name: _merged(head, name, value) for name, value in ours.items()}
    lines = "".join(f"{name}: {value}\r\n" for name, value in values.items())
    return lines.encode() + without(mime, [name.lower() for name in ours if name in head])


def _merged(head: Head, name: str, ours: str) -> str:
    """Where the two disagree ours wins: it names the job, or keeps a private link untracked."""
    if name not in head:
        return ours
    if ours.startswith("{"):
        # A line for each value, since a line of a mail has a limit.
        merged = json.dumps(_deeply(json_in(head, name), json.loads(ours)), indent=0)
        return merged.replace("\n", "\r\n ")
    if name == "X-SES-MESSAGE-TAGS":
        tags = [tag.strip() for tag in head[name].split(",")]
        return ", ".join([ours, *(tag for tag in tags if tag and not tag.startswith("job_id="))])
    # These only choose among the account's own streams, and the app's choice is the more exact.
    return head[name] if name in ("X-PM-Message-Stream", "X-SES-CONFIGURATION-SET") else ours


def _deeply(theirs: object, ours: object) -> object:
    if isinstance(theirs, dict) and isinstance(ours, dict):
        return theirs | {key: _deeply(theirs.get(key), value) for key, value in ours.items()}
    return ours
