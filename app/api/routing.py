"""How a view is served to a key's holder, and the table of those that OpenAPI describes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from flask import Blueprint, g, request
from flask.typing import ResponseReturnValue

from app.api import keys, reading
from app.api.errors import ApiError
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
    """Serves and documents a view at `line` under /api/v1, such as "GET /emails".

    `gives` is the type of a 2xx reply, and `takes` that of a body which the view reads itself. Its
    docstring is a summary, and then a line such as "200: The job." for each status of its own.
    `openapi` adds parameters or content types that no model describes.
    """
    method, path = line.replace(" ", " /api/v1").split()

    def register(view: View) -> View:
        query, body = map(view.__annotations__.get, ("query", "body"))
        ROUTES.append(Route(method, path, scope, view, gives, query, body or takes, openapi or {}))
        return serve(method, [path], scope)(view)

    return register


def serve(method: str, paths: list[str], scope: keys.KeyScope) -> Callable[[View], View]:
    """Checks the key, calls the view, and commits unless that raises.

    The view's arguments `query` and `body` are parsed into the models that annotate them.
    """

    def register(view: View) -> View:
        def answer(**arguments: object) -> ResponseReturnValue:
            _require_key(scope)
            if query := view.__annotations__.get("query"):
                arguments["query"] = reading.read_query(query)
            if body := view.__annotations__.get("body"):
                arguments["body"] = reading.parse(body, reading.read_json())
            reply = view(**arguments)
            database.session.commit()
            return reply

        for path in paths:
            blueprint.add_url_rule(path, view.__name__, answer, methods=[method])
        return view

    return register


def _require_key(scope: keys.KeyScope) -> None:
    """Checks `Authorization: Bearer <key>`, before a byte of the body is read."""
    scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
    if scheme.lower() != "bearer" or not token:
        message = "Send the header `Authorization: Bearer <key>`. `acuse api-key create` makes one."
        raise ApiError(401, "missing_key", message)
    g.api_key, limit = keys.use_key(token, scope), limits.of_api_keys()
    if wait := limit.take(g.api_key.id):
        message = f"This key is over its limit of {limit.rates}."
        raise ApiError(429, "rate_limited", message, headers={"Retry-After": str(wait)})


def actor() -> str:
    return str(g.api_key.actor)
