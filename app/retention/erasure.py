"""Removes one person, in one transaction. What was counted stays counted."""

import re
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, case, delete, func, select, update

from app.accounts.support import erase_account
from app.addresses.normal_form import address_hash
from app.base import db
from app.base.vocabulary import Reason
from app.dispatch.models import ProviderState
from app.feedback.models import ProviderEvent
from app.outbox import messages, transitions
from app.outbox.models import DedupeKey, Event, Job, Message, Recipient, SkippedRequest, Suppression
from app.retention.mentions import ERASED, find_mentions, remove_mentions

_CODES = re.compile(r"[2-6]\d\d\b(?:[ -][245]\.\d{1,3}\.\d{1,3}\b)?")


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


def erase(conn: Connection, address: str, *, actor: str) -> Erasure:
    """`address` is in its normal form."""
    mentions = find_mentions(conn, address)
    # Locks are taken as everywhere else: user, then key, then job.
    had_account = erase_account(conn, address)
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
    conn.execute(update(Message).filter_by(sender=address).values(sender=None))
    quotes_it = ProviderEvent.reply.icontains(address, autoescape=True)
    conn.execute(
        update(ProviderEvent)
        .where(ProviderEvent.address.is_not(None), (ProviderEvent.address == address) | quotes_it)
        .values(address=None, reply=None, awaited_id=None)
    )
    skipped = _blank_skipped_requests(conn, address)
    conn.execute(delete(Recipient).where(Recipient.address == address))
    suppressions = conn.execute(
        update(Suppression)
        .where(Suppression.address_hash == address_hash(address))
        .where(Suppression.address.is_not(None) | Suppression.detail.is_not(None))
        .values(address=None, detail=None)
    ).rowcount
    elsewhere = remove_mentions(conn, address, mentions)
    return Erasure(had_account, jobs, cancelled, too_late, skipped, suppressions, elsewhere)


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
            variables={},
            subject=None,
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
