"""What makes two requests the same mail: its keys, and the fingerprint of its content.

Stored jobs are compared with these, so a change here would let a repeat through across an upgrade.
"""

from typing import NamedTuple

from sqlalchemy import Connection

from app.addresses.normal_form import hash_of_normal
from app.base.languages import known_language
from app.intake.drafts import Draft
from app.intake.naming import READY_MADE_KIND
from app.outbox import dedupe
from app.outbox.job_json import iso
from app.outbox.models import Job
from app.outbox.vault import Vault


class Keys(NamedTuple):
    fingerprint: str
    dedupe_key: str
    # Raw MIME under a given key may come in several envelopes, so each recipient has a key.
    own_key: str | None = None
    # Ready-made mail with no key: the same for a double click, whose Message-ID is new.
    click_key: str | None = None


def keys_of(
    conn: Connection, vault: Vault, draft: Draft, address: str, job_id: str, *, is_first: bool
) -> Keys:
    request = draft.request
    if given := request.dedupe_key:
        own = f"{given}:{hash_of_normal(address)[:12]}"
        envelope = [address] if request.mime else [*draft.recipients]
        fingerprint = _fingerprints(vault, draft, address, envelope)[0]
        return Keys(fingerprint, given if is_first else own, own if request.mime else None)
    message_id = draft.message.head.get("Message-ID", "") if draft.message else ""
    # Ready-made mail with equal text and no Message-ID is two mails, but for a double click.
    mark = message_id if message_id or draft.version else job_id
    fingerprints = _fingerprints(vault, draft, address, mark)
    derived = dedupe.derive_key(conn, request.kind or READY_MADE_KIND, fingerprints)
    click_key = None if draft.version else f"click:{_fingerprints(vault, draft, address, None)[0]}"
    return Keys(fingerprints[0], derived, click_key=click_key)


def is_same_mail(vault: Vault, draft: Draft, address: str, holder: Job) -> bool:
    """Whether the holder of a given key has this draft's content, for this address."""
    envelopes = [[address]] * bool(draft.request.mime) + [[*draft.recipients]]
    return any(holder.fingerprint in _fingerprints(vault, draft, address, one) for one in envelopes)


def _fingerprints(vault: Vault, draft: Draft, address: str, mark: object) -> list[str]:
    """Of what the caller asked for: a rule that is added before its retry must change nothing."""
    request = draft.request
    locale = draft.locale if draft.version else known_language(request.locale or "") or "en"
    content: list[object] = [request.kind or READY_MADE_KIND, address, locale, request.variables]
    content += [request.secrets, request.send_at and iso(request.send_at)]
    return vault.fingerprints([*content, draft.message.digest, mark] if draft.message else content)
