"""A reply to paste into the ticket, in the mail's language. It names no internal cause."""

from datetime import UTC

from babel.dates import format_datetime
from flask_babel import force_locale, gettext

from app.dashboard.support.links import Link, LinkFate
from app.dashboard.support.situations import Phase, Situation, is_probably_delivered
from app.languages import N_, known_language
from app.outbox.models import Job
from app.providers.replies.table import FULL_MAILBOX_RULES
from app.vocabulary import Delivery, Reason

_ANSWERS: dict[str, tuple[Situation, ...]] = {
    "on_its_way": (Phase.QUEUED, Phase.SENDING, Phase.CANCELLING),
    "scheduled": (Phase.SCHEDULED,),
    "delayed": (
        Phase.RETRYING,
        Phase.PAUSED,
        Phase.NO_WORKER,
        Phase.PROVIDER_BLOCKED,
        Phase.STALLED,
    ),
    "sent": (Phase.ACCEPTED,),
    "deferred": (Phase.DEFERRED,),
    "delivered": (Delivery.DELIVERED,),
    "marked_as_spam": (Delivery.COMPLAINED,),
    "probably_delivered": (Reason.UNKNOWN_OUTCOME,),
    "address_refused": (Reason.BAD_ADDRESS, Delivery.BOUNCED),
    "mail_refused": (Reason.REJECTED, Phase.SOFT_BOUNCED),
    "not_sent": (
        Reason.EXHAUSTED,
        Reason.EXPIRED,
        Reason.RENDER_ERROR,
        Phase.OVERDUE,
        Delivery.WITHHELD,
    ),
    "stopped": (Reason.SUPPRESSED, Phase.WILL_BE_STOPPED),
    "unsubscribed": (Reason.UNSUBSCRIBED,),
    "replaced": (Reason.SUPERSEDED,),
    "not_needed": (Reason.NO_LONGER_NEEDED,),
    "cancelled": (Reason.NOT_ALLOWED, Reason.ERASED, Reason.BY_STAFF, Reason.BY_API),
}
ANSWER_FOR = {one: answer for answer, situations in _ANSWERS.items() for one in situations}

# fmt: off
TEXTS = {
    "on_its_way": N_("Our email to %(address)s is on its way and should arrive in a few minutes."),
    "scheduled": N_("Our email to %(address)s is scheduled to go out on %(time)s."),
    "delayed": N_("Our email to %(address)s is delayed. It is still in our queue and will be "
        "sent automatically, so there is no need to ask for it again. Sorry for the wait."),
    "sent": N_("We sent an email to %(address)s on %(time)s. If it is not in your inbox, please "
        "look in your spam or junk folder."),
    "deferred": N_("We sent an email to %(address)s on %(time)s, but your mail server has been "
        "slow to accept it. It may still arrive; please look in your spam folder too."),
    "delivered": N_("We sent an email to %(address)s on %(time)s, and your mail server confirmed "
        "that it received it. Please look in your spam or junk folder, or ask whoever runs your "
        "email whether a filter is holding it."),
    "marked_as_spam": N_("We sent an email to %(address)s on %(time)s, and it was marked as spam "
        "there. If that was a mistake, tell us, and we will write to that address again."),
    "probably_delivered": N_("We sent an email to %(address)s on %(time)s, and it was probably "
        "delivered. Please look in your inbox and your spam folder, and tell us if it is not "
        "there."),
    "address_refused": N_("We tried to email %(address)s, but the mail server did not accept "
        "mail for that address. Could you check its spelling, or give us another address?"),
    "mail_refused": N_("We tried to email %(address)s, but a mail server refused the message. "
        "Could you give us another address, or ask whoever runs your email to allow ours?"),
    "mailbox_full": N_("We tried to email %(address)s, but the mailbox is full. Please make some "
        "room in it and let us know."),
    "not_sent": N_("We were not able to send our email to %(address)s. We are sorry about that, "
        "and we are looking into it."),
    "stopped": N_("Our email to %(address)s was held back, because that address was on a "
        "do-not-send list. Please confirm that it is right and that you want our emails."),
    "unsubscribed": N_("We did not send that email to %(address)s, because the address was "
        "unsubscribed from our news and offers. Tell us if you would like them again."),
    "replaced": N_("That email to %(address)s was replaced by a newer one. Please use our most "
        "recent email."),
    "not_needed": N_("We did not send that email to %(address)s, because you had already "
        "completed that step. There is nothing more for you to do."),
    "cancelled": N_("That email to %(address)s was cancelled before it was sent. Tell us if you "
        "still need it."),
    LinkFate.USED: N_("The link in our email to %(address)s was used on %(time)s, and it works "
        "only once. If you cannot log in, please ask for a password reset."),
    LinkFate.EXPIRED: N_("The link in our email to %(address)s expired on %(time)s. Please ask "
        "for a new one, or tell us and we will send it. If you do not see our email, please look "
        "in your spam or junk folder."),
    LinkFate.ENDED: N_("The link in our email to %(address)s stopped working on %(time)s, when "
        "the address was confirmed or the password changed. If you cannot log in, please ask for "
        "a password reset."),
}
# fmt: on


def ticket_texts(
    job: Job, situation: Situation, rule: str | None, link: Link | None, subject: str | None
) -> dict[str, str]:
    """By language: the mail's own first, then English, so that staff know what they paste."""
    answer, at = ANSWER_FOR[situation], job.sent_at or job.handed_over_at or job.due_at
    if link and link.explains(situation):
        answer, at = link.fate, link.at
    elif is_probably_delivered(job):
        answer = "probably_delivered"
    elif answer in ("delayed", "not_sent", "mail_refused") and rule in FULL_MAILBOX_RULES:
        answer = "mailbox_full"

    texts = {}
    for language in (known_language(job.locale) or "en", "en"):
        with force_locale(language):
            time = format_datetime(at, gettext("d MMMM y 'at' HH:mm 'UTC'"), UTC, language)
            texts[language] = gettext(TEXTS[answer], address=job.recipient, time=time)
            if subject and answer in ("on_its_way", "sent", "delivered", "probably_delivered"):
                texts[language] += " " + gettext("Its subject is “%(subject)s”.", subject=subject)
    return texts
