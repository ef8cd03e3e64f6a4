"""Reads what a caller sends in the body, the query and the headers, within stated limits."""

import gc
import json
import re
import shutil
import threading
from collections.abc import Callable
from datetime import datetime
from tempfile import SpooledTemporaryFile
from typing import Annotated, TypeVar, get_origin

from flask import g, request
from pydantic import AfterValidator, BaseModel, Field, PlainValidator, ValidationError
from werkzeug.exceptions import RequestEntityTooLarge

from app.addresses.normal_form import normalise
from app.api.errors import ApiError
from app.base import exact_json
from app.base.paging import Cursor
from app.intake.email_request import DEEPEST_VARIABLES, first_fields, refusal
from app.outbox.job_json import from_iso
from app.runtime.database import database
from app.runtime.installation import runtime

LARGEST_BODY = 1_000_000
# Parsed, each takes up to 100 bytes of memory.
MOST_JSON_TOKENS = 1_000_000
# One character beyond U+FFFF makes Python keep all of its string at four bytes a character.
MOST_WIDE_TEXT = 10_000_000
KEY_HEADER = "Idempotency-Key"

_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[{:,]', re.DOTALL)
_WIDE = re.compile(r"[\U00010000-\U0010ffff]|\\u[dD][89abAB]")
# Working on a body takes several times its size, so a process takes large ones in turn.
_LARGE_BODY = 2_000_000
_large_body_turn = threading.Lock()

_Model = TypeVar("_Model", bound=BaseModel)


# The "+" of ana+shop@example.com arrives as a space unless it was escaped.
def with_plus(address: str) -> str:
    return re.sub(r"(?<=\w) (?=[\w.+ -]{1,64}@)", "+", address)


Address = Annotated[str, AfterValidator(normalise)]
AddressInUrl = Annotated[str, AfterValidator(with_plus), AfterValidator(normalise)]
TimeInUrl = Annotated[datetime, PlainValidator(from_iso, json_schema_input_type=str)]


class Paged(BaseModel, extra="forbid"):
    limit: int = Field(100, ge=1, le=1000)
    cursor: Annotated[Cursor, PlainValidator(Cursor.parse, json_schema_input_type=str)] | None = (
        Field(None, description="The `next_cursor` of the page before.")
    )


def parse(model: type[_Model], fields: object) -> _Model:
    if not isinstance(fields, dict):
        message = f"The body must be an object with: {', '.join(model.model_fields)}."
        raise ApiError(422, "invalid_request", message)
    first = first_fields(fields)
    try:
        # A name with a lone surrogate could not be quoted in the refusal.
        named = {k[:100].encode(errors="replace").decode(): v for k, v in first.items()}
        return model.model_validate(named)
    except ValidationError as error:
        raise refusal(error, model) from None


def read_query(model: type[_Model]) -> _Model:
    try:
        given = request.args.to_dict(flat=False)
    except UnicodeDecodeError:
        raise ApiError(400, "bad_request", "The query string is not valid UTF-8.") from None
    filled: dict[str, object] = {}
    for name, values in given.items():
        field, kept = model.model_fields.get(name), [*filter(None, map(str.strip, values))]
        if field is None or get_origin(field.annotation) is list:
            filled[name] = kept
        elif len(values) > 1:
            raise ApiError(422, "invalid_field", f"{name} is given more than once.", name)
        elif kept:
            filled[name] = kept[0]
    return parse(model, filled)


def header(name: str) -> str | None:
    try:
        # WSGI hands a header's bytes over as Latin-1.
        return request.headers.get(name, "").encode("latin-1").decode().strip() or None
    except UnicodeError:
        raise ApiError(422, "invalid_field", f"{name} is not UTF-8.", name) from None


def largest_mail_body() -> int:
    return runtime().settings.max_message_bytes + LARGEST_BODY


def too_large(largest: int) -> ApiError:
    why = ", which MAX_MESSAGE_BYTES sets" if largest > runtime().settings.max_message_bytes else ""
    return ApiError(413, "too_large", f"The body is larger than {largest:,} bytes{why}.")


def read_bytes(largest: int) -> bytes:
    if (request.content_length or largest) > _LARGE_BODY:
        # A slow upload must not hold a connection to the database.
        database.session.commit()
    # One more, so that a chunked body of just the limit's size is read to its end.
    request.max_content_length = largest + 1
    # A large body waits for its turn on disk.
    with SpooledTemporaryFile(_LARGE_BODY) as body:
        try:
            shutil.copyfileobj(request.stream, body)
        except RequestEntityTooLarge:
            raise too_large(largest) from None
        if body.tell() > largest:
            raise too_large(largest)
        if body.tell() > _LARGE_BODY:
            g.has_large_body_turn = _large_body_turn.acquire()
        body.seek(0)
        return body.read()


def end_large_body_turn(_error: BaseException | None) -> None:
    if g.pop("has_large_body_turn", False):
        # A refusal's traceback holds the body in a cycle, which could outlive the next body.
        gc.collect()
        _large_body_turn.release()


def read_json(largest: int = LARGEST_BODY, read: Callable[[int], bytes] = read_bytes) -> object:
    if not request.is_json:
        message = "Send the body as JSON, with the header `Content-Type: application/json`."
        raise ApiError(415, "unsupported_media_type", message)
    try:
        return exact_json.loads(_within_limits(_as_text(read(largest))))
    except json.JSONDecodeError as error:
        cause = "is empty" if not error.doc or error.doc.isspace() else f"is not JSON: {error}"
    except UnicodeDecodeError as error:
        cause = f"is not valid UTF-8, at byte {error.start}"
    except ValueError:
        cause = "holds a number with too many digits"
    except RecursionError:
        cause = f"is nested too deeply: variables may have {DEEPEST_VARIABLES} levels"
    raise ApiError(400, "invalid_json", f"The body {cause}.")


def _as_text(data: bytes) -> str:
    """As `json.loads` would, but the bytes are freed before the parsing starts."""
    return data.decode(json.detect_encoding(data), "surrogatepass")


def _within_limits(text: str) -> str:
    """Bounds the memory that parsing will take."""
    if len(text) <= MOST_JSON_TOKENS:
        return text
    wide = 0
    for count, token in enumerate(_JSON_TOKEN.finditer(text), 1):
        start, end = token.span()
        if end - start > 2 and _WIDE.search(text, start, end):
            wide += end - start
        if count > MOST_JSON_TOKENS:
            what = f"{MOST_JSON_TOKENS:,} JSON tokens (strings, opening brackets, colons, commas)"
        elif wide > MOST_WIDE_TEXT:
            what = f"{MOST_WIDE_TEXT:,} characters in strings that hold an emoji"
        else:
            continue
        raise ApiError(413, "too_large", f"The body has more than {what}.")
    return text
