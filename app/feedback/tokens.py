"""The token of an unsubscribe link. It needs no row, so it outlives its job."""

from collections.abc import Sequence
from dataclasses import dataclass

from app.base.settings import Settings
from app.base.url_tokens import seal, unseal
from app.outbox.attempts import ClaimedJob

_HASH_BYTES = 32


@dataclass(frozen=True)
class Subscriber:
    address_hash: str
    job_id: str
    locale: str


def read_token(keys: Sequence[str], token: str) -> Subscriber | None:
    if (plain := unseal(keys, "unsubscribe", token)) is None:
        return None
    return Subscriber(plain[:_HASH_BYTES].hex(), *plain[_HASH_BYTES:].decode().split(" "))


def unsubscribe_url(settings: Settings, job: ClaimedJob) -> str:
    plain = bytes.fromhex(job.address_hash) + f"{job.id} {job.locale}".encode()
    token = seal(settings.secret_keys[0], "unsubscribe", plain)
    return f"{settings.base_url}/unsubscribe/{token}"
