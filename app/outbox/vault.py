"""What SECRET_KEY protects in the outbox: secrets, stored messages and fingerprints."""

import base64
import hmac
import json
from collections.abc import Mapping, Sequence

from cryptography.fernet import Fernet, InvalidToken, MultiFernet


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
        self._fingerprint_keys = [_derive(key, b"acuse fingerprint") for key in keys]

    def seal(self, secrets: Mapping[str, str]) -> str:
        return self._cipher.encrypt(json.dumps(secrets).encode()).decode()

    def open(self, sealed: str | None) -> dict[str, str]:
        return dict(json.loads(self._decrypt(sealed))) if sealed else {}

    def seal_bytes(self, content: bytes) -> bytes:
        return base64.urlsafe_b64decode(self._cipher.encrypt(content))

    def open_bytes(self, sealed: bytes) -> bytes:
        return self._decrypt(base64.urlsafe_b64encode(sealed))

    def _decrypt(self, token: str | bytes) -> bytes:
        try:
            return self._cipher.decrypt(token)
        except InvalidToken:
            raise SecretsUnreadable from None

    def fingerprints(self, content: object) -> list[str]:
        """One for each key, the current first. Keyed, so that none gives a short secret away."""
        data = json.dumps(content, sort_keys=True).encode()
        return [hmac.digest(key, data, "sha256").hex()[:32] for key in self._fingerprint_keys]
