"""Tokens for links that need no row: what they name is encrypted in them."""

import base64
import hmac
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV


@cache
def _cipher(key: str, purpose: str) -> AESSIV:
    # SIV authenticates and encrypts with no nonce, so the same content gives the same link.
    return AESSIV(hmac.digest(key.encode(), f"acuse {purpose}".encode(), "sha512"))


def _spell(sealed: bytes) -> str:
    return base64.urlsafe_b64encode(sealed).decode().rstrip("=")


def seal(key: str, purpose: str, content: bytes) -> str:
    return _spell(_cipher(key, purpose).encrypt(content, None))


def unseal(keys: Sequence[str], purpose: str, token: str) -> bytes | None:
    """None unless one of the keys sealed it, for this purpose."""
    try:
        sealed = base64.urlsafe_b64decode(token + "==")
    except ValueError:
        return None
    # The decoder skips stray characters and spare bits.
    if _spell(sealed) != token:
        return None
    for key in keys:
        with suppress(InvalidTag):
            return _cipher(key, purpose).decrypt(sealed, None)
    return None
