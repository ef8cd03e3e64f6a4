"""Reads what a caller sends in the body, the query and the headers, within stated limits."""

import json
import re
from datetime import UTC, datetime
from typing import Annotated, TypeVar

from flask import request
from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    PlainValidator,
    ValidationError,
)
from werkzeug.exceptions import RequestEntityTooLarge

from app.addresses.normal_form import normalise
from app.api.errors import ApiError
from app.outbox.email_request import DEEPEST_VARIABLES, refusal
from app.paging import Cursor

LARGEST_BODY = 1_000_000
KEY_HEADER = "Idempotency-Key"

_Model = TypeVar("_Model", bound=BaseModel)


# The "+" of ana+shop@example.com, or of a time's zone, arrives as a space unless it was escaped.
def _address(typed: str) -> str:
    return normalise(re.sub(r"(?<=\w) (?=[\w.+ -]{1,64}@)", "+", typed))


def _time(typed: str) -> datetime:
    try:
        time = datetime.fromisoformat(re.sub(r"(:[\d.]{2,12}) (?=\d)", r"\1+", typed))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("must be an ISO 8601 time, such as 2027-01-31T09:00:00Z") from None


Address = Annotated[str, AfterValidator(normalise)]
AddressInUrl = Annotated[str, AfterValidator(_address)]
TimeInUrl = Annotated[datetime, PlainValidator(_time, json_schema_input_type=str)]


class Paged(BaseModel, extra="forbid"):
    limit: int = Field(100, ge=1, le=1000)
    cursor: Annotated[Cursor, PlainValidator(Cursor.parse, json_schema_input_type=str)] | None = (
        Field(None, description="The `next_cursor` of the page before.")
    )


def parse(model: type[_Model], fields: object) -> _Model:
    if not isinstance(fields, dict):
        message = f"The body must be an object with: {', '.join(model.model_fields)}."
        raise ApiError(422, "invalid_request", message)
    try:
        # A name with a lone surrogate could not be quoted in the refusal.
        return model.model_validate(
            {name.encode(errors="replace").decode(): value for name, value in fields.items()}
        )
    except ValidationError as error:
        raise refusal(error, model) from None


def read_query(model: type[_Model]) -> _Model:
    try:
        given = request.args.to_dict(flat=False)
    except UnicodeDecodeError:
        raise ApiError(400, "bad_request", "The query string is not valid UTF-8.") from None
    filled = {}
    for name, (value, *others) in given.items():
        if others and name in model.model_fields:
            raise ApiError(422, "invalid_field", f"{name} is given more than once.", name)
        if value.strip() or name not in model.model_fields:
            filled[name] = value.strip()
    return parse(model, filled)


def idempotency_key() -> str | None:
    try:
        # WSGI hands a header's bytes over as Latin-1.
        return request.headers.get(KEY_HEADER, "").encode("latin-1").decode().strip() or None
    except UnicodeError:
        raise ApiError(422, "invalid_field", f"{KEY_HEADER} is not UTF-8.", KEY_HEADER) from None


def read_json(largest: int = LARGEST_BODY) -> object:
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
