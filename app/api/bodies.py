"""Reads what a caller posts, within stated limits."""

import json

from flask import request
from werkzeug.exceptions import RequestEntityTooLarge

from app.api.errors import ApiError
from app.outbox.email_request import DEEPEST_VARIABLES, EmailRequest, parse_request

LARGEST_EMAIL = 1_000_000
LARGEST_BATCH = 10_000_000
MOST_IN_BATCH = 1000
KEY_HEADER = "Idempotency-Key"


def read_email() -> object:
    return _read_json(LARGEST_EMAIL)


def parse_with_header_key(fields: object) -> EmailRequest:
    email = parse_request(fields)
    key = _idempotency_key()
    if key is None or key == email.dedupe_key:
        return email
    if email.dedupe_key is not None:
        message = f"{KEY_HEADER} and dedupe_key differ. They are the same thing: give only one."
        raise ApiError(422, "keys_disagree", message, "dedupe_key")
    return parse_request(dict(email) | {"dedupe_key": key})


def read_batch() -> list[object]:
    """The items as they came: each is checked by itself."""
    body = _read_json(LARGEST_BATCH)
    if _idempotency_key():
        message = f"A batch takes no {KEY_HEADER}. Give each email its own dedupe_key."
        raise ApiError(422, "invalid_field", message, KEY_HEADER)
    if not isinstance(body, dict):
        raise ApiError(422, "invalid_request", 'A batch must be an object: {"emails": [...]}.')
    if unknown := sorted(body.keys() - {"emails"}):
        name = unknown[0][:100].encode(errors="replace").decode()
        raise ApiError(422, "unknown_field", f"{name} is not a field. A batch has emails.", name)
    if "emails" not in body:
        raise ApiError(422, "missing_field", "emails is required.", "emails")
    emails = body["emails"]
    if not isinstance(emails, list):
        raise ApiError(422, "invalid_field", "emails must be an array.", "emails")
    if len(emails) > MOST_IN_BATCH:
        message = f"A batch holds up to {MOST_IN_BATCH:,} emails, and this has {len(emails):,}."
        raise ApiError(413, "too_large", message, "emails")
    return emails


def _idempotency_key() -> str | None:
    try:
        # WSGI hands a header's bytes over as Latin-1.
        return request.headers.get(KEY_HEADER, "").encode("latin-1").decode().strip() or None
    except UnicodeError:
        raise ApiError(422, "invalid_field", f"{KEY_HEADER} is not UTF-8.", KEY_HEADER) from None


def _read_json(largest: int) -> object:
    if not request.is_json:
        message = "Send the body as JSON, with the header `Content-Type: application/json`."
        raise ApiError(415, "unsupported_media_type", message)
    data = _read_bytes(largest)
    try:
        return json.loads(data)
    except json.JSONDecodeError as error:
        cause = f"is not JSON: {error}" if data.strip() else "is empty"
    except UnicodeDecodeError as error:
        cause = f"is not valid UTF-8, at byte {error.start}"
    except ValueError:
        cause = "holds a number with too many digits"
    except RecursionError:
        cause = f"is nested too deeply: variables may have {DEEPEST_VARIABLES} levels"
    raise ApiError(400, "invalid_json", f"The body {cause}.")


def _read_bytes(largest: int) -> bytes:
    # Werkzeug cuts a chunked body off at the limit without a word: one more byte shows that.
    request.max_content_length = largest + 1
    try:
        data = request.get_data(cache=False)
    except RequestEntityTooLarge:
        data = None
    if data is None or len(data) > largest:
        raise ApiError(413, "too_large", f"The body is larger than {largest:,} bytes.")
    return data
