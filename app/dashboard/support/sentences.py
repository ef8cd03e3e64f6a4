"""For each situation: what happened, what to do, the button that does it, and the reply."""

from enum import StrEnum, auto
from typing import NamedTuple

from app.base.languages import N_
from app.base.vocabulary import Delivery, Reason, Status
from app.dashboard.support.situations import LinkFate, Phase, Situation
from app.outbox.states import STATES


class Button(StrEnum):
    REQUEUE = auto()
    SEND_NOW = auto()
    COPY = auto()
    FRESH_LINK = auto()
    SEE_SUPPRESSION = auto()
    SEE_NEWER = auto()
    SEE_MEANT = auto()
    SEE_OVERVIEW = auto()
    SEE_PAUSES = auto()


# fmt: off
class Reply(StrEnum):
    """What support pastes into the ticket. It names no internal cause."""

    ON_ITS_WAY = N_("Our email to %(address)s is on its way and should arrive in a few minutes.")
    SCHEDULED = N_("Our email to %(address)s is scheduled to go out on %(time)s.")
    DELAYED = N_("Our email to %(address)s is delayed. It is still in our queue and will be sent "
        "automatically, so there is no need to ask for it again. Sorry for the wait.")
    SENT = N_("We sent an email to %(address)s on %(time)s. If it is not in your inbox, please "
        "look in your spam or junk folder.")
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
    ADDRESS_REFUSED = N_("We tried to email %(address)s, but the mail server did not accept mail "
        "for that address. Could you check its spelling, or give us another address?")
    MAIL_REFUSED = N_("We tried to email %(address)s, but a mail server refused the message. "
        "Could you give us another address, or ask whoever runs your email to allow ours?")
    MAILBOX_FULL = N_("We tried to email %(address)s, but the mailbox is full. Please make some "
        "room in it and let us know.")
    NOT_SENT = N_("We were not able to send our email to %(address)s. We are sorry about that, "
        "and we are looking into it.")
    STOPPED = N_("Our email to %(address)s was held back, because that address was on a "
        "do-not-send list. Please confirm that it is right and that you want our emails.")
    UNSUBSCRIBED = N_("We did not send that email to %(address)s, because the address was "
        "unsubscribed from our news and offers. Tell us if you would like them again.")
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
    LINK_ENDED = N_("The link in our email to %(address)s stopped working on %(time)s, when the "
        "address was confirmed or the password changed. If you cannot log in, please ask for a "
        "password reset.")


class Verdict(NamedTuple):
    tone: str
    happened: str
    reply: Reply
    advice: str = ""
    button: Button | None = None
    # The part of the advice that holds only while the button would work.
    offer: str = ""
    # The offer says that it cannot be sent again, and the case's refusal says why.
    is_refused: bool = False


FAILED = N_("This mail was not sent: it failed on %(ended)s.")
CANCELLED = N_("This mail was not sent: it was cancelled on %(ended)s.")
PROBABLY_DELIVERED = N_("This mail was probably delivered: we handed it over on %(sent)s, but no "
    "answer came.")
_BOUNCED = N_("This mail was sent on %(sent)s, but it bounced.")
_NOTHING_TO_DO = N_("Nothing needs doing.")
_ASK_FOR_ANOTHER = N_("Check the spelling with the person, or ask for another address.")

VERDICTS: dict[Situation, Verdict] = {
    Status.PENDING: Verdict("info", N_("This mail is in the queue, waiting for its turn."),
        Reply.ON_ITS_WAY, N_("It goes out as soon as the mail ahead of it has.")),
    Phase.SCHEDULED: Verdict("info", N_("This mail is scheduled for %(due)s."),
        Reply.SCHEDULED, N_("It will go out then by itself."), Button.SEND_NOW),
    Phase.RETRYING: Verdict("warn", N_("This mail has not gone out yet, and will be tried again."),
        Reply.DELAYED, N_("The next attempt starts by itself on %(due)s."), Button.SEND_NOW),
    Phase.PAUSED: Verdict("warn", N_("This mail is waiting because sending is paused."),
        Reply.DELAYED, N_("It goes out once someone resumes sending, and fails if nobody has by "
        "%(deadline)s."), Button.SEE_PAUSES),
    Phase.NO_WORKER: Verdict("warn", N_("This mail is waiting because no worker is running."),
        Reply.DELAYED, N_("Tell an engineer. It goes out once a worker is back, and fails if none "
        "is by %(deadline)s."), Button.SEE_OVERVIEW),
    Phase.PROVIDER_BLOCKED: Verdict("warn",
        N_("This mail is waiting because our mail provider is not taking mail at the moment."),
        Reply.DELAYED, N_("It goes out by itself once the provider works again, and fails if that "
        "is after %(deadline)s."), Button.SEE_OVERVIEW),
    Phase.DOMAIN_BLOCKED: Verdict("warn",
        N_("This mail is waiting because mail to its domain is being deferred at the moment."),
        Reply.DELAYED, N_("It goes out by itself once that domain takes mail again, and fails if "
        "that is after %(deadline)s.")),
    Phase.WILL_BE_STOPPED: Verdict("warn",
        N_("This mail is waiting, but its address has been suppressed since it was requested."),
        Reply.STOPPED, N_("It will be cancelled when its turn comes, unless the suppression is "
        "lifted first."), Button.SEE_SUPPRESSION),
    Phase.OVERDUE: Verdict("warn",
        N_("This mail was not sent: it was still waiting at its deadline, %(deadline)s."),
        Reply.NOT_SENT, N_("A worker will mark it as failed."), Button.SEE_OVERVIEW),
    Status.PROCESSING: Verdict("info", STATES[Status.PROCESSING].sentence,
        Reply.ON_ITS_WAY, N_("That usually takes a few seconds.")),
    Phase.IN_DOUBT: Verdict("warn", PROBABLY_DELIVERED, Reply.PROBABLY_DELIVERED,
        N_("We are finding out from our mail provider, in a way that cannot send it twice.")),
    Phase.CANCELLING: Verdict("info",
        N_("This mail was already being handed to our mail provider when it was cancelled."),
        Reply.ON_ITS_WAY, N_("It is cancelled only if this attempt fails.")),
    Phase.STALLED: Verdict("warn", N_("The worker that was sending this mail has stopped."),
        Reply.DELAYED, N_("Another worker takes it over. If this stays for more than a minute, "
        "tell an engineer."), Button.SEE_OVERVIEW),

    Status.SENT: Verdict("ok", N_("Our mail provider accepted this mail on %(sent)s."),
        Reply.SENT, N_("We have no word on whether it reached the inbox. If it is missing, ask "
        "the person to look in their spam folder."), Button.COPY),
    Phase.DEFERRED: Verdict("warn", N_("Our mail provider accepted this mail on %(sent)s, and last "
        "said that it is still trying to deliver it."),
        Reply.DEFERRED, N_("The person's mail server is slow to take it, which can last for days."),
        Button.COPY, N_("If you send it again, they may get both.")),
    Delivery.DELIVERED: Verdict("ok",
        N_("This mail was sent on %(sent)s, and delivered to the person's mail server."),
        Reply.DELIVERED, N_("If it is missing, a filter on their side has it: ask them to look in "
        "spam, or to ask whoever runs their mail."), Button.COPY),
    Delivery.BOUNCED: Verdict("bad", _BOUNCED,
        Reply.ADDRESS_REFUSED, _ASK_FOR_ANOTHER, Button.COPY),
    Phase.SOFT_BOUNCED: Verdict("bad", _BOUNCED,
        Reply.MAIL_REFUSED, N_("It will not be tried again. The timeline has the server's words."),
        Button.COPY, N_("Send it again once the cause is fixed.")),
    Delivery.WITHHELD: Verdict("bad",
        N_("Our mail provider accepted this mail on %(sent)s, but then did not send it on."),
        Reply.NOT_SENT, N_("The address is usually on the provider's own do-not-send list."),
        Button.COPY, N_("Have it removed there before you send again.")),
    Delivery.COMPLAINED: Verdict("warn",
        N_("This mail was sent on %(sent)s and arrived, and the person marked it as spam."),
        Reply.MARKED_AS_SPAM, N_("Send nothing more to this address unless they ask for it.")),

    Reason.EXHAUSTED: Verdict("bad", FAILED, Reply.NOT_SENT, "",
        Button.REQUEUE, N_("Requeue once the provider or the mailbox works again.")),
    Reason.EXPIRED: Verdict("bad", FAILED, Reply.NOT_SENT, "", Button.REQUEUE,
        N_("See that a worker runs and nothing is paused, then requeue what is still of use.")),
    Reason.UNKNOWN_OUTCOME: Verdict("warn", PROBABLY_DELIVERED, Reply.PROBABLY_DELIVERED, "",
        Button.REQUEUE, N_("Requeue only if the person cannot find it, in spam either.")),
    Reason.BAD_ADDRESS: Verdict("bad", FAILED, Reply.ADDRESS_REFUSED, _ASK_FOR_ANOTHER,
        Button.REQUEUE, N_("Requeue only if the address works now.")),
    Reason.REJECTED: Verdict("bad", FAILED, Reply.MAIL_REFUSED, "", Button.REQUEUE,
        N_("Read the reply: unless its cause is fixed, a requeue fails the same way.")),
    Reason.RENDER_ERROR: Verdict("bad", FAILED, Reply.NOT_SENT, N_("Tell an engineer."),
        Button.REQUEUE, N_("Requeue once they have fixed it.")),

    Reason.SUPPRESSED: Verdict("", CANCELLED, Reply.STOPPED, "",
        Button.COPY, N_("The suppression is gone, so it can be sent anew.")),
    Reason.UNSUBSCRIBED: Verdict("", CANCELLED, Reply.UNSUBSCRIBED, _NOTHING_TO_DO),
    Reason.SUPERSEDED: Verdict("", CANCELLED, Reply.CANCELLED,
        N_("The newer mail is for another address, such as one that the person corrected.")),
    Reason.NO_LONGER_NEEDED: Verdict("", CANCELLED, Reply.NOT_NEEDED,
        N_("Nothing needs doing: the person had confirmed the address or changed the password.")),
    Reason.NOT_ALLOWED: Verdict("", CANCELLED, Reply.CANCELLED,
        N_("That is usual on a test site. An engineer can add it to MAIL_ALLOWED_RECIPIENTS.")),
    Reason.ERASED: Verdict("", CANCELLED, Reply.CANCELLED, _NOTHING_TO_DO),
    Reason.BY_STAFF: Verdict("", CANCELLED, Reply.CANCELLED, "",
        Button.COPY, N_("If it is still wanted, it can be sent anew.")),
    Reason.BY_API: Verdict("", CANCELLED, Reply.CANCELLED, N_("If it is still wanted, the "
        "application has to ask for it again, with a new dedupe key or with “replace”.")),
}

LINKS = {
    LinkFate.WORKS: N_("Its link has not been used, and works until %(at)s."),
    LinkFate.USED: N_("Its link was used on %(at)s, and works only once."),
    LinkFate.EXPIRED: N_("Its link ran out on %(at)s, unused."),
    LinkFate.ENDED: N_("Its link stopped working on %(at)s, when the address was confirmed or the "
        "password changed through another link."),
}
# fmt: on
