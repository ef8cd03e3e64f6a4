"""What follows when a caller's transaction ends: workers are woken, or the log says why not.

A job whose transaction is not committed leaves no row, so the log must take back "requested".
"""

from collections.abc import Iterable, Iterator

import structlog
from flask import current_app
from flask_sqlalchemy.session import Session
from sqlalchemy import event, orm

from app.addresses.normal_form import mask
from app.dispatch.wakeups import Wakeup, wakeups_of
from app.outbox.job_json import JobView
from app.outbox.models import Job
from app.outbox.recipients import remember_recipients
from app.runtime.database import database

_JOBS, _COMMITTING, _WAKEUPS = "acuse.uncommitted", "acuse.committing", "acuse.wakeups"
_FORGOTTEN = (
    "This mail will NOT be sent: Acuse's database session ended without a commit. "
    "Another app's commit does not store it."
)
_UNCONFIRMED = (
    "The database did not confirm the commit. If this job exists, its mail goes out as usual."
)

log = structlog.get_logger()


def watch(new_jobs: Iterable[JobView]) -> None:
    session = database.session()
    transactions = [*_open_transactions(session)]
    session.info.setdefault(_JOBS, []).extend((job, transactions) for job in new_jobs)


def wake_after_commit(*jobs: JobView | Job) -> None:
    wakeups = database.session().info.setdefault(_WAKEUPS, [])
    wakeups += [Wakeup(job.kind, job.dedupe_key) for job in jobs]


def _open_transactions(session: orm.Session) -> Iterator[orm.SessionTransaction]:
    """From the innermost savepoint outwards."""
    transaction = session.get_nested_transaction() or session.get_transaction()
    while transaction:
        yield transaction
        transaction = transaction.parent


@event.listens_for(Session, "before_commit")
def _committing(session: Session) -> None:
    if session.in_nested_transaction():
        return
    # It would come after this, and a flush that fails is a certain rollback.
    session.flush()
    if addresses := {job.to for job, _transactions in session.info.get(_JOBS, ())}:
        # All at once, and last. One by one, two callers with the same addresses could deadlock.
        remember_recipients(session.connection(), addresses)
    # Once COMMIT has left, an error may only mean that its reply was lost.
    session.info[_COMMITTING] = session.info.pop(_JOBS, ())


@event.listens_for(Session, "after_commit")
def _committed(session: Session) -> None:
    session.info.pop(_COMMITTING, None)
    # Releasing a savepoint fires this too, when no worker could see the row yet.
    if not session.in_nested_transaction() and (wakeups := session.info.pop(_WAKEUPS, None)):
        wakeups_of(current_app).send(wakeups)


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
        session.info.pop(_WAKEUPS, None)
        for job, _transactions in session.info.pop(_JOBS, ()):
            log.error("never_committed", **_facts(job), cause=_FORGOTTEN)
        for job, _transactions in session.info.pop(_COMMITTING, ()):
            log.warning("commit_unconfirmed", **_facts(job), cause=_UNCONFIRMED)


def _facts(job: JobView) -> dict[str, str]:
    return {"job_id": job.id, "kind": job.kind, "to": mask(job.to)}
