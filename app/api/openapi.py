"""The OpenAPI document, drawn from the table of routes and the types that it names."""

import re
from collections import defaultdict
from typing import Any

from pydantic import TypeAdapter

from app.api.errors import Error
from app.api.routing import ROUTES, Route, blueprint
from app.runtime.installation import runtime

Schema = dict[str, Any]
_PATH_PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>")

EXAMPLE = {
    "kind": "payment_notice",
    "to": "ana@example.com",
    "user_id": "123",
    "trigger": "invoice.paid",
    "dedupe_key": "payment_notice:invoice-42",
    "locale": "es",
    "variables": {"name": "Ana", "amount": "19,00 €", "invoice": "42"},
}
_ALWAYS = {
    401: "The key is missing, unknown, revoked or of another scope.",
    429: "The key is over its rate limit. Repeat the request after `Retry-After` seconds.",
    503: "The database cannot be reached. Repeat the request.",
}
_WITH_QUERY = {
    400: "The query string is not UTF-8.",
    422: "A parameter is unknown or unusable. An empty one is left out.",
}
_WITH_BODY = {
    400: "The body is not JSON.",
    413: "The body is too large; the message names the limit.",
    415: "The content type is not `application/json`.",
    422: "A field is unknown, missing or unusable.",
}


@blueprint.get("/api/v1/openapi.json")
def document() -> Schema:
    paths: dict[str, Schema] = defaultdict(dict)
    schemas: dict[str, Schema] = {}
    for route in ROUTES:
        path = _PATH_PARAMETER.sub(r"{\1}", route.path)
        paths[path][route.method.lower()] = _operation(route, schemas)
    schemas["EmailRequest"]["examples"] = [EXAMPLE]
    kind, _null = schemas["EmailRequest"]["properties"]["kind"]["anyOf"]
    kind["enum"] = sorted(runtime().outbox.renderer.kinds)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Acuse", "version": "1"},
        "servers": [{"url": runtime().settings.base_url}],
        "paths": paths,
        "security": [{"key": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: Route, schemas: dict[str, Schema]) -> Schema:
    def schema_of(model: Any) -> Schema:
        schema = TypeAdapter(model).json_schema(ref_template="#/components/schemas/{model}")
        schemas.update(schema.pop("$defs", {}))
        return schema

    def content(model: Any) -> Schema:
        # Inside a list, a model is a reference to its own entry in `schemas`.
        return {"application/json": {"schema": schema_of(list[model])["items"]}}

    about = route.view.__doc__ or ""
    operation: Schema = {
        "operationId": route.view.__name__,
        "tags": [route.path.split("/")[3].title()],
        "summary": about.partition("\n")[0],
        "description": f"Needs a key that opens the scope `{route.scope}`.",
    }
    parameters = [*route.openapi.get("parameters", [])] + [
        {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
        for name in _PATH_PARAMETER.findall(route.path)
    ]
    replies = dict(_ALWAYS)
    if route.query:
        replies |= _WITH_QUERY
        parameters += [
            # A query has no null, which pydantic lists last.
            {"name": name, "in": "query", "description": schema.pop("description", "")}
            | {"schema": schema.get("anyOf", [schema])[0]}
            for name, schema in schema_of(route.query)["properties"].items()
        ]
    bodies = route.openapi.get("content", {})
    if route.takes:
        replies |= _WITH_BODY
        bodies = content(route.takes) | bodies
    if bodies:
        operation["requestBody"] = {"required": True, "content": bodies}
    replies |= {int(status): meaning for status, meaning in re.findall(r"(\d{3}): (.+)", about)}
    gives, error = content(route.gives), content(Error)
    responses = {
        str(status): {"description": meaning, "content": gives if status < 300 else error}
        for status, meaning in replies.items()
    }
    return operation | {"parameters": parameters, "responses": responses}
