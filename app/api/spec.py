"""Completes APIFlask's OpenAPI document with what each route takes and gives.

The views do not use APIFlask's `input`, whose checks would be a second set beside `send_email`'s.
"""

from collections.abc import Callable
from typing import Any

from flask import current_app

from app.api.bodies import KEY_HEADER, LARGEST_BATCH, LARGEST_EMAIL, MOST_IN_BATCH
from app.api.listing import Filters
from app.api.routes import blueprint
from app.api.schemas import Schema, components, ref, schema_of
from app.dispatch.runtime import runtime
from app.outbox.email_request import LARGEST_VARIABLES, LONGEST_LABEL


def _json(name: str) -> Schema:
    return {"content": {"application/json": {"schema": ref(name)}}}


def _reply(description: str, name: str = "Error") -> Schema:
    return {"description": description} | _json(name)


def _operation(replies: dict[int, Schema], **rest: object) -> Schema:
    always = {
        401: _reply("The key is missing, unknown, revoked or of another scope."),
        503: _reply("The database cannot be reached. Repeat the request."),
    }
    return {"responses": {str(s): reply for s, reply in sorted((replies | always).items())}} | rest


def _filters() -> list[Schema]:
    return [
        # A query has no null, which pydantic lists last.
        {"name": name, "in": "query", "description": schema.pop("description", "")}
        | {"schema": schema.get("anyOf", [schema])[0]}
        for name, schema in schema_of(Filters)["properties"].items()
    ]


def _operations() -> dict[str, Schema]:
    unreadable = {
        400: _reply("The body is not JSON."),
        415: _reply("The content type is not `application/json`."),
    }
    no_job = {404: _reply("There is no such job.")}
    key_header = {
        "name": KEY_HEADER,
        "in": "header",
        "description": "Another way to give `dedupe_key`.",
        "schema": {"type": "string", "maxLength": LONGEST_LABEL},
    }
    return {
        "send_email": _operation(
            {
                200: _reply("A repeat: the job that holds the key, with `duplicate`.", "Job"),
                202: _reply("The new job. It is `cancelled` if the address is suppressed.", "Job"),
                409: _reply("The key is held for other content."),
                413: _reply(
                    f"The body is over {LARGEST_EMAIL:,} bytes, "
                    f"or its variables or secrets over {LARGEST_VARIABLES:,}."
                ),
                422: _reply("A field is unknown, missing or unusable, for this kind or for any."),
                **unreadable,
            },
            requestBody={"required": True} | _json("EmailRequest"),
            parameters=[key_header],
        ),
        "send_batch": _operation(
            {
                200: _reply("A job or an error for each email, in order.", "BatchResults"),
                413: _reply(f"Over {LARGEST_BATCH:,} bytes, or over {MOST_IN_BATCH:,} emails."),
                422: _reply("The body is not a batch. A bad email in it is not this error."),
                **unreadable,
            },
            requestBody={"required": True} | _json("Batch"),
        ),
        "list_emails": _operation(
            {
                200: _reply("A page. `next_cursor` is null on the last.", "Page"),
                400: _reply("The query string is not UTF-8."),
                422: _reply("A parameter is unknown or unusable. An empty one is left out."),
            },
            parameters=_filters(),
        ),
        "get_email": _operation({200: _reply("The job.", "JobWithEvents"), **no_job}),
        "cancel_email": _operation(
            {
                200: _reply("The job, cancelled.", "Job"),
                202: _reply("It is being handed over, and is cancelled only if that fails.", "Job"),
                409: _reply("It has already been sent or cancelled."),
                **no_job,
            }
        ),
        "requeue_email": _operation(
            {
                200: _reply("The job, pending again.", "Job"),
                409: _reply("It has not failed, or can no longer be sent; `code` says why."),
                **no_job,
            }
        ),
    }


def without_pages(view: Callable[[], object]) -> Callable[[], object]:
    """APIFlask 3.1 fails on a plain Flask blueprint, which does not say whether it is an API."""
    for other in current_app.blueprints.values():
        vars(other).setdefault("enable_openapi", False)
    return view


def complete(spec: Any) -> Any:
    own, operations = runtime(), _operations()
    urls = current_app.url_map.bind("")
    paths = {path: item for path, item in spec["paths"].items() if path.startswith("/api/v1/")}
    for path, item in paths.items():
        for method, operation in item.items():
            name = urls.match(path, method)[0].removeprefix(f"{blueprint.name}.")
            operation.update(operations[name], operationId=name)
    return spec | {
        "servers": [{"url": own.settings.base_url}],
        "paths": paths,
        "security": [{"key": []}],
        "components": {
            "schemas": components(own.outbox.renderer.kinds),
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }
