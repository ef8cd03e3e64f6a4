"""For each situation: what happened, what to do, the button that does it, and the reply."""

from enum import StrEnum, auto
from typing import NamedTuple

from app.base.languages import N_
from app.base.vocabulary import Delivery, NamedBy, Reason, SkipReason, Status
from app.dashboard.support.replies import Reply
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
DISMISSED = N_("This mail was not sent: it failed, and was dismissed on %(ended)s.")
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
    Reason.UNSUBSCRIBED: Verdict("", CANCELLED, Reply.STOPPED, _NOTHING_TO_DO),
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
    LinkFate.ENDED: N_("Its link stopped working on %(at)s, when another link was used or the "
        "signup was moved to another address."),
}
NO_REPORTS = N_("We would not hear of a bounce. To change that, an engineer can set up the "
    "provider's webhook, set BOUNCE_MAILBOX_URL, or post returned mail to /api/v1/bounces.")
UNKNOWN_LINK = N_("We cannot know how long a link or code in it lasts. It was asked for on "
    "%(asked)s, and sent on %(sent)s.")

NAMED_BY = {
    NamedBy.CALLER: N_("The application named its kind, %(kind)s."),
    NamedBy.RULE: N_("A match rule of the kind %(kind)s named it."),
    NamedBy.GUESS: N_("Nobody named it, and we guessed its kind: %(kind)s."),
    NamedBy.NONE: N_("No header, rule or guess named its kind, so it is unnamed."),
}

# For a request that made no mail: why, and the reply.
SKIPPED: dict[SkipReason, tuple[str, Reply | None]] = {
    SkipReason.DUPLICATE: (N_("The same mail had already been requested, so no second was made."),
        None),
    SkipReason.KEY_CONFLICT: (N_("It used another mail's dedupe key with different content, and "
        "was refused. Tell an engineer."), Reply.REQUEST_FAILED),
    SkipReason.INVALID: (N_("The application's request had a missing or unusable field, and was "
        "refused. Tell an engineer."), Reply.REQUEST_FAILED),
    SkipReason.RATE_LIMITED: (N_("There had been too many requests. They can try again later."),
        Reply.TOO_OFTEN),
    SkipReason.NO_ACCOUNT: (N_("This address had no account. They may have signed up with "
        "another."), Reply.NO_ACCOUNT),
    SkipReason.ALREADY_VERIFIED: (N_("The address was already confirmed, so they can just log in."),
        Reply.ALREADY_CONFIRMED),
}
# By a refusal's code. What its caller was told is stored in English alone.
REFUSED = {
    "bad_address": N_("An address is not valid."),
    "bad_variable": N_("A value that the template needs is missing or unusable."),
    "missing_field": N_("A field is missing."),
    "unknown_field": N_("There is no such field."),
    "unknown_kind": N_("There is no such kind."),
    "invalid_message": N_("The message cannot be read."),
    "reserved_header": N_("It sets a header that is our own."),
    "sender_not_allowed": N_("Its sender is not on one of our domains."),
    "too_large": N_("It is too large."),
    "too_many": N_("It has too many recipients or parts."),
}
# fmt: on
