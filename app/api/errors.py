"""Whatever goes wrong is answered in one shape under /api, and in Resend's under /resend."""

from dataclasses import dataclass
from typing import Any

import structlog
from flask import Response, g, jsonify, request
from sqlalchemy import exc
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from app.api.keys import KeyProblem
from app.base.engines import DATABASE_AWAY, cause_of
from app.dispatch.enqueue import refusal_of_data
from app.intake.email_request import EmailError
from app.outbox.refusals import Refused

# A missing table is PostgreSQL's ProgrammingError.
DATABASE_NOT_READY = (*DATABASE_AWAY, exc.ProgrammingError)
_EMAIL_STATUSES = {"key_conflict": 409, "too_large": 413, "internal_error": 500}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}
# By our code, the statuses and names on which Resend's SDKs choose an exception.
_RESEND_ERRORS = {
    "missing_key": (401, "missing_api_key"),
    "wrong_scope": (401, "restricted_api_key"),
    "invalid_key": (403, "invalid_api_key"),
    "revoked_key": (403, "invalid_api_key"),
    "not_found": (404, "not_found"),
    "method_not_allowed": (405, "method_not_allowed"),
    "key_conflict": (409, "invalid_idempotent_request"),
    "missing_field": (422, "missing_required_field"),
    "wrong_status": (422, "validation_error"),
    "rate_limited": (429, "rate_limit_exceeded"),
}

log = structlog.get_logger()


@dataclass
class Problem:
    """`code` is stable, `message` names the cause, and `field` is such as `variables.amount`."""

    code: str
    message: str
    field: str | None


@dataclass
class Error:
    error: Problem


@dataclass(eq=False)
class ApiError(Exception):
    status: int
    code: str
    message: str
    field: str | None = None
    headers: dict[str, str] | None = None

    def as_json(self) -> dict[str, Any]:
        return {"error": {"code": self.code, "message": self.message, "field": self.field}}

    def as_resend_json(self) -> dict[str, Any]:
        other = self.status, "validation_error" if self.status < 500 else "application_error"
        status, name = _RESEND_ERRORS.get(self.code, other)
        return {"statusCode": status, "name": name, "message": self.message}


def as_api_error(error: Exception) -> ApiError:
    error = refusal_of_data(error) or error
    if isinstance(error, ApiError):
        return error
    if isinstance(error, EmailError):
        status = _EMAIL_STATUSES.get(error.code, 422)
        return ApiError(status, error.code, error.message, error.field)
    if isinstance(error, KeyProblem):
        return ApiError(401, error.code, str(error))
    if isinstance(error, Refused):
        return ApiError(404 if error.code == "not_found" else 409, error.code, error.message)
    if isinstance(error, HTTPException):
        code = error.name.lower().replace(" ", "_")
        return ApiError(error.code or 400, code, error.description or error.name)
    if isinstance(error, DATABASE_NOT_READY):
        log.warning("database_unavailable", error=cause_of(error))
        message = (
            "The database cannot be reached, or `acuse db upgrade` has not been run. "
            "Repeat the request: under the same key, a repeat makes no second job."
        )
        return ApiError(503, "database_unavailable", message)
    log.error("api_failed", exc_info=error)
    message = f"Acuse failed. Its log has the cause, under the request id {g.get('request_id')}."
    return ApiError(500, "internal_error", message)


def _door() -> str:
    first = request.path.split("/")[1]
    return "resend" if first.startswith("resend") or first == "emails" else first


def answer(error: Exception) -> Response:
    error = as_api_error(error)
    body = error.as_resend_json() if _door() == "resend" else error.as_json()
    response = jsonify(body)
    response.status_code = body.get("statusCode", error.status)
    response.headers.update(error.headers or _HEADERS.get(error.status, {}))
    return response


def answer_unrouted() -> Response | None:
    """Runs before each request, because one that matches no route belongs to no blueprint."""
    error = request.routing_exception
    if _door() not in ("api", "resend"):
        return None
    if isinstance(error, NotFound):
        message = "There is no such route. /api/v1/openapi.json lists them all."
        if _door() == "resend":
            message = f"Acuse does not support {request.path[:100]!a} of Resend's API."
        return answer(ApiError(404, "not_found", message))
    if isinstance(error, MethodNotAllowed):
        allowed = ", ".join(sorted(error.valid_methods or ()))
        message = f"This route takes {allowed}."
        return answer(ApiError(405, "method_not_allowed", message, headers={"Allow": allowed}))
    return None
