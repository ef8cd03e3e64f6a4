"""The table of routes under /api/v1, from which both Flask and the OpenAPI document are fed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flask import Blueprint, g, request
from flask.typing import ResponseReturnValue

from app.api import keys, reading
from app.api.errors import ApiError
from app.monitoring import audit_log
from app.runtime.database import database
from app.web import limits

View = Callable[..., ResponseReturnValue]

blueprint = Blueprint("api", __name__)


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    scope: keys.KeyScope
    view: View
    gives: Any
    query: Any
    takes: Any
    openapi: dict[str, Any]


ROUTES: list[Route] = []


def route(
    line: str, scope: keys.KeyScope, gives: Any, takes: Any = None, openapi: Any = None
) -> Callable[[View], View]:
    """Serves and documents a view at `line`, such as "GET /emails".

    Its arguments `query` and `body` are parsed into the models that annotate them; a view that
    reads its own body names the model in `takes`. `gives` is the type of a 2xx reply. Its
    docstring is a summary, and then a line such as "200: The job." for each status of its own.
    `openapi` adds parameters or content types that no model describes.
    """
    method, path = line.replace(" ", " /api/v1").split()

    def register(view: View) -> View:
        query, body = map(view.__annotations__.get, ("query", "body"))

        def serve(**arguments: object) -> ResponseReturnValue:
            require_key(scope)
            if query:
                arguments["query"] = reading.read_query(query)
            if body:
                arguments["body"] = reading.parse(body, reading.read_json())
            return view(**arguments)

        blueprint.add_url_rule(path, view.__name__, serve, methods=[method])
        ROUTES.append(Route(method, path, scope, view, gives, query, body or takes, openapi or {}))
        return view

    return register


def require_key(scope: keys.KeyScope) -> None:
    """Checks `Authorization: Bearer <key>`, before a byte of the body is read."""
    scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() != "bearer" or not token:
        message = "Send the header `Authorization: Bearer <key>`. `acuse api-key create` makes one."
        raise ApiError(401, "missing_key", message)
    conn = database.session.connection()
    g.api_key = keys.check_key(conn, token, scope)
    if keys.note_use(conn, g.api_key):
        database.session.commit()
    limit = limits.of_api_keys()
    if wait := limit.take(g.api_key.id):
        refusal = ApiError(429, "rate_limited", f"This key is over its limit of {limit.rates}.")
        refusal.headers["Retry-After"] = str(wait)
        raise refusal


def actor() -> str:
    return str(g.api_key.actor)


def audit(action: str, target: str, detail: str | None = None) -> None:
    audit_log.record(database.session.connection(), actor(), action, target, detail)
