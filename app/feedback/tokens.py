"""The token of an unsubscribe link. It needs no row, so it outlives its job."""

import base64
import hmac
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from app.base.settings import Settings
from app.outbox.attempts import ClaimedJob

_HASH_BYTES = 32


@dataclass(frozen=True)
class Subscriber:
    address_hash: str
    job_id: str
    locale: str


def _cipher(key: str) -> AESSIV:
    # SIV authenticates and encrypts with no nonce: every attempt at a job sends the same link.
    return AESSIV(hmac.digest(key.encode(), b"acuse unsubscribe", "sha512"))


def _spell(sealed: bytes) -> str:
    return base64.urlsafe_b64encode(sealed).decode().rstrip("=")


def make_token(key: str, subscriber: Subscriber) -> str:
    words = f"{subscriber.job_id} {subscriber.locale}".encode()
    return _spell(_cipher(key).encrypt(bytes.fromhex(subscriber.address_hash) + words, None))


def read_token(keys: Sequence[str], token: str) -> Subscriber | None:
    try:
        sealed = base64.urlsafe_b64decode(token + "==")
    except ValueError:
        return None
    # The decoder skips stray characters and spare bits.
    if _spell(sealed) != token:
        return None
    for key in keys:
        with suppress(InvalidTag):
            plain = _cipher(key).decrypt(sealed, None)
            return Subscriber(plain[:_HASH_BYTES].hex(), *plain[_HASH_BYTES:].decode().split(" "))
    return None


def unsubscribe_url(settings: Settings, job: ClaimedJob) -> str:
    token = make_token(settings.secret_keys[0], Subscriber(job.address_hash, job.id, job.locale))
    return f"{settings.base_url}/unsubscribe/{token}"
