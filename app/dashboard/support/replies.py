"""What support pastes into the ticket. No reply names an internal cause."""

from datetime import UTC, datetime
from enum import StrEnum

from babel.dates import format_datetime
from flask_babel import force_locale

from app.addresses.normal_form import display
from app.base.languages import LANGUAGES, N_, known_language
from app.outbox.models import Job
from app.web.languages import gettext, language

# One reply, by language.
Translations = dict[str, str]


# fmt: off
class Reply(StrEnum):
    ON_ITS_WAY = N_("Our email to %(address)s is on its way and should arrive in a few minutes.")
    SCHEDULED = N_("Our email to %(address)s is scheduled to go out on %(time)s.")
    DELAYED = N_("Our email to %(address)s is delayed. It is still in our queue and will be sent "
        "automatically, so there is no need to ask for it again. Sorry for the wait.")
    SENT = N_("We sent an email to %(address)s on %(time)s. If it is not in your inbox, please "
        "look in your spam or junk folder.")
    SENT_TO_CHECK = N_("We sent an email to %(address)s on %(time)s. Please check that address "
        "letter by letter, and give us the right one if it is not exactly yours.")
    DEFERRED = N_("We sent an email to %(address)s on %(time)s, but your mail server has been "
        "slow to accept it. It may still arrive; please look in your spam folder too.")
    DELIVERED = N_("We sent an email to %(address)s on %(time)s, and your mail server confirmed "
        "that it received it. Please look in your spam or junk folder, or ask whoever runs your "
        "email whether a filter is holding it.")
    MARKED_AS_SPAM = N_("We sent an email to %(address)s on %(time)s, and it was marked as spam "
        "there. If that was a mistake, tell us, and we will write to that address again.")
    PROBABLY_DELIVERED = N_("We sent an email to %(address)s on %(time)s, and it was probably "
        "delivered. Please look in your inbox and your spam folder, and tell us if it is not "
        "there.")
    PROBABLY_SENT = N_("Our email to %(address)s was probably sent, but we cannot confirm it. "
        "Please look in your inbox and your spam folder, and tell us if it is not there.")
    MAYBE_SENT = N_("We cannot confirm that our email to %(address)s went out. Please look in your "
        "inbox and your spam folder, and tell us if it is not there.")
    ADDRESS_REFUSED = N_("We tried to email %(address)s, but the mail server did not accept mail "
        "for that address. Could you check its spelling, or give us another address?")
    MAIL_REFUSED = N_("We tried to email %(address)s, but a mail server refused the message. "
        "Could you give us another address, or ask whoever runs your email to allow ours?")
    MAILBOX_FULL = N_("We tried to email %(address)s, but the mailbox is full. Please make some "
        "room in it and let us know.")
    NOT_SENT = N_("We were not able to send our email to %(address)s. We are sorry about that, "
        "and we are looking into it.")
    GIVEN_UP = N_("We were not able to send our email to %(address)s, and we are sorry about that. "
        "If you still need it, please ask for it again, or tell us.")
    STOPPED = N_("Our email to %(address)s was held back, because that address was on a "
        "do-not-send list. Please confirm that it is right and that you want our emails.")
    UNSUBSCRIBED = N_("We did not send that email to %(address)s, because the address was "
        "unsubscribed from our news and offers. Tell us if you would like them again.")
    COMPLAINED = N_("We did not send that email to %(address)s, because an earlier one of ours was "
        "marked as spam there. If that was a mistake, tell us, and we will write again.")
    MISTYPED = N_("We have your email address as %(address)s, which looks like a slip for "
        "%(meant)s. If so, our email cannot reach you: please enter your address again, or tell "
        "us the right one.")
    NOT_NEEDED = N_("We did not send that email to %(address)s, because you had already "
        "completed that step. There is nothing more for you to do.")
    CANCELLED = N_("That email to %(address)s was cancelled before it was sent. Tell us if you "
        "still need it.")
    LINK_USED = N_("The link in our email to %(address)s was used on %(time)s, and it works only "
        "once. If you cannot log in, please ask for a password reset.")
    LINK_EXPIRED = N_("The link in our email to %(address)s expired on %(time)s. Please ask for a "
        "new one, or tell us and we will send it. If you do not see our email, please look in "
        "your spam or junk folder.")
    LINK_ENDED = N_("The link in our email to %(address)s stopped working on %(time)s, when "
        "another link was used or the signup was moved to another address. If you cannot log in, "
        "please ask for a password reset.")
    LINK_WORKS = N_("The link in our latest email to %(address)s works until %(time)s. Please make "
        "sure that you open that email, and not an older one.")
    LINK_UNKNOWN = N_("Our email to %(address)s was asked for on %(asked)s and sent on %(time)s. "
        "If its link or code does not work, please ask for a new one, and use only the newest.")
    SUBJECT = N_("The subject of our email is “%(subject)s”.")

    NEVER_REQUESTED = N_("We have no record of a request for an email to %(address)s. Please ask "
        "for it again and check the spelling, or tell us if you may have used another address.")
    REQUEST_FAILED = N_("An email to %(address)s was asked for on %(time)s, but a fault on our "
        "side kept it from being sent. We are sorry about that, and we are looking into it.")
    NOT_AN_ADDRESS = N_("An email was asked for on %(time)s, but to %(address)s, which cannot "
        "receive mail. Please enter your address again, or tell us the right one.")
    TOO_OFTEN = N_("An email to %(address)s was asked for on %(time)s, but there had been too many "
        "requests, so we did not send it. Please wait a while, and ask once more.")
    NO_ACCOUNT = N_("An email to %(address)s was asked for on %(time)s, but no account had that "
        "address, so we sent none. Might you have signed up with another?")
    ALREADY_CONFIRMED = N_("An email to %(address)s was asked for on %(time)s, but the address was "
        "already confirmed, so we sent none. You can simply log in.")

    SENT_ONCE = N_("Our records show no recent email that went to %(address)s twice. A second one "
        "may come from a forwarding rule, or have been sent to another of your addresses.")
    RESENT = N_("We could not confirm that our email to %(address)s had gone out, so we sent it "
        "again on %(time)s. If you got both, they are the same email: sorry about that.")
    COPIED = N_("Our team sent a copy of an earlier email to %(address)s on %(time)s. If you got "
        "both, they are the same email.")
    REQUESTED_AGAIN = N_("Our email to %(address)s was asked for more than once, and went out "
        "%(count)s times, last on %(time)s. Please use the newest, and ignore the others.")
    MAYBE_TWICE = N_("We may have sent more than one such email to %(address)s. Please look at "
        "each, and use only the newest link or code.")
    SAME_SUBJECT = N_("We sent %(count)s emails with the same subject to %(address)s, the last on "
        "%(time)s. Their content may differ, so please look at each.")
# fmt: on


def written(address: str, *replies: Reply | None, **values: object) -> Translations:
    texts = {}
    for code in LANGUAGES:
        with force_locale(code):
            pattern = gettext("d MMMM y 'at' HH:mm 'UTC'")
            shown = {
                name: format_datetime(one, pattern, UTC, code) if isinstance(one, datetime) else one
                for name, one in values.items()
            }
            sentences = (gettext(one, address=display(address), **shown) for one in replies if one)
            texts[code] = " ".join(sentences)
    return texts


def reply_language(*jobs: Job) -> str:
    """The first known language among these mails (English if we lack it), or the member's."""
    tag = next((job.language for job in jobs if job.language), None)
    return (known_language(tag) or "en") if tag else language()
