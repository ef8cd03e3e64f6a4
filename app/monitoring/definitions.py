"""Each figure, defined once: in words, and as the jobs behind it. Also the shape of an alert.

A fact is dated by when it happened, not by when its job was made. So a mail that waited for
hours shows in the last hour's queue time, and a requeue or a late proof rewrites no past hour.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, and_, select, true
from sqlalchemy.orm import InstrumentedAttribute

from app.base.languages import N_
from app.base.vocabulary import Delivery, Reason, SkipReason
from app.content.kinds import Priority
from app.monitoring.models import WAS_RETRIED
from app.outbox.models import IS_FAILED, IS_PENDING, Job, SkippedRequest

Condition = ColumnElement[bool]
Time = InstrumentedAttribute[Any]
Bound = datetime | None

LACKS_CONTEXT = Job.user_id.is_(None) | Job.trigger.is_(None)
NEVER_LEFT = Job.reason.is_not(None) & ~Job.maybe_sent
IS_EXHAUSTED = and_(IS_FAILED, Job.reason == Reason.EXHAUSTED)


@dataclass(frozen=True)
class Figure:
    label: str
    definition: str
    dated_by: Time
    # What else is true of its jobs.
    only: Any = True


def within(time: Time, since: Bound, until: Bound) -> Condition:
    return and_(time >= since if since else time.is_not(None), time < until if until else true())


def jobs_of(kind: str | None = None, source: str | None = None) -> list[Condition]:
    return [column == name for column, name in ((Job.kind, kind), (Job.source, source)) if name]


def duplicate_requests(since: Bound, until: Bound) -> Condition:
    is_duplicate = SkippedRequest.reason == SkipReason.DUPLICATE
    return is_duplicate & within(SkippedRequest.minute, since, until)


PRIORITIES = {"critical": N_("critical"), "default": N_("default"), "bulk": N_("bulk")}
_BACKLOG = N_(
    "Mail that is due now and that no worker has taken yet, paused mail included, whatever the "
    "window. Its age runs from when it last fell due. Scheduled mail and retries that are not due "
    "yet are left out."
)

FIGURES = {
    "queue_time": Figure(
        N_("Queue time"),
        N_(
            "From when a mail fell due to the start of its first attempt, for first attempts in "
            "the window. Half waited no longer than p50, and 95 in 100 no longer than p95."
        ),
        Job.first_attempt_at,
    ),
    "time_to_sent": Figure(
        N_("Time to sent"),
        N_(
            "From when a mail first fell due until the provider accepted it, for mail sent in the "
            "window. It includes every retry, and any wait for a requeue."
        ),
        Job.sent_at,
    ),
    "retry_rate": Figure(
        N_("Retry rate"),
        N_(
            "Of the mail first attempted in the window, the share that has had a second attempt "
            "since, be it a retry or a requeue. A mail counts once, however often it was tried."
        ),
        Job.first_attempt_at,
        WAS_RETRIED,
    ),
    "duplicates_avoided": Figure(
        N_("Duplicates avoided"),
        N_(
            "Requests in the window that repeated a mail that was sent or is on its way, and so "
            "made no second one. Each repeat counts, so one job can stand behind several."
        ),
        SkippedRequest.minute,
    ),
    "without_context": Figure(
        N_("Jobs without context"),
        N_(
            "Jobs created in the window with no user id or no trigger. They are sent like any "
            "other, but are harder to trace to a person or to the step that asked for them."
        ),
        Job.created_at,
        LACKS_CONTEXT,
    ),
    "exhausted": Figure(
        N_("Exhausted jobs"),
        N_(
            "Jobs that ran out of retries in the window and still wait for a person. A job leaves "
            "this count when it is requeued or dismissed."
        ),
        Job.ended_at,
        IS_EXHAUSTED,
    ),
    "created": Figure(
        N_("Requested"),
        N_("Jobs created in the window, whatever became of them. A duplicate makes no job."),
        Job.created_at,
    ),
    "sent": Figure(
        N_("Sent"),
        N_(
            "Mail that the provider accepted in the window, whenever it was requested. Accepted is "
            "not the same as delivered."
        ),
        Job.sent_at,
    ),
    "delivered": Figure(
        N_("Delivered"),
        N_(
            "Mail sent in the window that the provider has reported as delivered, or as spam: only "
            "mail that arrived can be called spam."
        ),
        Job.sent_at,
        Job.delivery.in_([Delivery.DELIVERED, Delivery.COMPLAINED]),
    ),
    "bounced": Figure(
        N_("Bounced"),
        N_("Mail sent in the window that the provider has reported as bounced, hard or soft."),
        Job.sent_at,
        Job.delivery == Delivery.BOUNCED,
    ),
    "complained": Figure(
        N_("Reported as spam"),
        N_("Mail sent in the window whose reader has reported it as spam."),
        Job.sent_at,
        Job.delivery == Delivery.COMPLAINED,
    ),
    "not_due_yet": Figure(
        N_("Not due yet"),
        N_("Scheduled mail, and retries that are sitting out their interval."),
        Job.next_attempt_at,
        # Naming the priorities lets the index skip the mail that is due.
        and_(IS_PENDING, Job.priority.in_([*map(int, Priority)])),
    ),
    "backlog": Figure(N_("Backlog"), _BACKLOG, Job.next_attempt_at, IS_PENDING),
    **{
        f"backlog_{priority.name.lower()}": Figure(
            N_("Backlog of %(priority)s priority", priority=PRIORITIES[priority.name.lower()]),
            _BACKLOG,
            Job.next_attempt_at,
            and_(IS_PENDING, Job.priority == int(priority)),
        )
        for priority in Priority
    },
}


def jobs_behind(figure: str, since: Bound, until: Bound) -> Condition:
    """The jobs that a figure counts from `since` up to, but not including, `until`."""
    if figure == "duplicates_avoided":
        repeated = select(SkippedRequest.job_id).where(duplicate_requests(since, until))
        return Job.id.in_(repeated) & ~NEVER_LEFT
    time = FIGURES[figure].dated_by
    if time is Job.next_attempt_at:
        # Pending mail has no window, as the oldest matters most: `until` parts due from not due.
        now = until or datetime.now(UTC)
        return and_(FIGURES[figure].only, time >= now if figure == "not_due_yet" else time < now)
    return and_(within(time, since, until), FIGURES[figure].only)


@dataclass(frozen=True)
class Alert:
    name: str
    title: str
    what_happened: str
    what_was_tried: str
    what_to_do: str
    stops_mail: bool
    # For a `name` and a `title` that say what the public may not know.
    public_title: str | None = None
