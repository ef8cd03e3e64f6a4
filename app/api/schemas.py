"""The JSON Schemas of the OpenAPI document, drawn from the types that the API itself uses."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from app.api.bodies import MOST_IN_BATCH
from app.outbox.email_request import EmailRequest
from app.outbox.job_json import JobView
from app.vocabulary import EventType

Schema = dict[str, Any]
_PLACE = "#/components/schemas/{model}"

EXAMPLE = {
    "kind": "payment_notice",
    "to": "ana@example.com",
    "user_id": "123",
    "trigger": "invoice.paid",
    "dedupe_key": "payment_notice:invoice-42",
    "locale": "es",
    "variables": {"name": "Ana", "amount": "19,00 €", "invoice": "42"},
}


class Event(BaseModel):
    at: datetime
    type: EventType
    actor: str
    attempt: int | None
    provider: str | None
    reply: str | None
    duration_ms: int | None
    detail: dict[str, Any]


class Problem(BaseModel):
    code: str = Field(description="Stable, for programs.")
    message: str = Field(description="Names the cause, for people.")
    field: str | None = Field(description="The field at fault, such as `variables.amount`.")


class _WithoutTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def ref(name: str) -> Schema:
    return {"$ref": _PLACE.format(model=name)}


def schema_of(model: type) -> Schema:
    return TypeAdapter(model).json_schema(ref_template=_PLACE, schema_generator=_WithoutTitles)


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": [*properties]}


def _array(items: Schema, **limits: object) -> Schema:
    return {"type": "array", "items": items, **limits}


def components(kinds: Iterable[str]) -> dict[str, Schema]:
    email, job, event = schema_of(EmailRequest), schema_of(JobView), schema_of(Event)
    email["description"] = "Only `kind`, `to` and what the kind's template needs are required."
    email["properties"]["kind"]["enum"] = sorted(kinds)
    email["examples"] = [EXAMPLE]
    job |= {"title": "Job", "description": "One email, and what has become of it."}
    job["properties"]["duplicate"]["description"] = "Present when the key was held by this job."
    emails = _array(ref("EmailRequest"), maxItems=MOST_IN_BATCH)
    return {
        **job.pop("$defs"),
        **event.pop("$defs"),
        "EmailRequest": email,
        "Job": job,
        "Event": event,
        "JobWithEvents": {"allOf": [ref("Job"), _object(events=_array(ref("Event")))]},
        "Page": _object(emails=_array(ref("Job")), next_cursor={"type": ["string", "null"]}),
        "Batch": _object(emails=emails) | {"additionalProperties": False},
        "BatchResults": _object(results=_array({"oneOf": [ref("Job"), ref("Error")]})),
        "Error": _object(error=schema_of(Problem)),
    }
