"""Removes one person, in one transaction. What was counted stays counted."""

import re
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, case, delete, func, select, update
from sqlalchemy.exc import IntegrityError

from app.accounts.support import erase_account
from app.accounts.users import lock_user
from app.addresses.normal_form import address_hash
from app.base import db
from app.base.languages import N_
from app.base.tables import Base
from app.base.vocabulary import Reason
from app.dispatch.models import ProviderState
from app.feedback.models import ProviderEvent
from app.outbox import audit_log, messages, transitions
from app.outbox.erased import ERASED, remember_erasure
from app.outbox.models import DedupeKey, Event, Job, Recipient, SkippedRequest, Suppression
from app.outbox.refusals import Refused
from app.retention.mentions import find_mentions, remove_mentions
from app.retention.own_tables import ERASERS, Person
from app.runtime.database import database

_CODES = re.compile(r"[2-6]\d\d\b(?:[ -][245]\.\d{1,3}\.\d{1,3}\b)?")
STILL_STAFF = N_(
    "This is also a member of staff, whose account and signature on past actions stay. "
    "Remove them from the staff, then erase again."
)


@dataclass(frozen=True)
class Erasure:
    had_account: bool
    jobs: int
    cancelled: int
    # Too late to stop: cancelled only if the attempt under way fails.
    being_handed_over: int
    skipped_requests: int
    suppressions_kept: int
    mentions: int
    # By the name of each function that was given to `on_erase`.
    own_tables: dict[str, int]
    is_staff: bool

    def counts(self) -> dict[str, int]:
        """What was done, for people to read. Empty when nothing was on record."""
        counts = {
            N_("accounts deleted"): int(self.had_account),
            N_("jobs emptied"): self.jobs,
            N_("of those, cancelled"): self.cancelled,
            N_("of those, being handed over and so may still arrive"): self.being_handed_over,
            N_("requests that made no job, emptied"): self.skipped_requests,
            N_("suppressions kept, without the address"): self.suppressions_kept,
            N_("other records that quoted the address"): self.mentions,
        }
        return {what: count for what, count in (counts | self.own_tables).items() if count}


def erase(conn: Connection, address: str, *, actor: str) -> Erasure:
    """`address` is in its normal form. Raises Refused."""
    mentions = find_mentions(conn, address)
    # Locks are taken as everywhere else: user, then key, then job.
    had_account, own_tables = _delete_account(conn, address)
    # A key still held would swallow their next mail, should they come back.
    their_ids = select(Job.id).where(Job.recipient == address)
    conn.execute(delete(DedupeKey).where(DedupeKey.job_id.in_(their_ids)))
    jobs = _blank_jobs(conn, address)
    # Not by address again, which could find a job that was committed a moment ago.
    blanked = (Job.recipient == "") & (Job.address_hash == address_hash(address))
    cancelled = transitions.cancel_open(conn, blanked, Reason.ERASED, actor=actor)
    too_late = conn.execute(select(func.count()).where(blanked, Job.handing_over)).scalar_one()
    _blank_replies(conn, blanked)
    messages.erase(conn, blanked)
    unmatched = update(ProviderEvent).filter_by(address=address)
    others = conn.execute(unmatched.values(address=None, reply=None, awaited_id=None)).rowcount
    skipped = _blank_skipped_requests(conn, address)
    conn.execute(delete(Recipient).where(Recipient.address == address))
    kept = conn.execute(
        update(Suppression)
        .where(Suppression.address_hash == address_hash(address))
        .where(Suppression.address.is_not(None) | Suppression.detail.is_not(None))
        .values(address=None, detail=None)
    ).rowcount
    # An erasure must not let someone who still has access hide what they did with it.
    staff = Base.metadata.tables["staff"]
    is_staff = conn.execute(select(staff).filter_by(address=address)).first() is not None
    others += remove_mentions(conn, mentions, spared=["actor"] if is_staff else [])
    remember_erasure(conn, address)
    audit_log.record(conn, actor, "erase", ERASED, f"jobs emptied: {jobs:,}")
    return Erasure(
        had_account, jobs, cancelled, too_late, skipped, kept, others, own_tables, is_staff
    )


def _delete_account(conn: Connection, address: str) -> tuple[bool, dict[str, int]]:
    """Whether there was one, and what was first erased from the tables that may refer to it."""
    user = lock_user(conn, address)
    person = Person(address, user.id if user else None)
    counts = {eraser.__name__: eraser(person) or 0 for eraser in ERASERS}
    database.session.flush()
    try:
        return erase_account(conn, address), counts
    except IntegrityError:
        why = N_(
            "Nothing was erased: one of this site's own tables still refers to the account. "
            "A developer needs to clear it in an `on_erase` function."
        )
        raise Refused("still_referred_to", why) from None


def _blank_replies(conn: Connection, jobs: ColumnElement[bool]) -> None:
    """A reply may quote a name or a subject as well as the address, so only its codes stay."""
    their_ids = select(Job.id).where(jobs)
    for reply, job_id in (
        (Job.last_error, Job.id),
        (Job.provider_reply, Job.id),
        (Event.reply, Event.job_id),
        (ProviderState.last_error, ProviderState.last_job_id),
    ):
        (key,) = reply.class_.__mapper__.primary_key
        found = select(key, reply).where(job_id.in_(their_ids), reply.is_not(None))
        for row_id, text in conn.execute(found).all():
            codes = _CODES.match(text or "")
            left = f"{codes[0]} {ERASED}" if codes else ERASED
            conn.execute(update(reply.class_).where(key == row_id).values({reply: left}))


def _blank_jobs(conn: Connection, address: str) -> int:
    # `address_hash` stays, so that a bounce that comes later still suppresses the address.
    return conn.execute(
        update(Job)
        .where(Job.recipient == address)
        .values(
            recipient="",
            recipient_name=None,
            variables={},
            subject=None,
            subject_digest=None,
            request_id=None,
            tags=None,
            secrets=None,
            # Not null, which would turn it into a job without context in the figures.
            user_id=case((Job.user_id.is_not(None), "")),
            dedupe_key="erased:" + Job.id,
            fingerprint="",
        )
    ).rowcount


def _blank_skipped_requests(conn: Connection, address: str) -> int:
    """The address is part of the row's key, so the counts are added to those of nobody."""
    taken = delete(SkippedRequest).where(SkippedRequest.address == address)
    rows = conn.execute(taken.returning(SkippedRequest.__table__)).all()
    for row in rows:
        conn.execute(
            db.upsert(conn, SkippedRequest)
            .values(row._asdict() | {"address": "", "trigger": None, "cause": None})
            .on_conflict_do_update(
                index_elements=SkippedRequest.__mapper__.primary_key,
                set_={"count": SkippedRequest.count + row._mapping["count"]},
            )
        )
    return sum(row._mapping["count"] for row in rows)
