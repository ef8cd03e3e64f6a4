"""Applies a provider's event once. Whatever the order and repetition, the end state is the same."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, Engine, select, update

from app.addresses.normal_form import BadAddress, address_hash, normalise
from app.base import db
from app.base.setting_types import split_sender
from app.base.settings import ProviderSettings, Settings
from app.base.vocabulary import HIDDEN, Delivery, EventType, Status, SuppressionReason
from app.content.codes import codes_in_subject
from app.feedback.bounces import judge
from app.feedback.matching import lock_job_of, may_match_later
from app.feedback.models import IS_EARLY, ProviderEvent
from app.outbox import messages, suppressions, transitions
from app.outbox.erased import erased_among, without_erased
from app.outbox.events import NewEvent, append
from app.outbox.job_json import iso
from app.outbox.models import Job, Suppression
from app.outbox.vault import SecretsUnreadable, Vault
from app.providers.replies.scrubbing import scrub
from app.providers.reports import Hardness, Report

# A later word replaces an earlier one, never the reverse: a bounce can follow a delivery.
PRECEDENCE = (None, Delivery.WITHHELD, Delivery.DELIVERED, Delivery.BOUNCED, Delivery.COMPLAINED)
_STOPS = {
    EventType.COMPLAINED: SuppressionReason.COMPLAINT,
    EventType.UNSUBSCRIBED: SuppressionReason.UNSUBSCRIBED,
}
_LONGEST_WAIT_FOR_JOB = timedelta(days=1)
_LABEL = re.compile(r"[\w/-]{1,80}", re.ASCII)
_TOKEN = re.compile(r"(?<![\w-])(?=[\w-]*\d)[\w-]{20,}+(?![\w.+-]*@)")


def record(
    conn: Connection, vault: Vault, provider: ProviderSettings, report: Report, actor: str = ""
) -> bool:
    """False for a repeat, which changes nothing. `actor` is who tells, if not the provider."""
    identity = [actor or provider.name, report.type, report.recipient.lower(), *report.identity]
    key = hashlib.sha256(json.dumps(identity).encode()).hexdigest()
    actor = actor or f"provider:{provider.name}"
    # A quick way out, so that a large batch which timed out goes on where it stopped.
    if conn.scalar(select(ProviderEvent.key).filter_by(key=key)):
        return False
    address = _normal(report.recipient)
    # Asked before the search, so that an id which is stored between the two is not missed.
    is_awaited = may_match_later(conn, report, address)
    named = lock_job_of(conn, report, address)
    hashed = address and address_hash(address)
    # A forward or a copy carries the job's id too, but says nothing about the job's recipient.
    job = named if named and (hashed == named.address_hash or not report.recipient) else None
    if job and job.delivery is Delivery.DELIVERED and report.hardness is Hardness.DOUBTFUL:
        return False
    reply = _fit_to_store(conn, report, vault, named)
    if (named and not named.recipient) or (address and not job and erased_among(conn, [address])):
        address = reply = None
    elif reply and report.type is not EventType.DELIVERED:
        reply = without_erased(conn, reply)

    event = conn.execute(
        db.upsert(conn, ProviderEvent).on_conflict_do_nothing().returning(ProviderEvent.__table__),
        {
            "key": key,
            "received_at": db.now(conn),
            "actor": actor,
            "provider": provider.role,
            "type": report.type,
            "detail": _detail(report, _sender(conn, provider, job, report), job),
            "job_id": job.id if job else None,
            "address": None if job else address,
            "reply": reply if address and not job else None,
            "awaited_id": report.provider_message_id if is_awaited and not named else None,
        },
    ).first()
    if event is None:
        return False
    if job:
        _tell_job(conn, job, event, reply)
        hashed, address = job.address_hash, job.recipient
    reason = SuppressionReason.HARD_BOUNCE if event.detail.get("hard") else _STOPS.get(event.type)
    if reason and hashed:
        cause = {"source_job_id": event.job_id, "detail": reply}
        suppressions.suppress(conn, address or "", reason, actor=actor, hashed=hashed, **cause)
    return True


def match_feedback(engine: Engine, _settings: Settings) -> bool:
    """Hands one job an event that came before its 250 reply was stored. False when none is left."""
    with engine.begin() as conn:
        found = conn.execute(
            select(ProviderEvent.key, Job.id)
            .join(Job, Job.provider_message_id == ProviderEvent.awaited_id)
            .where(IS_EARLY, Job.recipient == ProviderEvent.address)
            .where(ProviderEvent.received_at > db.now(conn) - _LONGEST_WAIT_FOR_JOB)
            .order_by(ProviderEvent.received_at)
            .limit(1)
        ).first()
        if found:
            _hand_over(conn, found.key, transitions.lock_job(conn, found.id))
    return found is not None


def _hand_over(conn: Connection, key: str, job: Job) -> None:
    event = conn.execute(select(ProviderEvent).filter_by(key=key).where(IS_EARLY)).first()
    if event is None:
        return
    _tell_job(conn, job, event, event.reply)
    matched = {"job_id": job.id, "address": None, "reply": None, "awaited_id": None}
    conn.execute(update(ProviderEvent).filter_by(key=key).values(matched))
    # It made its suppression on arrival. If staff have lifted that since, it stays lifted.
    conn.execute(
        update(Suppression)
        .where(Suppression.address_hash == job.address_hash, Suppression.actor == event.actor)
        .where(Suppression.source_job_id.is_(None), Suppression.created_at >= event.received_at)
        .values(source_job_id=job.id)
    )


def _tell_job(conn: Connection, job: Job, event: Any, reply: str | None) -> None:
    if job.status is not Status.SENT:
        transitions.prove_sent(conn, job.id, actor=event.actor)
    facts = {"provider": event.provider, "reply": reply, "detail": event.detail or None}
    append(conn, [NewEvent(job.id, db.now(conn), event.type, event.actor, **facts)])
    if event.type in PRECEDENCE[PRECEDENCE.index(job.delivery) + 1 :]:
        conn.execute(update(Job).filter_by(id=job.id).values(delivery=Delivery(event.type)))


def _normal(recipient: str) -> str | None:
    try:
        # A delivery report writes "rfc822; ana@example.com".
        return normalise(re.sub(r"(?i)^rfc822;", "", recipient))
    except BadAddress:
        return None


def _sender(conn: Connection, provider: ProviderSettings, job: Job | None, report: Report) -> str:
    """The envelope's. A refusal that names it says nothing about the recipient."""
    if job and (return_path := re.search(rf"[\w.-]+\+{job.id}@[\w.-]*\w", report.diagnostic)):
        return return_path[0]
    message = messages.find(conn, job) if job and report.type is EventType.BOUNCED else None
    return (message and message.sender) or split_sender(provider.default_sender)[1]


def _detail(report: Report, sender: str, job: Job | None) -> dict[str, Any]:
    detail: dict[str, Any] = {
        "label": report.label if _LABEL.fullmatch(report.label) else None,
        "happened_at": report.happened_at and iso(report.happened_at),
    }
    if report.type is EventType.BOUNCED:
        judgement = judge(replace(report, recipient=job.recipient) if job else report, sender)
        detail |= {"hard": judgement.is_hard, "rule": judgement.rule}
    return {name: fact for name, fact in detail.items() if fact is not None}


def _fit_to_store(conn: Connection, report: Report, vault: Vault, job: Job | None) -> str | None:
    secrets: list[str] = []
    with suppress(SecretsUnreadable, messages.MessageGone):
        secrets += vault.open(job.secrets if job else None).values()
        if report.diagnostic and job and job.group_id and HIDDEN in (job.subject or ""):
            # The server may quote the subject, with the code that we do not show.
            secrets += codes_in_subject(messages.load(conn, vault, job.group_id)[0])
    text = scrub(report.diagnostic, secrets)
    if report.type is not EventType.DELIVERED:
        # A refusal may quote a token, and by now the job's secrets are usually wiped.
        text = _TOKEN.sub(HIDDEN, text)
    return text or None
