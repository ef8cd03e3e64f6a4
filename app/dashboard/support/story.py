"""One job, told for support: what happened, why, what comes next, and the one action that fits."""

from dataclasses import dataclass, field, replace

from sqlalchemy import Connection, select

from app.accounts.support import account_for
from app.content.rendering import Rendered, RenderError
from app.dashboard.copies import copy_refusal
from app.dashboard.support.links import Link, LinkFate, links_in
from app.dashboard.support.sentences import PROBABLY_DELIVERED, TELLINGS, Action, Line, cause
from app.dashboard.support.situations import (
    Phase,
    Situation,
    Surroundings,
    is_erased,
    is_probably_delivered,
    situation_and_rule,
    situation_of,
)
from app.dashboard.support.ticket import ticket_texts
from app.dispatch.runtime import runtime
from app.outbox.dedupe import key_hash
from app.outbox.models import DedupeKey, Job
from app.outbox.refusals import MAYBE_SENT_WARNING, requeue_refusal
from app.vocabulary import Delivery, Reason, Status

ERASED = "This person's data was erased"
_AFTER_USE = "It did arrive: someone opened its link and used it."
_AFTER_END = (
    "If the person still needs a link, send a fresh one. If they never saw this mail, ask them to "
    "look in their spam folder, where the next may land too."
)
_PAUSED_MEANWHILE = "Sending is paused now. It goes out then only if someone has resumed it."

_TONES: dict[Situation | Status, str] = {
    Status.PENDING: "warn",
    Status.PROCESSING: "info",
    Status.SENT: "ok",
    Status.FAILED: "bad",
    Phase.QUEUED: "info",
    Phase.SCHEDULED: "info",
    Phase.STALLED: "warn",
    Reason.UNKNOWN_OUTCOME: "warn",
    Phase.DEFERRED: "warn",
    Phase.SOFT_BOUNCED: "bad",
    Delivery.BOUNCED: "bad",
    Delivery.WITHHELD: "bad",
    Delivery.COMPLAINED: "warn",
}
_ACTION_AFTER_REFUSAL = {
    "suppressed": Action.SEE_SUPPRESSION,
    "unsubscribed": Action.SEE_SUPPRESSION,
    "superseded": Action.SEE_NEWER,
    "link_dead": Action.FRESH_LINK,
    "expired": Action.FRESH_LINK,
}


@dataclass(frozen=True)
class Story:
    tone: str
    happened: Line
    why: str | None
    next: Line
    action: Action | None
    warning: str | None = None
    link: Link | None = None
    newer_job_id: str | None = None
    # The label of Action.FRESH_LINK says which it would send.
    is_verified: bool = False
    # By language, the one to paste first.
    ticket: dict[str, str] = field(default_factory=dict)


def summary_of(job: Job, around: Surroundings) -> Story:
    """As much as the job's own row tells, which is enough for a list."""
    return _told(job, situation_of(job, around))


def _told(job: Job, situation: Situation) -> Story:
    telling = TELLINGS[situation]
    at = getattr(job, telling.time) or job.handed_over_at or job.ended_at or job.created_at
    happened, warning = telling.happened, None
    is_open = job.status in (Status.PENDING, Status.PROCESSING)
    if job.maybe_sent and (is_open or job.status is Status.FAILED):
        warning = MAYBE_SENT_WARNING
    says_not_sent = job.reason or situation in (Phase.RETRYING, Phase.OVERDUE)
    if is_probably_delivered(job) and says_not_sent and situation is not Reason.UNKNOWN_OUTCOME:
        happened = PROBABLY_DELIVERED
    tells_cause = is_open or job.status is Status.FAILED or job.reason is Reason.BY_STAFF
    why = cause(job.last_ending, job.last_rule) if tells_cause and not job.delivery else None
    return Story(
        tone=_TONES.get(situation) or _TONES.get(job.status, ""),
        happened=Line(happened, at),
        why=None if situation is Reason.UNKNOWN_OUTCOME else why,
        next=Line(telling.next, at),
        action=telling.action,
        warning=warning,
    )


def story_of(conn: Connection, job: Job, around: Surroundings, subject: str | None) -> Story:
    situation, rule = situation_and_rule(conn, job, around)
    story = _told(job, situation)
    if is_erased(job):
        return replace(story, next=Line(f"{ERASED}, so nothing more can be sent."), action=None)

    if job.delivery:
        story = replace(story, why=cause(None, rule))
    if situation is Phase.SCHEDULED and around.is_paused(job):
        story = replace(story, next=Line(_PAUSED_MEANWHILE), action=Action.SEE_PAUSES)
    links = links_in([job], around.now)
    link = links.get(job.id)
    if link and link.explains(situation):
        story = replace(story, next=Line(_AFTER_USE if link.fate is LinkFate.USED else _AFTER_END))

    story = _what_can_be_done(conn, job, around, story)
    if story.action is Action.FRESH_LINK:
        story = _with_fresh_link(story, job, is_ours=job.id in links)
    return replace(story, link=link, ticket=ticket_texts(job, situation, rule, link, subject))


def preview_of(job: Job) -> Rendered | str:
    """The pinned version with its secrets masked, or why there is none."""
    if is_erased(job):
        return f"{ERASED.lower()}."
    renderer = runtime().outbox.renderer
    try:
        return renderer.preview(job.kind, job.template_version, job.locale, job.variables)
    except RenderError as error:
        return f"{str(error).rstrip('.')}."


def _what_can_be_done(conn: Connection, job: Job, around: Surroundings, story: Story) -> Story:
    if story.action is Action.REQUEUE:
        if refusal := requeue_refusal(conn, job):
            return replace(
                story,
                next=Line(f"It cannot be requeued. {refusal.message}"),
                action=_ACTION_AFTER_REFUSAL.get(refusal.code),
                newer_job_id=refusal.other_job_id,
            )
        return story
    if story.action is Action.SEE_NEWER:
        holder = select(DedupeKey.job_id).where(DedupeKey.key_hash == key_hash(job.dedupe_key))
        newer = conn.scalar(holder.where(DedupeKey.job_id != job.id))
        return replace(story, newer_job_id=newer, action=story.action if newer else None)

    sends_again = story.action in (Action.COPY, Action.FRESH_LINK)
    if around.stop(job) and (sends_again or job.delivery or job.reason is Reason.UNSUBSCRIBED):
        return replace(story, action=Action.SEE_SUPPRESSION)
    if job.reason is Reason.SUPPRESSED:
        story = replace(story, next=Line("The suppression is gone, so it can be sent anew."))
    if story.action is Action.COPY and job.has_secrets:
        return replace(story, action=Action.FRESH_LINK)
    if story.action is Action.COPY and (refusal := copy_refusal(conn, job)):
        return replace(_adding(story, f"It cannot be copied. {refusal.message}"), action=None)
    return story


def _adding(story: Story, sentence: str) -> Story:
    return replace(story, next=replace(story.next, text=f"{story.next.text} {sentence}"))


def _with_fresh_link(story: Story, job: Job, *, is_ours: bool) -> Story:
    """Only a link that our own accounts made can be made again."""
    account = (
        account_for(job.recipient) if is_ours and runtime().settings.accounts_enabled else None
    )
    if account is None:
        if job.status is not Status.FAILED:
            hint = "It holds a private link, so it cannot be copied: they can ask for a new one."
            story = _adding(story, hint)
        return replace(story, action=None)
    return replace(story, is_verified=account.verified_at is not None)
