"""A mail's situation, told for support. Verdict, advice, button and reply change together."""

from datetime import UTC
from typing import NamedTuple

from babel.dates import format_datetime
from flask_babel import force_locale

from app.addresses.normal_form import display
from app.base.languages import LANGUAGES, N_, known_language
from app.base.vocabulary import Delivery, Reason, Status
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
from app.outbox.states import is_probably_delivered
from app.providers.replies.table import FULL_MAILBOX_RULES
from app.providers.replies.verdicts import RESTORED
from app.web.languages import gettext

_SENDS_AGAIN = (Button.REQUEUE, Button.COPY, Button.FRESH_LINK)
_NAMES_NO_CAUSE = (Reply.DELAYED, Reply.NOT_SENT, Reply.MAIL_REFUSED)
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
    advice: str
    button: Button | None


def verdict_of(case: Case) -> Verdict:
    """The situation's own verdict, amended by whatever else is known. The later outweighs."""
    verdict = VERDICTS[case.situation]
    for amend in (_for_attempts, _for_link, _for_button, _for_person):
        verdict = amend(case, verdict)
    return verdict


def _for_attempts(case: Case, verdict: Verdict) -> Verdict:
    if case.situation is Phase.SCHEDULED and case.is_paused:
        advice = N_("Sending is paused now. It goes out then only if someone has resumed it.")
        return verdict._replace(advice=advice, button=Button.SEE_PAUSES)
    if is_probably_delivered(case.job):
        says_not_sent = case.job.reason or case.situation in (Phase.RETRYING, Phase.OVERDUE)
        happened, reply = PROBABLY_DELIVERED, Reply.PROBABLY_DELIVERED
        # Only a restore leaves a mail possibly sent with no handing over on record.
        if case.rule == RESTORED or not case.job.handed_over_at:
            reply = Reply.PROBABLY_SENT
            happened = N_("This mail may have been sent: it was restored from a backup, as unsent.")
        happened = happened if says_not_sent else verdict.happened
        return verdict._replace(happened=happened, reply=reply)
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
        return instead(advice, Button.SEE_NEWER)._replace(reply=verdict_of(case.newer).reply)
    if case.meant and case.situation is not Reason.SUPERSEDED:
        advice = N_(
            "The address looks like a slip for %(meant)s. Ask the person before you send anything "
            "more to it: if it is, they have to give their address again."
        )
        tone = "bad" if verdict.tone == "bad" else "warn"
        return instead(advice, Button.SEE_MEANT)._replace(tone=tone, reply=Reply.MISTYPED)
    return verdict


def story_of(case: Case) -> Story:
    job, verdict = case.job, verdict_of(case)
    values = {
        "sent": job.sent_at or job.handed_over_at or job.ended_at,
        "due": job.next_attempt_at,
        "deadline": job.deadline_at,
        "ended": job.ended_at,
        "meant": case.meant,
    }
    advice = say(verdict.advice, verdict.offer, **values)
    if verdict.is_refused and case.refusal:
        advice += " " + gettext(case.refusal.message)
    if job.delivery:
        why = causes(None, None, case.rule)
    elif verdict.tone == "ok" or case.situation in _SAYS_IT_ALL:
        why = []
    elif job.status is Status.CANCELLED and job.reason is not Reason.BY_STAFF:
        why = causes(job.reason, None, None)
    else:
        why = causes(job.reason, job.last_ending, case.rule)
    return Story(
        verdict.tone,
        say(verdict.happened, **values),
        say(*why),
        say(LINKS[case.link.fate], at=case.link.at) if case.link else "",
        advice,
        verdict.button,
    )


def replies_to(case: Case) -> dict[str, str]:
    """In each of our languages. The first is the mail's own, or else English."""
    if case.newer and case.newer.job.recipient == case.job.recipient:
        return replies_to(case.newer)
    job, reply = case.job, verdict_of(case).reply
    at = job.sent_at or job.handed_over_at or job.due_at
    if case.link and reply in _LINK_REPLIES.values():
        at = case.link.at
    texts = {}
    for language in (known_language(job.locale) or "en", *LANGUAGES) if job.recipient else ():
        with force_locale(language):
            time = format_datetime(at, gettext("d MMMM y 'at' HH:mm 'UTC'"), UTC, language)
            words = [gettext(reply, address=display(job.recipient), time=time, meant=case.meant)]
            if job.subject and reply not in (Reply.MISTYPED, *_LINK_REPLIES.values()):
                named = gettext("The subject of our email is “%(subject)s”.", subject=job.subject)
                words.append(named)
            texts[language] = " ".join(words)
    return texts
