"""Writes the stored message of each new mail that has one: encrypted, and in chunks."""

import math
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, insert

from app.base.vocabulary import NamedBy
from app.content.codes import hide_codes_in_file_name
from app.content.ready_made import ReadyMade
from app.intake.drafts import Draft
from app.mime.headers import text_of
from app.outbox.models import Message, MessageChunk
from app.outbox.vault import Vault
from app.providers.replies.scrubbing import scrub

_CHUNK_BYTES = 500_000
_MOST_HEADERS_KEPT = 20
# Anymail's tags and metadata, which an app sets in order to read them in its webhook.
_LABELS = ("x-tags", "x-metadata")
_INSERT, _INSERT_CHUNK = insert(Message), insert(MessageChunk)


def store(conn: Connection, vault: Vault, drafts: Mapping[str, Draft], now: datetime) -> None:
    """`drafts` are by their group's id. Small messages share their statements."""
    messages = {group_id: draft.message for group_id, draft in drafts.items() if draft.message}
    if messages:
        conn.execute(_INSERT, [_row(id, drafts[id], one, now) for id, one in messages.items()])
    chunks, size = [], 0
    for group_id, message in messages.items():
        for number, start in enumerate(range(0, len(message.mime), _CHUNK_BYTES)):
            sealed = vault.seal_bytes(message.mime[start : start + _CHUNK_BYTES])
            chunks.append({"message_id": group_id, "number": number, "content": sealed})
            if (size := size + len(sealed)) >= _CHUNK_BYTES:
                conn.execute(_INSERT_CHUNK, chunks)
                chunks, size = [], 0
    if chunks:
        conn.execute(_INSERT_CHUNK, chunks)


def _row(group_id: str, draft: Draft, message: ReadyMade, now: datetime) -> dict[str, Any]:
    head, is_closed = message.head, draft.is_closed
    own = [name for name in head if name[:2].lower() == "x-" and name[:8].lower() != "x-acuse-"]
    # A closed mail's headers and the names of its files may hold its code.
    if draft.named_by in (NamedBy.GUESS, NamedBy.NONE):
        own = [name for name in own if name.lower() in _LABELS]
    elif is_closed:
        own = []
    return {
        "id": group_id,
        "created_at": now,
        "sender": draft.sender,
        "shown_from": scrub(text_of(head, "From")) or None,
        "headers": {name: scrub(head[name]) for name in own[:_MOST_HEADERS_KEPT]},
        "attachments": [
            file | {"filename": hide_codes_in_file_name(file["filename"])} if is_closed else file
            for file in message.attachments
        ],
        "chunks": math.ceil(len(message.mime) / _CHUNK_BYTES),
        "is_private": draft.kind.private,
    }
