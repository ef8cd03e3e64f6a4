"""The answer to "I got it twice": each way in which one mail can have left more than once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from app.base.languages import N_
from app.base.vocabulary import Delivery, Ending, EventType, Status
from app.dashboard.support.replies import Reply, Translations, written
from app.dashboard.support.situations import Case
from app.dashboard.wording import say, who
from app.outbox.models import Event, Job
from app.outbox.newer import ACCOUNT_KINDS
from app.outbox.states import is_unconfirmed, state_of
from app.providers.replies.causes import Cause
from app.providers.replies.verdicts import RESTORED


class Repeat(NamedTuple):
    words: str
    jobs: list[Job]
    reply: Translations


def repeats_among(conn: Connection, cases: Sequence[Case]) -> list[Repeat]:
    """`cases` are one address's, newest first."""
    possible = [case for case in cases if _has_arrived(case.job) or is_unconfirmed(case.job)]
    likely = [case.job for case in cases if _has_arrived(case.job) or case.is_probably_delivered]
    unsent = {case.job.id for case in cases} - {case.job.id for case in possible}
    found = [*_resent(conn, likely), *_copied(likely, unsent), *_requested_again(possible)]
    return sorted(found, key=lambda repeat: repeat.jobs[0].created_at, reverse=True)


def _has_arrived(job: Job) -> bool:
    return state_of(job) in (Status.SENT, Delivery.DELIVERED, Delivery.COMPLAINED)


def _copied(jobs: Sequence[Job], unsent: set[str]) -> Iterator[Repeat]:
    """The first copy of a mail that never arrived repeats nothing."""
    first_copies = {job.copy_of: job.id for job in jobs if job.copy_of in unsent}
    for job in jobs:
        if job.copy_of and job.id not in first_copies.values():
            text = N_("Staff sent a copy of an earlier mail on %(at)s.")
            reply = written(job.recipient, Reply.COPIED, time=job.created_at)
            yield Repeat(say(text, at=job.created_at), [job], reply)


def _requested_again(cases: Sequence[Case]) -> Iterator[Repeat]:
    groups: list[list[Job]] = []
    for case in (case for case in cases if not case.job.copy_of):
        if group := next((group for group in groups if _repeats(group[-1], case)), None):
            group.append(case.job)
        else:
            groups.append([case.job])
    for same in (group for group in groups if len(group) > 1):
        last, count = same[0], len(same)
        text = N_("%(count)s mails with this subject went out. Their content may differ.")
        reply = Reply.SAME_SUBJECT
        if any(map(is_unconfirmed, same)):
            text = N_("Up to %(count)s mails like this one went out. Not all are confirmed.")
            reply = Reply.MAYBE_TWICE
        elif all(_is_same_mail(last, job) for job in same):
            text = N_("This mail went out %(count)s times, each for a request of its own.")
            reply = Reply.REQUESTED_AGAIN
        at = last.sent_at or last.handed_over_at or last.created_at
        yield Repeat(
            say(text, count=count), same, written(last.recipient, reply, count=count, time=at)
        )


def _repeats(later: Job, earlier: Case) -> bool:
    """A new link is a new mail, once the earlier link is known to be used or over."""
    job = earlier.job
    link_ends = earlier.link.at if earlier.link else job.deadline_at
    if job.has_secrets and later.created_at >= link_ends:
        return False
    if job.subject_digest and later.subject_digest:
        return _is_same_mail(later, job) or job.subject_digest == later.subject_digest
    # One of them was stored before digests were, so only the shown subjects can be compared.
    return _is_same_mail(later, job) or bool(job.subject and job.subject == later.subject)


def _is_same_mail(job: Job, other: Job) -> bool:
    """To its reader: the greeting may differ, and a value that only one of them was given."""
    shared = job.variables.keys() & other.variables.keys() - {"name"}
    has_same_values = all(job.variables[name] == other.variables[name] for name in shared)
    is_alike = job.template_version and other.template_version and has_same_values
    return job.kind == other.kind and bool(is_alike or job.kind in ACCOUNT_KINDS)


def _resent(conn: Connection, jobs: Sequence[Job]) -> Iterator[Repeat]:
    doubtful = {job.id: job for job in jobs if job.maybe_sent}
    histories = defaultdict(list)
    query = select(Event).where(Event.job_id.in_(doubtful), Event.type != EventType.ATTEMPT_STARTED)
    for event in conn.execute(query.order_by(Event.id)) if doubtful else ():
        histories[event.job_id].append(event)

    for job_id, events in histories.items():
        handovers = [*filter(_was_handed_over, events)]
        if len({event.attempt for event in handovers}) < 2:
            continue
        requeues = [e for e in events if e.type is EventType.REQUEUED and e.id > handovers[0].id]
        text = N_("An attempt got no answer, so to be safe we sent it again on %(at)s.")
        if requeues and handovers[0].attempt is None:
            text = N_(
                "It had probably been sent before our records were restored from a backup, and "
                "%(who)s requeued it on %(at)s."
            )
        elif requeues:
            text = N_("An attempt got no answer, and %(who)s requeued it on %(at)s.")
        if (handovers[0].detail or {}).get("rule") == Cause.PROVIDER_ERROR:
            text = N_("Our provider gave an error, but may have taken it. It left again on %(at)s.")
        again = requeues[0] if requeues else handovers[-1]
        job = doubtful[job_id]
        reply = written(job.recipient, Reply.RESENT, time=handovers[-1].at)
        yield Repeat(say(text, who=who(again.actor), at=again.at), [job], reply)


def _was_handed_over(event: Any) -> bool:
    detail = event.detail or {}
    ending = detail.get("ending")
    is_handover = event.type is EventType.SENT or ending in (Ending.UNKNOWN, Ending.ACCEPTED)
    is_handover |= detail.get("rule") == Cause.PROVIDER_ERROR
    # A repeat under the same key, or a look-up, makes no copy.
    only_asked = detail.get("was_in_doubt") or detail.get("rule") in (Cause.REPEATED, Cause.FOUND)
    is_attempt = event.attempt is not None or detail.get("rule") == RESTORED
    return is_handover and is_attempt and not only_asked
