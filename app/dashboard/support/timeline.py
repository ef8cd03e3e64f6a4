"""A job's events in plain words, grouped by attempt."""

from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from sqlalchemy import Connection, select

from app.base import db
from app.base.languages import N_
from app.base.vocabulary import Delivery, Ending, EventType, Reason
from app.dashboard.wording import say, who
from app.outbox.models import Event, Job
from app.outbox.states import STATES
from app.providers.interface import Remedy
from app.providers.replies.verdicts import explain

# A mail that a provider throttles for days has thousands of attempts, all alike.
MOST_EVENTS = 200

# These reasons say no more than the ending that leads to each.
_REASON_OF = {
    Ending.RECIPIENT: Reason.BAD_ADDRESS,
    Ending.MESSAGE: Reason.REJECTED,
    Ending.UNKNOWN: Reason.UNKNOWN_OUTCOME,
    Ending.BROKEN: Reason.RENDER_ERROR,
}
ENDINGS = {ending: STATES[reason].sentence for ending, reason in _REASON_OF.items()} | {
    Ending.ACCEPTED: N_("Our mail provider accepted the mail."),
    Ending.UNKNOWN: N_("We handed the mail over and no answer came. It was probably delivered."),
    Ending.TEMPORARY: N_("The server had a passing problem."),
    Ending.THROTTLED: N_("Our mail provider asked us to slow down."),
    Ending.PROVIDER: N_("Our mail provider could not be reached, or refused us."),
    Ending.WORKER_DIED: N_("The worker stopped before it handed the mail over."),
    Ending.INTERRUPTED: N_("The worker was interrupted before it handed the mail over."),
}
# The sentence, and how it should look.
EVENTS: dict[EventType, tuple[str, str]] = {
    EventType.QUEUED: (N_("Requested, and put in the queue."), ""),
    EventType.ATTEMPT_STARTED: (N_("Started sending."), ""),
    EventType.RETRY_SCHEDULED: (N_("Another attempt was planned."), "warn"),
    EventType.SENT: (ENDINGS[Ending.ACCEPTED], "ok"),
    EventType.FAILED: (N_("Failed, and left for a person to review."), "bad"),
    EventType.CANCELLED: (N_("Cancelled."), ""),
    EventType.REQUEUED: (N_("Requeued, with all its retries and a new deadline."), ""),
    EventType.MADE_DUE: (N_("Brought forward."), ""),
    EventType.MOVED: (N_("Moved to another version of its template."), ""),
    EventType.LATE_REPLY: (N_("This answer came too late to change anything."), "warn"),
    EventType.SECRETS_WIPED: (N_("Its link was deleted, so it can no longer be requeued."), ""),
    EventType.DELIVERED: (STATES[Delivery.DELIVERED].sentence, "ok"),
    EventType.DEFERRED: (N_("Their mail server is slow, and our provider keeps trying."), "warn"),
    EventType.BOUNCED: (STATES[Delivery.BOUNCED].sentence, "bad"),
    EventType.WITHHELD: (STATES[Delivery.WITHHELD].sentence, "bad"),
    EventType.COMPLAINED: (STATES[Delivery.COMPLAINED].sentence, "bad"),
    EventType.UNSUBSCRIBED: (N_("The person unsubscribed."), ""),
    EventType.RESUBSCRIBED: (N_("The person undid their unsubscribe."), ""),
}
_BROUGHT_FORWARD = {
    "send_now": N_("Brought forward with “Send now”."),
    "resend": N_("Brought forward, because it was asked for again."),
    "provider_works": N_("Brought forward, because a mail provider is working again."),
}
_PLANS: dict[str, str] = {
    Remedy.REPEAT: N_("A repeat, which cannot make a second copy, was planned for %(due)s."),
    Remedy.LOOK_UP: N_("A search of our mail provider's records was planned for %(due)s."),
}


class Entry(NamedTuple):
    event: Event
    words: str
    tone: str
    who: str


def timeline_of(conn: Connection, job: Job) -> tuple[list[list[Entry]], bool]:
    """Each attempt, and what happened between two. Also whether older events were left out."""
    query = select(Event).where(Event.job_id == job.id).order_by(Event.id.desc())
    latest = db.fetch(conn, query.limit(MOST_EVENTS + 1))
    steps = []
    for attempt, group in groupby(reversed(latest[:MOST_EVENTS]), lambda event: event.attempt):
        events = [*group]
        if attempt and len(events) > 1:
            # Once an attempt has an outcome, that it started is no news.
            events = [event for event in events if event.type is not EventType.ATTEMPT_STARTED]
        steps.append([*map(_entry, events)])
    return steps, len(latest) > MOST_EVENTS


def causes(reason: str | None, ending: str | None, rule: str | None) -> list[str]:
    """Why the attempt ended as it did, by its reply's rule or else its class, and why the job."""
    found = [explain(rule or "") or (ending and ENDINGS[Ending(ending)])]
    if reason and not (ending and _REASON_OF.get(Ending(ending)) == reason):
        found.append(STATES[Reason(reason)].sentence)
    return [*filter(None, found)]


def _entry(event: Event) -> Entry:
    detail = event.detail or {}
    text, tone = EVENTS[event.type]
    if event.type is EventType.MADE_DUE:
        text = _BROUGHT_FORWARD.get(detail.get("why", ""), text)
    if event.type is EventType.SENT and detail.get("late"):
        text = N_("Word came later that our mail provider had accepted the mail.")
    if due := detail.get("next_attempt_at"):
        text = _PLANS.get(detail.get("remedy", ""), N_("Next attempt planned for %(due)s."))
        due = datetime.fromisoformat(due)
    has_ended = event.type in (EventType.FAILED, EventType.CANCELLED)
    why = causes(detail.get("reason") if has_ended else None, *map(detail.get, ("ending", "rule")))
    if event.actor == "returned_mail":
        why.append(N_("We learnt this from a mail that came back to us."))
    # An attempt's reply leads to its outcome; anything else is explained after it.
    words = say(*([*why, text] if event.attempt else [text, *why]), due=due)
    # Any other cancel is the queue's own doing, whoever's request set it off.
    is_chosen = detail.get("reason") in (Reason.BY_STAFF, Reason.BY_API)
    is_automatic = event.type is EventType.CANCELLED and not is_chosen
    return Entry(event, words, tone, "" if is_automatic else who(event.actor))
