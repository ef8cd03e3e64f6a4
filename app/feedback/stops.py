"""The suppressions that feedback makes. Only a bad address stops more than marketing."""

from sqlalchemy import Connection

from app.base.vocabulary import Scope, SuppressionReason
from app.outbox.suppressions import suppress


def stop_mail(
    conn: Connection,
    reason: SuppressionReason,
    *,
    hashed: str,
    address: str | None,
    actor: str,
    job_id: str | None,
    detail: str | None = None,
) -> bool:
    """`address` is None once erased or pruned. False when this mail was stopped already."""
    return suppress(
        conn,
        address or "",
        reason,
        actor=actor,
        scope=Scope.ALL if reason is SuppressionReason.HARD_BOUNCE else Scope.MARKETING,
        detail=detail,
        source_job_id=job_id,
        hashed=hashed,
    )
