"""A request for an email, its limits, and the errors that refuse one."""

import base64
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import suppress
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBytes,
    StrictStr,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
)
from pydantic.json_schema import SkipJsonSchema

from app.base import exact_json

LARGEST_VARIABLES = 100_000
DEEPEST_VARIABLES = 10
LONGEST_SECRET = 4096
LONGEST_LABEL = 255
MOST_RECIPIENTS = 50
# An app that sends by SMTP cannot be asked to split its list.
MOST_MIME_RECIPIENTS = 1000
MOST_ATTACHMENTS = 100
MOST_HEADERS = 100
MOST_TAGS = 50
LONGEST_SUBJECT = 2000
LONGEST_HEADER_VALUE = 4000
_MOST_FIELDS = 50
_MOST_DIGITS = 100
_YEARS = range(2000, 2200)
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


class EmailError(Exception):
    """The request made no job. Nothing in the caller's transaction is harmed."""

    def __init__(self, code: str, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.field = field


class InvalidEmail(EmailError):
    """A field is missing or unusable; `field` names it."""


class KeyConflict(EmailError):
    """The dedupe key is held by a job with other content."""

    def __init__(self, job_id: str, *, can_replace: bool = True) -> None:
        key = "dedupe_key" if can_replace else "Idempotency-Key"
        advice = "Use another key" + (", or set replace to take it over." if can_replace else ".")
        cause = f"This {key} is held by {job_id}, which has other content. {advice}"
        super().__init__("key_conflict", cause, "dedupe_key")
        self.job_id = job_id


def too_many_recipients(count: int, most: int) -> InvalidEmail:
    cause = f"A mail goes to at most {most:,} recipients, and this has {count:,}."
    return InvalidEmail("too_many", cause, "to")


def _storable(value: Any) -> Any:
    if isinstance(value, str) and (found := _UNSTORABLE.search(value)):
        what = "a NUL character" if found[0] == "\0" else "a lone surrogate"
        raise ValueError(f"holds {what} (U+{ord(found[0]):04X})")
    return value


def _check_json(value: Any, depth: int) -> Iterator[int]:
    """Yields the least that each part adds to the JSON, so that the caller can stop the walk."""
    yield 1 + (len(value) if isinstance(value, Sized) else 0)
    if isinstance(value, str):
        _storable(value)
    elif isinstance(value, Mapping | list | tuple):
        if depth > DEEPEST_VARIABLES:
            raise ValueError(f"is nested more than {DEEPEST_VARIABLES} levels deep")
        if isinstance(value, Mapping) and not all(isinstance(key, str) for key in value):
            raise ValueError("holds a key that is not text")
        for member in chain(value, value.values()) if isinstance(value, Mapping) else value:
            yield from _check_json(member, depth + 1)
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError("holds a number that is not finite")
    elif isinstance(value, int) and abs(value) >= 10**_MOST_DIGITS:
        raise ValueError(f"holds a number of more than {_MOST_DIGITS} digits")
    elif not isinstance(value, int | float | None):
        raise ValueError(f"holds a {type(value).__name__}, which JSON cannot: pass it as text")


def _is_short_text(values: Mapping[Any, Any]) -> bool:
    """JSON gives such values back as they were, and takes at most 6 bytes for a character."""
    if len(values) > _MOST_FIELDS:
        return False
    texts = [*values, *values.values()]
    if {*map(type, texts)} != {str} or (sum(map(len, texts)) + len(texts)) * 6 >= LARGEST_VARIABLES:
        return False
    return not _UNSTORABLE.search("".join(texts))


def _plain_json(value: Any, info: ValidationInfo) -> Any:
    """Raises InvalidEmail itself, which pydantic lets through, to name the variable at fault."""
    if not isinstance(value, Mapping):
        return {} if value is None else value
    if _is_short_text(value):
        return dict(value)
    message = f"{info.field_name}: is larger than {LARGEST_VARIABLES:,} bytes as JSON"
    too_large, size = InvalidEmail("too_large", message, info.field_name), 0
    for name, member in value.items():
        try:
            for part in _check_json({name: member}, 1):
                if (size := size + part) > LARGEST_VARIABLES:
                    raise too_large
        except ValueError as error:
            field = field_name((info.field_name, name))
            raise InvalidEmail("invalid_field", f"{field}: {error}", field) from None
    encoded = exact_json.compact(value)
    if len(encoded.encode()) > LARGEST_VARIABLES:
        raise too_large
    # What the worker will read back, so that the trial render sees the same values.
    return exact_json.loads(encoded)


def _number_as_text(value: Any) -> Any:
    """Other apps number their users, or give them UUIDs."""
    return str(value) if type(value) is int or isinstance(value, UUID) else value


def _blank_as_none(value: str | None) -> str | None:
    return (value or "").strip() or None


def _no_timestamp(value: Any) -> Any:
    # pydantic would guess whether a number counts seconds or milliseconds.
    if isinstance(value, datetime) or (isinstance(value, str) and value[4:5] == "-"):
        return value
    raise ValueError("must be an ISO 8601 time with a zone, such as 2027-01-31T09:00:00Z")


def _in_utc(value: datetime) -> datetime:
    if value.year not in _YEARS:
        raise ValueError(f"must be between the years {_YEARS[0]} and {_YEARS[-1]}")
    return value.astimezone(UTC)


def _one_line(value: str | None) -> str | None:
    if value and ("\r" in value or "\n" in value):
        raise ValueError("holds a line break")
    return value


def _at_most(limit: int, written_as: Any, container: type) -> BeforeValidator:
    """Counts before pydantic walks the members. Null is empty."""

    def check(value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, Mapping | list | tuple) and len(value) > limit:
            cause = f"{info.field_name}: may have at most {limit} entries, and has {len(value):,}"
            raise InvalidEmail("too_many", cause, info.field_name)
        if container is list and isinstance(value, str):
            return [value]
        return container() if value is None else value

    return BeforeValidator(check, json_schema_input_type=written_as | None)


def _from_base64(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # Encoders wrap lines, and some leave the padding out.
    packed = value.strip().translate(dict.fromkeys(b"\r\n"))
    packed += "=" * (-len(packed) % 4)
    with suppress(ValueError):
        content = base64.b64decode(packed, validate=True)
        # Many a plain word can be decoded, but few end as an encoder would end them.
        if base64.b64encode(base64.b64decode(packed[-4:])).decode() == packed[-4:]:
            return content
    raise ValueError("is not base64")


def _file_type(value: str | None) -> str | None:
    if value and not re.fullmatch(r"(?ai)(?!multipart/)[\w.+-]+/[\w.+-]+ *(;.*)?", value):
        raise ValueError("must be the type of one file, such as application/pdf")
    return value


def _content_id(value: str | None) -> str | None:
    if value and not re.fullmatch(r"<?[!-;=?-~]+>?", value):
        raise ValueError("must be ASCII, with no space or line break")
    return value


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[!-9;-~]{1,76}", name):
        raise ValueError("is no header's name: use ASCII with no space, colon or line break")
    return name


def _replace(value: Any) -> Any:
    if not (isinstance(value, bool) or value == "after_cooldown"):
        raise ValueError('must be true, false or "after_cooldown"')
    return value


def first_fields(fields: Any) -> Any:
    """The first few are enough to name an unknown one, and pydantic would report them all."""
    return dict(islice(fields.items(), _MOST_FIELDS)) if isinstance(fields, dict) else fields


_STRICT = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)
_STORABLE = BeforeValidator(_storable)
_ONE_LINE = AfterValidator(_one_line)
_Text = Annotated[StrictStr, _STORABLE]
_Addresses = Annotated[list[_Text], _at_most(MOST_MIME_RECIPIENTS, _Text | list[_Text], list)]
_Subject = Annotated[StrictStr, Field(max_length=LONGEST_SUBJECT), _STORABLE, _ONE_LINE]
_Replace = Annotated[bool | Literal["after_cooldown"], BeforeValidator(_replace)]
_Headers = dict[
    Annotated[StrictStr, AfterValidator(_header_name)],
    Annotated[StrictStr, Field(max_length=LONGEST_HEADER_VALUE), _STORABLE, _ONE_LINE],
]
ShortText = Annotated[StrictStr, Field(max_length=LONGEST_LABEL), _STORABLE]
_Label = Annotated[ShortText | None, AfterValidator(_blank_as_none)]
_UserId = Annotated[_Label, BeforeValidator(_number_as_text, json_schema_input_type=_Label | int)]
Time = Annotated[AwareDatetime, BeforeValidator(_no_timestamp), AfterValidator(_in_utc)]
_Tags = dict[Annotated[ShortText, Field(min_length=1)], ShortText]
Variables = Annotated[
    dict[str, Any], BeforeValidator(_plain_json, json_schema_input_type=dict[str, Any] | None)
]
_Secrets = dict[str, Annotated[StrictStr, Field(max_length=LONGEST_SECRET)]]


class Attachment(BaseModel):
    model_config = _STRICT

    filename: Annotated[ShortText, Field(min_length=1), _ONE_LINE]
    content: Annotated[
        StrictBytes,
        BeforeValidator(_from_base64),
        WithJsonSchema({"type": "string", "contentEncoding": "base64"}),
    ] = Field(repr=False)
    content_type: Annotated[_Label, _ONE_LINE, AfterValidator(_file_type)] = None
    content_id: Annotated[_Label, AfterValidator(_content_id)] = None


class EmailRequest(BaseModel):
    """The fields of `send_email` and of the API. `drafts` checks how they fit together."""

    model_config = _STRICT

    kind: ShortText | None = None
    to: _Addresses = Field(default_factory=list)
    user_id: _UserId = None
    trigger: _Label = None
    request_id: _Label = None
    dedupe_key: _Label = None
    locale: _Label = None
    variables: Variables = Field(default_factory=dict)
    secrets: Annotated[
        _Secrets, BeforeValidator(_plain_json, json_schema_input_type=_Secrets | None)
    ] = Field(default_factory=dict, repr=False)
    send_at: Time | None = None
    expires_at: Time | None = None
    replace: _Replace = False
    tags: Annotated[_Tags, _at_most(MOST_TAGS, _Tags, dict)] = Field(default_factory=dict)

    cc: _Addresses = Field(default_factory=list)
    bcc: _Addresses = Field(default_factory=list)
    sender: Annotated[_Text | None, _ONE_LINE] = Field(None, alias="from")
    reply_to: _Addresses = Field(default_factory=list)
    subject: _Subject | None = None
    text: _Text | None = Field(None, repr=False)
    html: _Text | None = Field(None, repr=False)
    headers: Annotated[_Headers, _at_most(MOST_HEADERS, _Headers, dict)] = Field(
        default_factory=dict
    )
    attachments: Annotated[
        list[Annotated[Attachment, BeforeValidator(first_fields)]],
        _at_most(MOST_ATTACHMENTS, list[Attachment], list),
    ] = Field(default_factory=list)
    # A whole message. `to` and `from` are then its envelope, and may be left out.
    mime: SkipJsonSchema[StrictBytes | None] = Field(None, repr=False)

    @property
    def is_ready_made(self) -> bool:
        return (self.subject, self.text, self.html, self.mime) != (None, None, None, None)

    @property
    def needs_message(self) -> bool:
        """False for a kind's mail to one person with nothing added, which the job alone holds."""
        added = (self.cc, self.bcc, self.sender, self.reply_to, self.headers, self.attachments)
        return self.is_ready_made or len(self.to) > 1 or any(added)


def parse_request(fields: object) -> EmailRequest:
    if not isinstance(fields, dict):
        raise InvalidEmail("invalid_request", "An email must be an object with kind and to.")
    try:
        return EmailRequest.model_validate(first_fields(fields))
    except ValidationError as error:
        raise refusal(error, EmailRequest) from None


def field_name(path: Iterable[object]) -> str:
    return _UNSTORABLE.sub("\ufffd", ".".join(str(part)[:100] for part in path))[:100]


def refusal(error: ValidationError, model: type[BaseModel]) -> InvalidEmail:
    # An unknown field comes first: "recipient" for "to" is why "to" is missing.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    name = field_name(part for part in problem["loc"] if part != "[key]")
    message = problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "extra_forbidden":
        model = Attachment if name.startswith("attachments.") else model
        known = ", ".join(f.alias or key for key, f in model.model_fields.items() if key != "mime")
        return InvalidEmail("unknown_field", f"{name} is not a field. They are: {known}.", name)
    if not name:
        return InvalidEmail("invalid_request", "A field's name holds a lone surrogate.")
    if problem["type"] == "missing":
        return InvalidEmail("missing_field", f"{name} is required.", name)
    if problem["type"] == "dict_type":
        message = "Input should be an object of names and values"
    if problem["loc"][0] == "to":
        return InvalidEmail("bad_address", f"to: {message}", "to")
    return InvalidEmail("invalid_field", f"{name}: {message}", name)
