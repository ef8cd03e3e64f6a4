"""A job whose transaction is not committed leaves no row, so the log must take back "requested"."""

from collections.abc import Iterable, Iterator

import structlog
from flask_sqlalchemy.session import Session
from sqlalchemy import event, orm

from app.addresses.normal_form import mask
from app.outbox.job_json import JobView

_JOBS, _COMMITTING = "acuse.uncommitted", "acuse.committing"
_FORGOTTEN = (
    "This mail will NOT be sent: Acuse's database session ended without a commit. "
    "Another app's commit does not store it."
)
_UNCONFIRMED = (
    "The database did not confirm the commit. If this job exists, its mail goes out as usual."
)

log = structlog.get_logger()


def watch(session: orm.Session, jobs: Iterable[JobView]) -> None:
    transactions = [*_open_transactions(session)]
    session.info.setdefault(_JOBS, []).extend((job, transactions) for job in jobs)


def jobs_in(session: orm.Session) -> list[JobView]:
    """The new jobs that a commit would store."""
    return [job for job, _transactions in session.info.get(_JOBS, ())]


def _open_transactions(session: orm.Session) -> Iterator[orm.SessionTransaction]:
    """From the innermost savepoint outwards."""
    transaction = session.get_nested_transaction() or session.get_transaction()
    while transaction:
        yield transaction
        transaction = transaction.parent


@event.listens_for(Session, "before_commit")
def _committing(session: Session) -> None:
    """Once COMMIT has left, an error may only mean that its reply was lost."""
    if not session.in_nested_transaction():
        # It would come after this, and a flush that fails is a certain rollback.
        session.flush()
        session.info[_COMMITTING] = session.info.pop(_JOBS, ())


@event.listens_for(Session, "after_commit")
def _committed(session: Session) -> None:
    session.info.pop(_COMMITTING, None)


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
        for job, _transactions in session.info.pop(_COMMITTING, ()):
            log.warning("commit_unconfirmed", **_facts(job), cause=_UNCONFIRMED)


def _facts(job: JobView) -> dict[str, str]:
    return {"job_id": job.id, "kind": job.kind, "to": mask(job.to)}
