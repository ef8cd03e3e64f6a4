"""The doctor's check of which SECRET_KEY opens what is stored, and so of when an old one can go."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Select, select

from app.base.settings import Settings
from app.cli.doctor.services import Finding, Level
from app.hooks.models import Endpoint
from app.outbox.models import (
    IS_FAILED,
    IS_PENDING,
    IS_PROCESSING,
    Job,
    MessageChunk,
)
from app.outbox.vault import SecretsUnreadable, Vault

_UNSENT, _BODIES, _ENDPOINTS = "Waiting or failed mails", "Stored messages", "Webhook endpoints"
_WAIT = (
    "Mails let go of it when they are sent or cancelled, messages after MESSAGE_RETENTION_DAYS, "
    "and endpoints when a worker starts."
)
# Keys also make links and fingerprints, of which no row can tell the key.
_LAST_STEP = (
    "Remove it once the change is a day old. Unsubscribe links that were sent before the change "
    "then stop working: if there are any, wait at least 30 days."
)


def check_keys(conn: Connection, settings: Settings) -> Iterator[Finding]:
    vaults, old_keys = (
        [Vault([key]) for key in settings.secret_keys],
        len(settings.secret_key_fallbacks),
    )
    # By the place of the key that opens them: 0 is the current one, and None is no key.
    ids: dict[tuple[int | None, str], set[str]] = defaultdict(set)
    for what, id, sealed in _sealed(conn, everything=old_keys > 0):
        if (place := _place_of_key(vaults, sealed)) != 0:
            ids[place, what].add(id)

    if unreadable := ids[None, _UNSENT]:
        text = (
            f"{_UNSENT} that were encrypted with another SECRET_KEY: "
            f"{len(unreadable):,}, such as {min(unreadable)}."
        )
        remedy = "Add that key to SECRET_KEY_FALLBACKS, or cancel them."
        yield Finding(Level.FAIL, "Secrets", text, remedy)
    for place in range(1, old_keys + 1):
        # After the old keys comes the whole setting as one key, in case that had commas.
        counts = {
            w: len(ids[place, w] | ids[old_keys + 1, w]) for w in (_UNSENT, _BODIES, _ENDPOINTS)
        }
        key = f"Key {place} of SECRET_KEY_FALLBACKS"
        if needs := [f"{what}: {count:,}." for what, count in counts.items() if count]:
            yield Finding(Level.NOTE, "Secrets", f"{key} is still needed. {' '.join(needs)}", _WAIT)
        else:
            yield Finding(
                Level.OK, "Secrets", f"{key} can go: nothing stored needs it.", _LAST_STEP
            )


def _sealed(conn: Connection, *, everything: bool) -> Iterator[tuple[str, str, Any]]:
    first_chunks = select(MessageChunk.content).where(MessageChunk.number == 0)
    queries: list[tuple[str, Select[Any, str]]] = []
    for status in (IS_PENDING, IS_PROCESSING, IS_FAILED):
        secrets = select(Job.secrets, Job.id).where(status, Job.secrets.is_not(None))
        messages = first_chunks.add_columns(Job.id).where(
            status, MessageChunk.message_id == Job.group_id
        )
        queries += [(_UNSENT, secrets), (_UNSENT, messages)]
    if everything:
        queries += [
            (_BODIES, first_chunks.add_columns(MessageChunk.message_id)),
            (_ENDPOINTS, select(Endpoint.sealed, Endpoint.id)),
        ]
    for what, query in queries:
        for sealed, id in conn.execute(query.execution_options(yield_per=50)):
            yield what, id, sealed


def _place_of_key(vaults: list[Vault], sealed: str | bytes) -> int | None:
    for place, vault in enumerate(vaults):
        with suppress(SecretsUnreadable):
            _ = vault.open(sealed) if isinstance(sealed, str) else vault.open_bytes(sealed)
            return place
    return None
