"""A mail's situation, told for support. Verdict, advice, button and reply change together."""

from datetime import UTC
from typing import NamedTuple

from babel.dates import format_datetime
from flask_babel import force_locale, gettext

from app.dashboard.support.sentences import (
    LINKS,
    PROBABLY_DELIVERED,
    VERDICTS,
    Button,
    Reply,
    Verdict,
)
from app.dashboard.support.situations import Case, LinkFate, Phase
from app.dashboard.support.timeline import causes
from app.dashboard.wording import say
from app.languages import N_, known_language
from app.outbox.states import is_probably_delivered
from app.providers.replies.table import FULL_MAILBOX_RULES
from app.vocabulary import Delivery, Reason, Status

_SENDS_AGAIN = (Button.REQUEUE, Button.COPY)
_LINK_REPLIES = {
    LinkFate.USED: Reply.LINK_USED,
    LinkFate.EXPIRED: Reply.LINK_EXPIRED,
    LinkFate.ENDED: Reply.LINK_ENDED,
}
_NAMES_SUBJECT = (Reply.ON_ITS_WAY, Reply.SENT, Reply.DELIVERED, Reply.PROBABLY_DELIVERED)


class Story(NamedTuple):
    """A verdict in the reader's language."""

    tone: str
    happened: str
    why: str
    link: str
    advice: str
    button: Button | None


def verdict_of(case: Case) -> Verdict:
    """The situation's own verdict, amended by whatever else is known."""
    job, link, verdict = case.job, case.link, VERDICTS[case.situation]
    if not job.recipient:
        advice = N_("This person's data was erased, so nothing more can be sent.")
        verdict = verdict._replace(advice=advice, button=None, offer="")
    if is_probably_delivered(job):
        says_not_sent = job.reason or case.situation in (Phase.RETRYING, Phase.OVERDUE)
        happened = PROBABLY_DELIVERED if says_not_sent else verdict.happened
        verdict = verdict._replace(happened=happened, reply=Reply.PROBABLY_DELIVERED)
    elif case.rule in FULL_MAILBOX_RULES and verdict.reply in (
        Reply.DELAYED,
        Reply.NOT_SENT,
        Reply.MAIL_REFUSED,
    ):
        verdict = verdict._replace(reply=Reply.MAILBOX_FULL)
    if case.situation is Phase.SCHEDULED and case.is_paused:
        advice = N_("Sending is paused now. It goes out then only if someone has resumed it.")
        verdict = verdict._replace(advice=advice, button=Button.SEE_PAUSES)
    went_out = case.situation in (Status.SENT, Delivery.DELIVERED)
    if link and link.fate is LinkFate.USED:
        advice = N_("It did arrive: someone opened its link and used it.")
        verdict = verdict._replace(advice=advice, reply=Reply.LINK_USED)
    elif link and link.fate in _LINK_REPLIES and went_out:
        advice = N_("If they never saw it, the next may land in their spam folder too.")
        offer = N_("If the person still needs a link, send a fresh one.")
        verdict = verdict._replace(advice=advice, offer=offer, reply=_LINK_REPLIES[link.fate])
    return _with_a_button_that_works(case, verdict)


def _with_a_button_that_works(case: Case, verdict: Verdict) -> Verdict:
    job, refusal = case.job, case.refusal
    button = None
    if case.stop and (job.delivery or job.reason is Reason.UNSUBSCRIBED):
        button = Button.SEE_SUPPRESSION
    if verdict.button is Button.SEE_NEWER and not case.newer_job_id:
        return verdict._replace(button=None)
    if verdict.button not in _SENDS_AGAIN or not refusal:
        return verdict._replace(button=button or verdict.button)
    if case.stop:
        button = Button.SEE_SUPPRESSION
    elif refusal.code == "superseded":
        button = Button.SEE_NEWER
    elif refusal.code in ("link_dead", "expired") and case.has_own_link and case.account:
        offer = verdict.offer if verdict.button is Button.COPY else refusal.message
        return verdict._replace(button=Button.FRESH_LINK, offer=offer)
    cannot = N_("It cannot be copied.")
    if verdict.button is Button.REQUEUE:
        cannot = N_("It cannot be requeued.")
    return verdict._replace(button=button, offer=f"{gettext(cannot)} {refusal.message}")


def story_of(case: Case) -> Story:
    job, verdict = case.job, verdict_of(case)
    times = {
        "sent": job.sent_at or job.handed_over_at or job.ended_at,
        "due": job.next_attempt_at,
        "deadline": job.deadline_at,
        "ended": job.ended_at,
    }
    if job.delivery:
        why = causes(None, None, case.rule)
    elif job.status is Status.SENT or job.reason is Reason.UNKNOWN_OUTCOME:
        why = []
    elif job.status is Status.CANCELLED and job.reason is not Reason.BY_STAFF:
        why = causes(job.reason, None, None)
    else:
        why = causes(job.reason, job.last_ending, case.rule)
    return Story(
        verdict.tone,
        say(verdict.happened, **times),
        say(*why),
        say(LINKS[case.link.fate], at=case.link.at) if case.link else "",
        say(verdict.advice, verdict.offer, **times),
        verdict.button,
    )


def replies_to(case: Case, subject: str | None) -> dict[str, str]:
    """By language: the mail's own first, then English, so that staff know what they paste."""
    job, reply = case.job, verdict_of(case).reply
    at = job.sent_at or job.handed_over_at or job.due_at
    if case.link and reply in _LINK_REPLIES.values():
        at = case.link.at
    texts = {}
    for language in (known_language(job.locale) or "en", "en") if job.recipient else ():
        with force_locale(language):
            time = format_datetime(at, gettext("d MMMM y 'at' HH:mm 'UTC'"), UTC, language)
            texts[language] = gettext(reply, address=job.recipient, time=time)
            if subject and reply in _NAMES_SUBJECT:
                texts[language] += " " + gettext("Its subject is “%(subject)s”.", subject=subject)
    return texts
