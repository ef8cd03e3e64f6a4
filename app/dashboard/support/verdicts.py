"""A mail's situation, told for support. Verdict, advice, button and reply change together."""

from typing import NamedTuple

from app.base.languages import N_
from app.base.vocabulary import HIDDEN, Delivery, Reason, Status, SuppressionReason
from app.content.kinds import Priority
from app.dashboard.support.replies import Reply, Translations, written
from app.dashboard.support.sentences import (
    DISMISSED,
    LINKS,
    NO_REPORTS,
    PROBABLY_DELIVERED,
    UNKNOWN_LINK,
    VERDICTS,
    Button,
    Verdict,
)
from app.dashboard.support.situations import Case, LinkFate, Phase
from app.dashboard.support.timeline import causes
from app.dashboard.wording import SUPPRESSIONS, say
from app.outbox.models import Job
from app.outbox.refusals import OLD_CODE_WARNING
from app.outbox.states import is_unconfirmed
from app.providers.replies.table import FULL_MAILBOX_RULES
from app.providers.replies.verdicts import RESTORED
from app.web.languages import gettext

_SENDS_AGAIN = (Button.REQUEUE, Button.COPY, Button.FRESH_LINK)
_NAMES_NO_CAUSE = (Reply.DELAYED, Reply.NOT_SENT, Reply.GIVEN_UP, Reply.MAIL_REFUSED)
_POINTS_TO_SPAM = (Reply.SENT, Reply.DEFERRED, Reply.DELIVERED)
_STOPPED_REPLIES: dict[SuppressionReason | None, Reply] = {
    SuppressionReason.UNSUBSCRIBED: Reply.UNSUBSCRIBED,
    SuppressionReason.COMPLAINT: Reply.COMPLAINED,
}
_LINK_REPLIES = {
    LinkFate.USED: Reply.LINK_USED,
    LinkFate.EXPIRED: Reply.LINK_EXPIRED,
    LinkFate.ENDED: Reply.LINK_ENDED,
}
_SAYS_IT_ALL = (Status.SENT, Phase.DEFERRED, Phase.IN_DOUBT, Reason.UNKNOWN_OUTCOME)


class Story(NamedTuple):
    """A verdict in the reader's language."""

    tone: str
    happened: str
    why: str
    link: str
    bounces: str
    advice: str
    button: Button | None


def verdict_of(case: Case) -> Verdict:
    """The situation's own verdict, amended by whatever else is known. The later outweighs."""
    verdict = VERDICTS[case.situation]
    for amend in (_for_cause, _for_attempts, _for_link, _for_button, _for_person):
        verdict = amend(case, verdict)
    return verdict


def _for_cause(case: Case, verdict: Verdict) -> Verdict:
    """A cancelled mail is explained by what led to that."""
    if case.failure and not case.job.delivery:
        failed = VERDICTS[case.failure]
        reply = Reply.GIVEN_UP if failed.reply is Reply.NOT_SENT else failed.reply
        if case.situation is Reason.SUPERSEDED:
            return verdict._replace(reply=reply)
        advice = failed.advice or verdict.advice
        return verdict._replace(happened=DISMISSED, reply=reply, advice=advice)
    return verdict._replace(reply=_STOPPED_REPLIES.get(case.suppressed_for, verdict.reply))


def _for_attempts(case: Case, verdict: Verdict) -> Verdict:
    if case.situation is Phase.SCHEDULED and case.is_paused:
        advice = N_("Sending is paused now. It goes out then only if someone has resumed it.")
        return verdict._replace(advice=advice, button=Button.SEE_PAUSES)
    has_ended = case.job.reason or case.situation is Phase.OVERDUE
    if case.is_probably_delivered:
        says_not_sent = has_ended or case.situation is Phase.RETRYING
        happened, reply = PROBABLY_DELIVERED, Reply.PROBABLY_DELIVERED
        # Only a restore leaves a mail possibly sent with no handing over on record.
        if case.rule == RESTORED or not case.job.handed_over_at:
            reply = Reply.PROBABLY_SENT
            happened = N_("This mail may have been sent: it was restored from a backup, as unsent.")
        happened = happened if says_not_sent else verdict.happened
        return verdict._replace(happened=happened, reply=reply)
    if is_unconfirmed(case.job) and has_ended:
        happened = N_("This mail may have been sent: our provider had it, but gave an error.")
        return verdict._replace(happened=happened, reply=Reply.MAYBE_SENT)
    if case.rule in FULL_MAILBOX_RULES and verdict.reply in _NAMES_NO_CAUSE:
        return verdict._replace(reply=Reply.MAILBOX_FULL)
    if case.rule == "no_such_domain" and verdict.reply is Reply.MAIL_REFUSED:
        return verdict._replace(reply=Reply.ADDRESS_REFUSED)
    return verdict


def _for_link(case: Case, verdict: Verdict) -> Verdict:
    fate = case.link.fate if case.link else None
    if fate is LinkFate.USED:
        arrived = N_("This mail arrived: someone opened its link and used it.")
        offer = N_("If the person cannot log in, send a password reset.")
        return Verdict("ok", arrived, Reply.LINK_USED, "", Button.FRESH_LINK, offer)
    if fate in _LINK_REPLIES and case.situation in (Status.SENT, Delivery.DELIVERED):
        advice = N_("If they never saw it, the next may land in their spam folder too.")
        offer = N_("If the person still needs a link, send a fresh one.")
        return verdict._replace(advice=advice, offer=offer, reply=_LINK_REPLIES[fate])
    if OLD_CODE_WARNING in case.cautions and verdict.reply is Reply.NOT_SENT:
        advice = N_("It is too late for this one: have the person ask the application again.")
        return verdict._replace(advice=advice, offer="", button=None, reply=Reply.GIVEN_UP)
    return verdict


def _for_button(case: Case, verdict: Verdict) -> Verdict:
    """Offer only what would work."""
    refusal, button = case.refusal, verdict.button
    if button not in _SENDS_AGAIN or not refusal:
        is_held = case.stop and case.situation in (Delivery.COMPLAINED, Reason.UNSUBSCRIBED)
        return verdict._replace(button=Button.SEE_SUPPRESSION) if is_held else verdict
    can_make_link = case.has_own_link and case.account and not case.stop
    if can_make_link and button is not Button.REQUEUE:
        return verdict._replace(button=Button.FRESH_LINK)
    instead = Button.SEE_SUPPRESSION if case.stop else Button.FRESH_LINK if can_make_link else None
    cannot = (
        N_("It cannot be requeued.") if button is Button.REQUEUE else N_("It cannot be copied.")
    )
    return verdict._replace(button=instead, offer=cannot, is_refused=True)


def _for_person(case: Case, verdict: Verdict) -> Verdict:
    """What matters more than this one mail."""

    def instead(advice: str, button: Button | None) -> Verdict:
        return verdict._replace(advice=advice, button=button, offer="", is_refused=False)

    if not case.job.recipient:
        return instead(N_("This person's data was erased, so nothing more can be sent."), None)
    if case.newer and case.newer.job.recipient != case.job.recipient:
        return instead(VERDICTS[Reason.SUPERSEDED].advice, Button.SEE_NEWER)
    if case.newer:
        advice = N_("A newer mail stands in for this one, and the reply tells of that.")
        return instead(advice, Button.SEE_NEWER)
    if case.meant and case.situation is not Reason.SUPERSEDED:
        advice = N_(
            "The address looks like a slip for %(meant)s. Ask the person before you send anything "
            "more to it: if it is, they have to give their address again."
        )
        tone = "bad" if verdict.tone == "bad" else "warn"
        return instead(advice, Button.SEE_MEANT)._replace(tone=tone, reply=Reply.MISTYPED)
    if case.similar and verdict.reply in _POINTS_TO_SPAM:
        advice = N_(
            "A similar address is on record, %(similar)s, so this one may be a slip. If the mail "
            "is missing, first ask the person which address is theirs."
        )
        return verdict._replace(advice=advice, reply=Reply.SENT_TO_CHECK)
    return verdict


def story_of(case: Case) -> Story:
    job, verdict = case.job, verdict_of(case)
    values = {
        "sent": job.sent_at or job.handed_over_at or job.ended_at,
        "due": job.next_attempt_at,
        "deadline": job.deadline_at,
        "ended": job.ended_at,
        "asked": job.created_at,
        "meant": case.meant,
        "similar": case.similar,
    }
    advice = say(verdict.advice, verdict.offer, **values)
    if verdict.is_refused and case.refusal:
        advice += " " + gettext(case.refusal.message)
    if job.delivery:
        why = causes(None, None, case.rule)
    elif verdict.tone == "ok" or case.situation in _SAYS_IT_ALL:
        why = []
    elif case.failure:
        why = causes(case.failure, job.last_ending, case.rule) + causes(job.reason, None, None)
    elif case.suppressed_for:
        why = [*causes(job.reason, None, None), SUPPRESSIONS[case.suppressed_for].sentence]
    elif job.status is Status.CANCELLED and job.reason is not Reason.BY_STAFF:
        why = causes(job.reason, None, None)
    else:
        why = causes(job.reason, job.last_ending, case.rule)
    link = LINKS[case.link.fate] if case.link else UNKNOWN_LINK if may_hold_link(case) else ""
    has_arrived = case.link and case.link.fate is LinkFate.USED
    is_unheard = _has_left(case) and not (case.would_hear_of_bounce or job.delivery or has_arrived)
    return Story(
        verdict.tone,
        say(verdict.happened, **values),
        say(*why),
        say(link, at=case.link and case.link.at, **values),
        say(NO_REPORTS) if is_unheard else "",
        advice,
        verdict.button,
    )


def may_hold_link(case: Case) -> bool:
    """It has left, and may hold a link or a code whose life only its application knows."""
    job = case.job
    is_ready_made = not job.template_version and job.priority != Priority.BULK
    return _has_left(case) and not case.has_own_link and (job.has_secrets or is_ready_made)


def _has_left(case: Case) -> bool:
    job = case.job
    return job.status is Status.SENT or bool(case.is_probably_delivered and job.handed_over_at)


def told_of(case: Case) -> Case:
    """The mail that the reply tells of: a newer one to the same person, if that stands in."""
    is_theirs = case.newer and case.newer.job.recipient == case.job.recipient
    return told_of(case.newer) if case.newer and is_theirs else case


def reply_to(case: Case) -> Translations:
    job, reply = case.job, verdict_of(case).reply
    if case.link and reply in _LINK_REPLIES.values():
        return link_reply(case)
    subject = Reply.SUBJECT if job.subject and reply is not Reply.MISTYPED else None
    at = job.sent_at or job.handed_over_at or job.due_at
    return written(job.recipient, reply, subject, time=at, meant=case.meant, subject=_quoted(job))


def link_reply(case: Case) -> Translations:
    """The reply to a person whose link has expired."""
    job = case.job
    if case.link:
        reply = _LINK_REPLIES.get(case.link.fate, Reply.LINK_WORKS)
        return written(job.recipient, reply, time=case.link.at)
    times = {"asked": job.created_at, "time": job.sent_at or job.handed_over_at}
    subject = Reply.SUBJECT if job.subject else None
    return written(job.recipient, Reply.LINK_UNKNOWN, subject, subject=_quoted(job), **times)


def _quoted(job: Job) -> str:
    """The reader sees the whole subject, and would look for our word "[hidden]" in vain."""
    return (job.subject or "").replace(HIDDEN, "…")
