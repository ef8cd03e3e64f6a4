"""What SECRET_KEY protects in the outbox: secrets, stored messages and fingerprints."""

import base64
import hmac
import json
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE_BYTES = 12
_sorted_json = json.JSONEncoder(sort_keys=True).encode


class SecretsUnreadable(Exception):
    def __init__(self) -> None:
        super().__init__(
            "The secrets were encrypted with another SECRET_KEY. "
            "Add that key to SECRET_KEY_FALLBACKS, then requeue."
        )


def _derive(key: str, purpose: bytes) -> bytes:
    return hmac.digest(key.encode(), purpose, "sha256")


class Vault:
    def __init__(self, keys: Sequence[str]) -> None:
        """`keys` starts with the current one; the others only read."""
        self._cipher = MultiFernet(
            Fernet(base64.urlsafe_b64encode(_derive(key, b"acuse job secrets"))) for key in keys
        )
        # Fernet's base64 would cost a large message ten times its encryption.
        self._message_ciphers = [AESGCM(_derive(key, b"acuse messages")) for key in keys]
        self._fingerprinters = [
            hmac.new(_derive(key, b"acuse fingerprint"), digestmod="sha256") for key in keys
        ]

    def seal(self, secrets: Mapping[str, str]) -> str:
        return self._cipher.encrypt(json.dumps(secrets).encode()).decode()

    def open(self, sealed: str | None) -> dict[str, str]:
        try:
            return dict(json.loads(self._cipher.decrypt(sealed))) if sealed else {}
        except InvalidToken:
            raise SecretsUnreadable from None

    def seal_bytes(self, content: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._message_ciphers[0].encrypt(nonce, content, None)

    def open_bytes(self, sealed: bytes) -> bytes:
        for cipher in self._message_ciphers:
            with suppress(InvalidTag):
                return cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
        raise SecretsUnreadable

    def fingerprints(self, content: object) -> list[str]:
        """One for each key, the current first. Keyed, so that none gives a short secret away."""
        data, hashes = _sorted_json(content).encode(), [one.copy() for one in self._fingerprinters]
        for one in hashes:
            one.update(data)
        return [one.hexdigest()[:32] for one in hashes]
