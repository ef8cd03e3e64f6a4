"""A job's events in plain words, grouped by attempt."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, select

from app.dashboard.support.sentences import ENDINGS, Line, cause
from app.outbox.models import Event, Job
from app.vocabulary import Ending, EventType, Reason

# A mail that a provider throttles for days has thousands of attempts, all alike.
MOST_EVENTS = 200

# The sentence, and how it should look.
EVENTS: dict[EventType, tuple[str, str]] = {
    EventType.QUEUED: ("Requested, and put in the queue.", ""),
    EventType.ATTEMPT_STARTED: ("Started sending.", ""),
    EventType.RETRY_SCHEDULED: ("Next attempt planned for {time}.", "warn"),
    EventType.SENT: (ENDINGS[Ending.ACCEPTED], "ok"),
    EventType.FAILED: ("Failed, and left for a person to review.", "bad"),
    EventType.CANCELLED: ("Cancelled.", ""),
    EventType.REQUEUED: ("Requeued, with all its retries and a new deadline.", ""),
    EventType.MADE_DUE: ("Brought forward.", ""),
    EventType.LATE_REPLY: ("This answer came too late to change anything.", "warn"),
    EventType.SECRETS_WIPED: ("Its link was deleted, so it can no longer be requeued.", ""),
    EventType.DELIVERED: ("Delivered to the person's mail server, says the provider.", "ok"),
    EventType.DEFERRED: ("The person's mail server is slow; the provider keeps trying.", "warn"),
    EventType.BOUNCED: ("Bounced: the person's mail server refused it.", "bad"),
    EventType.WITHHELD: ("The provider did not send it on.", "bad"),
    EventType.COMPLAINED: ("The person marked it as spam.", "bad"),
    EventType.UNSUBSCRIBED: ("The person unsubscribed.", ""),
}
_PARTICULARS = {
    Reason.EXHAUSTED: "No retries left: failed, and left for a person to review.",
    Reason.EXPIRED: "Its deadline passed: failed, and left for a person to review.",
    Reason.UNKNOWN_OUTCOME: "Left for a person to review, so that it is not sent twice.",
    Reason.BAD_ADDRESS: "Failed, and the address was suppressed.",
    Reason.SUPPRESSED: "Cancelled: the address was suppressed.",
    Reason.UNSUBSCRIBED: "Cancelled: the person had unsubscribed.",
    Reason.SUPERSEDED: "Cancelled: a newer mail took its place.",
    Reason.NO_LONGER_NEEDED: "Cancelled: no longer needed.",
    Reason.NOT_ALLOWED: "Cancelled: this site may not mail that address.",
    Reason.ERASED: "Cancelled: the person's data was erased.",
    Reason.BY_STAFF: "Cancelled by staff.",
    Reason.BY_API: "Cancelled by the application.",
    "send_now": "Brought forward with “Send now”.",
    "resend": "Brought forward, because the person asked again.",
    "provider_works": "Brought forward, because a mail provider is working again.",
}
_LATE_PROOF = "Word came later that our mail provider had accepted the mail."
_ACTORS = {"app": "the application", "cli": "the command line", "breaker": None, "sweeper": None}


@dataclass(frozen=True)
class Entry:
    id: int
    at: datetime
    line: Line
    tone: str
    who: str | None
    reply: str | None


@dataclass(frozen=True)
class Step:
    """One attempt, or what happened between two."""

    attempt: int | None
    provider: str | None
    duration_ms: int | None
    entries: list[Entry]


@dataclass(frozen=True)
class Timeline:
    steps: list[Step]
    is_shortened: bool


def timeline_of(conn: Connection, job: Job) -> Timeline:
    query = select(Event).where(Event.job_id == job.id).order_by(Event.id.desc())
    latest = conn.execute(query.limit(MOST_EVENTS + 1)).all()
    steps = []
    for attempt, group in groupby(reversed(latest[:MOST_EVENTS]), lambda event: event.attempt):
        events = [*group]
        last = events[-1]
        provider = last.provider if attempt else None
        if attempt and len(events) > 1:
            # Once an attempt has an outcome, that it started is no news.
            events = [event for event in events if event.type is not EventType.ATTEMPT_STARTED]
        steps.append(Step(attempt, provider, last.duration_ms, [*map(_entry, events)]))
    return Timeline(steps, is_shortened=len(latest) > MOST_EVENTS)


def _entry(event: Any) -> Entry:
    detail = event.detail or {}
    text, tone = EVENTS[event.type]
    if event.type in (EventType.FAILED, EventType.CANCELLED, EventType.MADE_DUE):
        text = _PARTICULARS.get(detail.get("reason") or detail.get("why", ""), text)
    if event.type is EventType.SENT and detail.get("late"):
        text = _LATE_PROOF
    due = detail.get("next_attempt_at")
    if event.type is EventType.RETRY_SCHEDULED and not due:
        text = "Another attempt was planned."
    why = cause(detail.get("ending"), detail.get("rule"))
    # An attempt's reply leads to its outcome; a provider's report is explained after it.
    sentences = (why, text) if event.attempt else (text, why)
    line = Line(" ".join(filter(None, sentences)), due and datetime.fromisoformat(due))
    return Entry(event.id, event.at, line, tone, who(event.actor), event.reply)


def who(actor: str) -> str | None:
    """An actor in support's words. None for machinery, and where the sentence names it."""
    role, _, name = actor.partition(":")
    if role in ("worker", "provider", "recipient"):
        return None
    return {"staff": name, "api": f"the API key “{name}”", **_ACTORS}.get(role, name or actor)
