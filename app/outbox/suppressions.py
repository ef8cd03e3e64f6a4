"""Addresses that get no mail: the suppression list, and a staging site's allow list."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, case, delete, literal, select

from app.addresses.normal_form import address_hash, normalise
from app.base import db
from app.base.tables import words
from app.base.vocabulary import Reason, Scope, SuppressionReason
from app.outbox import batches
from app.outbox.models import Job, Suppression


def _is_listed(scope: Scope) -> ColumnElement[bool]:
    theirs = (Suppression.address_hash == Job.address_hash, Suppression.scope == scope)
    # Not EXISTS, which PostgreSQL may answer by reading the whole list.
    return select(Suppression.scope).where(*theirs).correlate(Job).scalar_subquery().is_not(None)


# For a query on jobs: the reason with which a suppression cancels such a mail, or NULL.
STOPPED_AS = case(
    (_is_listed(Scope.ALL), literal(Reason.SUPPRESSED, words(Reason))),
    (Job.unsubscribable & _is_listed(Scope.MARKETING), literal(Reason.UNSUBSCRIBED, words(Reason))),
).label("stopped_as")
_STOPPED = select(Job.id, STOPPED_AS).where(batches.names(Job.id))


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


def lock_those_of(conn: Connection, hashed: str, scope: Scope | None = None) -> list[Suppression]:
    """An address's suppressions, in one scope or in all."""
    theirs = select(Suppression).filter_by(address_hash=hashed)
    return db.fetch(conn, db.locking(conn, theirs.filter_by(scope=scope) if scope else theirs))


def lift(conn: Connection, hashed: str, scope: Scope) -> int:
    """Remove an address's suppression in one scope, and count the rows removed."""
    return conn.execute(delete(Suppression).filter_by(address_hash=hashed, scope=scope)).rowcount


def stopped(conn: Connection, job_ids: Iterable[str]) -> dict[str, Reason]:
    """Those of these jobs that a suppression stops."""
    found = conn.execute(_STOPPED, batches.parameters(zip(job_ids))).all()
    return {id: reason for id, reason in found if reason}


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

    def stop_reason(self, address: str) -> Reason | None:
        return None if self.allows(address) else Reason.NOT_ALLOWED
