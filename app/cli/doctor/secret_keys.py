"""The doctor's check of which SECRET_KEY opens what is stored, and so of when an old one can go."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sqlalchemy import Connection, Select, or_, select

from app.base.settings import Settings
from app.cli.doctor.services import Finding, Level
from app.hooks.models import Endpoint
from app.outbox.models import IS_FAILED, IS_PENDING, IS_PROCESSING, Job, MessageChunk
from app.outbox.vault import SecretsUnreadable, Vault

_UNSENT, _BODIES, _ENDPOINTS = "Waiting or failed mails", "Stored messages", "Webhook endpoints"
_WAIT = (
    "Mails let go of it when they are sent or cancelled, messages after MESSAGE_RETENTION_DAYS, "
    "and endpoints when a worker starts."
)
# Keys also make links and the fingerprints of requests, and no row can tell which key made those.
_LAST_STEP = (
    "Remove it once the change is a day old. Unsubscribe links that were sent before the change "
    "then stop working: if there are any, wait at least 30 days."
)


def check_keys(conn: Connection, settings: Settings) -> Iterator[Finding]:
    vaults = [Vault([key]) for key in settings.secret_keys]
    # By the place of the key that opens them: 0 is the current one, and None is no key.
    ids: dict[tuple[int | None, str], set[str]] = defaultdict(set)
    for what, id, sealed in _sealed(conn, everything=len(vaults) > 1):
        if (place := _place_of_key(vaults, sealed)) != 0:
            ids[place, what].add(id)

    if unreadable := ids[None, _UNSENT]:
        text = f"{_UNSENT} that were encrypted with another SECRET_KEY: {len(unreadable):,}"
        remedy = "Add that key to SECRET_KEY_FALLBACKS, or cancel them."
        yield Finding(Level.FAIL, "Secrets", f"{text}, such as {min(unreadable)}.", remedy)
    # After the old keys comes the whole setting, in case it is one key that has commas.
    whole = len(settings.secret_key_fallbacks) + 1
    for place in range(1, whole):
        key, needs = f"Key {place} of SECRET_KEY_FALLBACKS", ""
        for what in (_UNSENT, _BODIES, _ENDPOINTS):
            if count := len(ids[place, what] | ids[whole, what]):
                needs += f" {what}: {count:,}."
        if needs:
            yield Finding(Level.NOTE, "Secrets", f"{key} is still needed.{needs}", _WAIT)
        else:
            yield Finding(
                Level.OK, "Secrets", f"{key} can go: no stored data needs it.", _LAST_STEP
            )


def _sealed(conn: Connection, *, everything: bool) -> Iterator[tuple[str, str, str | bytes]]:
    unsent = select(Job.id).where(or_(IS_PENDING, IS_PROCESSING, IS_FAILED))
    first_chunk = (MessageChunk.message_id == Job.group_id) & (MessageChunk.number == 0)
    queries: list[tuple[str, Select[str, Any]]] = [
        (_UNSENT, unsent.add_columns(Job.secrets).where(Job.secrets.is_not(None))),
        (_UNSENT, unsent.add_columns(MessageChunk.content).where(first_chunk)),
        (_BODIES, select(MessageChunk.message_id, MessageChunk.content).filter_by(number=0)),
        (_ENDPOINTS, select(Endpoint.id, Endpoint.sealed)),
    ]
    for what, query in queries:
        if everything or what == _UNSENT:
            for id, sealed in conn.execute(query.execution_options(yield_per=50)):
                yield what, id, sealed


def _place_of_key(vaults: list[Vault], sealed: str | bytes) -> int | None:
    for place, vault in enumerate(vaults):
        with suppress(SecretsUnreadable):
            _ = vault.open(sealed) if isinstance(sealed, str) else vault.open_bytes(sealed)
            return place
    return None
