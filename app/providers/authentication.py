"""What the providers' ways to authenticate have in common."""

import base64
import hmac
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from werkzeug import Request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

# Well over Mailgun's eight hours of retries, which may not be signed afresh.
SIGNATURE_LIFE = timedelta(days=1)


class UnusableSecret(Exception):
    """The message completes a sentence that starts with the setting's name."""


def _is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def require_signature(
    given: Iterable[str], expected: str, signed_at: datetime | None, life: timedelta
) -> None:
    if not any(_is_same(signature, expected) for signature in given):
        raise Forbidden("The signature is missing or wrong.")
    if signed_at is None or abs(datetime.now(UTC) - signed_at) > life:
        raise Forbidden(f"The signature's timestamp is more than {life} from now.")


def standard_signature(secret: str, id: str, timestamp: str, body: bytes) -> str:
    """Standard Webhooks, as Resend signs and we do. Raises ValueError for a malformed secret."""
    key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    if not key:
        raise ValueError("The secret is empty.")
    signed = f"{id}.{timestamp}.".encode() + body
    return "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()


def require_basic_auth(request: Request, secret: str) -> None:
    """`secret` is `user:password`, or a password that goes with any user."""
    given = request.authorization
    if given is not None and given.type == "basic":
        login = f"{given.username}:{given.password}" if ":" in secret else given.password
        if _is_same(login or "", secret):
            return
    # SNS sends its credentials only after this challenge.
    challenge = WWWAuthenticate("basic", {"realm": "Acuse webhooks"})
    raise Unauthorized("The user name or password is missing or wrong.", www_authenticate=challenge)
