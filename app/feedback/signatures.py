"""Ties a signature that does not cover its body to the first body that it came with."""

import hashlib
from collections.abc import Sequence

from sqlalchemy import Connection

from app import db
from app.feedback.models import UsedSignature
from app.providers.reports import Report


def vouches_for(conn: Connection, signature: str, reports: Sequence[Report]) -> bool:
    """False when the signature has been seen with other events."""
    content = hashlib.sha256(ascii(reports).encode()).hexdigest()
    first_content = conn.scalar(
        db.upsert(conn, UsedSignature)
        .values(
            signature_hash=hashlib.sha256(signature.encode()).hexdigest(),
            content_hash=content,
            received_at=db.now(conn),
        )
        # Changes nothing, but makes RETURNING give the row that was there.
        .on_conflict_do_update(
            index_elements=["signature_hash"], set_={"content_hash": UsedSignature.content_hash}
        )
        .returning(UsedSignature.content_hash)
    )
    return first_content == content
