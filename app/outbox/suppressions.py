"""Addresses that get no mail: the suppression list, and a staging site's allow list."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Protocol

from sqlalchemy import Connection, bindparam, delete, literal_column, select

from app.addresses.normal_form import address_hash, normalise
from app.base import db
from app.base.vocabulary import Reason, Scope, SuppressionReason
from app.outbox.models import Job, Suppression

_SCOPES = select(Suppression.address_hash, Suppression.scope).where(
    Suppression.address_hash.in_(bindparam("hashes"))
)
_LISTED = select(Suppression.scope).where(Suppression.address_hash == Job.address_hash)
# For a query on jobs: false spares nearly every job a look-up of its own.
IS_LISTED = (
    _LISTED.correlate(Job)
    .limit(literal_column("1"))
    .scalar_subquery()
    .is_not(None)
    .label("is_listed")
)


def scope_for(reason: SuppressionReason) -> Scope:
    """Someone who wants no marketing still needs their password reset."""
    is_refusal = reason in (SuppressionReason.COMPLAINT, SuppressionReason.UNSUBSCRIBED)
    return Scope.MARKETING if is_refusal else Scope.ALL


def suppress(
    conn: Connection,
    address: str,
    reason: SuppressionReason,
    *,
    actor: str,
    scope: Scope | None = None,
    detail: str | None = None,
    source_job_id: str | None = None,
    hashed: str | None = None,
) -> bool:
    """False when it was suppressed already: the first reason stays.

    A job passes its own `hashed`, because its address is "" once it has been erased.
    """
    statement = (
        db.upsert(conn, Suppression)
        .values(
            address_hash=hashed or address_hash(address),
            scope=scope or scope_for(reason),
            address=address or None,
            reason=reason,
            detail=detail,
            source_job_id=source_job_id,
            actor=actor,
            created_at=db.now(conn),
        )
        .on_conflict_do_nothing()
        .returning(Suppression.scope)
    )
    return conn.execute(statement).first() is not None


def lift(conn: Connection, hashed: str, scope: Scope | None = None) -> int:
    """Remove an address's suppression in one scope, or in all, and count them."""
    statement = delete(Suppression).where(Suppression.address_hash == hashed)
    if scope is not None:
        statement = statement.where(Suppression.scope == scope)
    return conn.execute(statement).rowcount


def suppressed_scopes(conn: Connection, hashes: Collection[str]) -> set[tuple[str, Scope]]:
    return {(hashed, scope) for hashed, scope in conn.execute(_SCOPES, {"hashes": [*hashes]})}


def suppression_reason(
    suppressed: set[tuple[str, Scope]], hashed: str, unsubscribable: bool
) -> Reason | None:
    if (hashed, Scope.ALL) in suppressed:
        return Reason.SUPPRESSED
    if unsubscribable and (hashed, Scope.MARKETING) in suppressed:
        return Reason.UNSUBSCRIBED
    return None


@dataclass(frozen=True)
class AllowList:
    """MAIL_ALLOWED_RECIPIENTS. Empty allows everyone."""

    entries: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, typed: Iterable[str]) -> "AllowList":
        def normal(entry: str) -> str:
            entry = entry.removeprefix("*").removeprefix("@")
            return normalise(entry) if "@" in entry else normalise(f"a@{entry}")[2:]

        return cls(frozenset(map(normal, typed)))

    def allows(self, address: str) -> bool:
        return not self.entries or not self.entries.isdisjoint((address, address.split("@")[-1]))


class Addressed(Protocol):
    @property
    def recipient(self) -> str: ...
    @property
    def address_hash(self) -> str: ...
    @property
    def unsubscribable(self) -> bool: ...


def stop_reason(
    conn: Connection, allow_list: AllowList, job: Addressed, *, is_listed: bool
) -> Reason | None:
    """Why a job must not be sent. Asked at enqueue, and again at send."""
    if not allow_list.allows(job.recipient):
        return Reason.NOT_ALLOWED
    suppressed = suppressed_scopes(conn, [job.address_hash]) if is_listed else set()
    return suppression_reason(suppressed, job.address_hash, job.unsubscribable)
