"""What an app's back office does about one address: suppress it, lift that, or erase the person."""

from dataclasses import asdict, dataclass
from datetime import datetime
from typing import Any

from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field
from sqlalchemy import select

from app.addresses.normal_form import address_hash
from app.api import reading
from app.api.errors import ApiError
from app.api.keys import KeyScope
from app.api.reading import Address, AddressInUrl, Paged
from app.api.routing import actor, route
from app.base import db
from app.base.paging import cut, newest_first
from app.base.vocabulary import Scope, SuppressionReason
from app.dispatch import actions
from app.intake.email_request import ShortText
from app.outbox import models
from app.outbox.job_json import iso
from app.outbox.suppressions import lock_those_of
from app.retention.erasure import Erasure, erase
from app.runtime.database import database

_Row = models.Suppression


@dataclass
class Suppression:
    """`address` is null once the person is erased. `detail` is the note, or the refusal."""

    address: str | None
    scope: Scope
    reason: SuppressionReason
    detail: str | None
    created_at: datetime
    address_hash: str


@dataclass
class SuppressionPage:
    suppressions: list[Suppression]
    next_cursor: str | None


@dataclass
class Lifted:
    lifted: list[Suppression]


class Person(BaseModel, extra="forbid"):
    address: Address


class NewSuppression(Person):
    scope: Scope = Scope.ALL
    note: ShortText | None = None


class SuppressionFilters(Paged):
    address: AddressInUrl | None = Field(None, description="Also finds an erased person's.")


class OneScope(BaseModel, extra="forbid"):
    scope: Scope | None = Field(None, description="Both, when it is left out.")


def _as_json(row: _Row) -> dict[str, Any]:
    values = {name: getattr(row, name) for name in Suppression.__annotations__}
    return values | {"created_at": iso(row.created_at)}


@route("GET /suppressions", KeyScope.ADMIN, SuppressionPage)
def list_suppressions(query: SuppressionFilters) -> ResponseReturnValue:
    """List suppressions, newest first, or look an address up

    200: A page. `next_cursor` is null on the last.
    """
    key = _Row.address_hash.concat(_Row.scope)
    found = newest_first(select(_Row), _Row.created_at, key, query.cursor)
    if query.address:
        found = found.filter_by(address_hash=address_hash(query.address))
    rows = db.fetch(database.session.connection(), found.limit(query.limit + 1))
    page, more = cut(rows, query.limit, lambda row: (row.created_at, row.address_hash + row.scope))
    return {"suppressions": [*map(_as_json, page)], "next_cursor": more and str(more)}


@route("POST /suppressions", KeyScope.ADMIN, Suppression)
def add_suppression(body: NewSuppression) -> ResponseReturnValue:
    """Stop mail to an address

    200: It was suppressed already, and keeps its first reason.
    201: The new suppression.
    """
    is_new = actions.suppress(body.address, body.scope, body.note or "", actor=actor())
    (row,) = lock_those_of(database.session.connection(), address_hash(body.address), body.scope)
    return _as_json(row), 201 if is_new else 200


@route("DELETE /suppressions/<path:address>", KeyScope.ADMIN, Lifted)
def lift_suppression(address: str, query: OneScope) -> ResponseReturnValue:
    """Let an address get mail again

    200: What was lifted. The provider's own list is not changed.
    404: It has no such suppression.
    """
    hashed = address_hash(reading.parse(Person, {"address": address}).address)
    rows = lock_those_of(database.session.connection(), hashed, query.scope)
    if not rows:
        where = f" with the scope {query.scope}" if query.scope else ""
        raise ApiError(404, "not_found", f"This address is not suppressed{where}.")
    actions.lift(rows, actor=actor())
    return {"lifted": [*map(_as_json, rows)]}


@route("POST /erasures", KeyScope.ADMIN, Erasure)
def erase_person(body: Person) -> ResponseReturnValue:
    """Remove one person's data, for good

    200: What was removed. A suppressed address stays suppressed.
    """
    return asdict(erase(database.session.connection(), body.address, actor=actor()))
