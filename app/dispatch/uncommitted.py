"""A job whose transaction is not committed leaves no row, so the log must take back "requested"."""

from collections.abc import Iterable, Iterator

import structlog
from flask_sqlalchemy.session import Session
from sqlalchemy import event, orm

from app.addresses.normal_form import mask
from app.outbox.job_json import JobView

_JOBS = "acuse.uncommitted"
_FORGOTTEN = (
    "This mail will NOT be sent: Acuse's database session ended without a commit. "
    "Another app's commit does not store it."
)

log = structlog.get_logger()


def watch(session: orm.Session, jobs: Iterable[JobView]) -> None:
    transactions = [*_open_transactions(session)]
    session.info.setdefault(_JOBS, []).extend((job, transactions) for job in jobs)


def _open_transactions(session: orm.Session) -> Iterator[orm.SessionTransaction]:
    """From the innermost savepoint outwards."""
    transaction = session.get_nested_transaction() or session.get_transaction()
    while transaction:
        yield transaction
        transaction = transaction.parent


@event.listens_for(Session, "after_commit")
def _committed(session: Session) -> None:
    if not session.in_nested_transaction():
        session.info.pop(_JOBS, None)


@event.listens_for(Session, "after_rollback")
def _rolled_back(session: Session) -> None:
    undone = next(_open_transactions(session), None)
    for job, transactions in session.info.pop(_JOBS, ()):
        if undone in transactions:
            log.warning("never_committed", **_facts(job), cause="The caller rolled back.")
        else:
            session.info.setdefault(_JOBS, []).append((job, transactions))


@event.listens_for(Session, "after_transaction_end")
def _ended(session: Session, transaction: orm.SessionTransaction) -> None:
    if transaction.parent is None:
        for job, _transactions in session.info.pop(_JOBS, ()):
            log.error("never_committed", **_facts(job), cause=_FORGOTTEN)


def _facts(job: JobView) -> dict[str, str]:
    return {"job_id": job.id, "kind": job.kind, "to": mask(job.to)}
