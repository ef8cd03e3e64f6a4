"""What happened and what comes next, for each situation. `{time}` is shown in the reader's zone."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum, auto

from app.dashboard.support.situations import Phase, Situation
from app.providers.replies import verdicts
from app.vocabulary import Delivery, Ending, Reason


@dataclass(frozen=True)
class Line:
    """A sentence. A page puts `at` in the place of `{time}`."""

    text: str
    at: datetime | None = None


class Action(StrEnum):
    REQUEUE = auto()
    SEND_NOW = auto()
    CANCEL = auto()
    COPY = auto()
    FRESH_LINK = auto()
    SEE_SUPPRESSION = auto()
    SEE_NEWER = auto()
    SEE_OVERVIEW = auto()
    SEE_PAUSES = auto()


@dataclass(frozen=True)
class Telling:
    happened: str
    next: str
    action: Action | None = None
    # The job's column that holds `{time}`.
    time: str = "ended_at"


_BOUNCED = "This mail was sent on {time}, but it bounced: the person's mail server refused it."

# fmt: off
TELLINGS: dict[Situation, Telling] = {
    Phase.QUEUED: Telling(
        "This mail is in the queue, waiting for its turn.",
        "It goes out as soon as the mail ahead of it has, usually within seconds."),
    Phase.SCHEDULED: Telling(
        "This mail is scheduled for {time}.",
        "It will go out then by itself.",
        Action.SEND_NOW, "next_attempt_at"),
    Phase.RETRYING: Telling(
        "This mail has not gone out yet, and will be tried again.",
        "The next attempt starts by itself on {time}.",
        Action.SEND_NOW, "next_attempt_at"),
    Phase.PAUSED: Telling(
        "This mail is waiting because sending is paused.",
        "It goes out once someone resumes sending, and fails if nobody has by {time}.",
        Action.SEE_PAUSES, "deadline_at"),
    Phase.NO_WORKER: Telling(
        "This mail is waiting because no worker is running to send it.",
        "Tell an engineer. It goes out once a worker is back, and fails if none is by {time}.",
        Action.SEE_OVERVIEW, "deadline_at"),
    Phase.PROVIDER_BLOCKED: Telling(
        "This mail is waiting because our mail provider is not taking mail at the moment.",
        "It goes out by itself once the provider works again, and fails if that is after {time}.",
        Action.SEE_OVERVIEW, "deadline_at"),
    Phase.WILL_BE_STOPPED: Telling(
        "This mail is waiting, but its address has been suppressed since it was requested.",
        "It will be cancelled when its turn comes, unless the suppression is lifted first.",
        Action.SEE_SUPPRESSION),
    Phase.OVERDUE: Telling(
        "This mail was not sent: it was still waiting at its deadline, {time}.",
        "A worker will mark it as failed, and it can then be requeued.",
        Action.SEE_OVERVIEW, "deadline_at"),
    Phase.SENDING: Telling(
        "This mail is being sent right now.",
        "That usually takes a few seconds."),
    Phase.CANCELLING: Telling(
        "This mail was already being handed to our mail provider when it was cancelled.",
        "It is cancelled only if this attempt fails."),
    Phase.STALLED: Telling(
        "The worker that was sending this mail has stopped.",
        "Another worker takes it over. If this stays for more than a minute, tell an engineer.",
        Action.SEE_OVERVIEW),

    Phase.ACCEPTED: Telling(
        "Our mail provider accepted this mail on {time}.",
        "We have no word on whether it reached the inbox. If it is missing, ask the person to "
        "look in their spam folder.",
        Action.COPY, "sent_at"),
    Phase.DEFERRED: Telling(
        "Our mail provider accepted this mail on {time}, and last said that it is still trying "
        "to deliver it.",
        "The person's mail server is slow to take it, which can last for days. If you send it "
        "again, they may get both.",
        Action.COPY, "sent_at"),
    Delivery.DELIVERED: Telling(
        "This mail was sent on {time}, and delivered to the person's mail server.",
        "If it is missing, a filter on their side has it: ask them to look in spam, or to ask "
        "whoever runs their mail.",
        Action.COPY, "sent_at"),
    Delivery.BOUNCED: Telling(
        _BOUNCED,
        "It will not be tried again. Check the spelling with the person, or ask for another "
        "address.",
        Action.COPY, "sent_at"),
    Phase.SOFT_BOUNCED: Telling(
        _BOUNCED,
        "It will not be tried again. Send it again once the cause is fixed; the timeline has the "
        "server's own words.",
        Action.COPY, "sent_at"),
    Delivery.WITHHELD: Telling(
        "Our mail provider accepted this mail on {time}, but then did not send it on.",
        "The address is usually on the provider's own do-not-send list. Have it removed there "
        "before you send again.",
        Action.COPY, "sent_at"),
    Delivery.COMPLAINED: Telling(
        "This mail was sent on {time} and arrived, and the person marked it as spam.",
        "Send nothing more to this address unless they ask for it.",
        None, "sent_at"),

    Reason.EXHAUSTED: Telling(
        "This mail was not sent: we kept trying, and gave up on {time}.",
        "It waits for a person. Requeue it once the cause is fixed.",
        Action.REQUEUE),
    Reason.EXPIRED: Telling(
        "This mail was not sent: it was still waiting at its deadline, {time}.",
        "It waits for a person. Requeue it if it is still of use.",
        Action.REQUEUE, "deadline_at"),
    Reason.UNKNOWN_OUTCOME: Telling(
        "This mail was probably delivered: we handed it over on {time}, but no answer came.",
        "Ask the person to look for it, in spam too, and requeue it only if it is not there.",
        Action.REQUEUE, "handed_over_at"),
    Reason.BAD_ADDRESS: Telling(
        "This mail was not sent: the mail server refused the address.",
        "It waits for a person. Requeue it only if the address works now.",
        Action.REQUEUE),
    Reason.REJECTED: Telling(
        "This mail was not sent: the mail server refused the mail itself.",
        "It waits for a person. Requeue it once the cause is fixed.",
        Action.REQUEUE),
    Reason.RENDER_ERROR: Telling(
        "This mail was not sent: a fault on our side kept it from being put together.",
        "Tell an engineer, and requeue it once they have fixed it.",
        Action.REQUEUE),

    Reason.SUPPRESSED: Telling(
        "This mail was not sent, because its address was on our do-not-send list.",
        "It stays cancelled. Once the suppression is lifted, it can be sent anew.",
        Action.COPY),
    Reason.UNSUBSCRIBED: Telling(
        "This mail was not sent, because the person had unsubscribed from mail like it.",
        "Nothing needs doing. Mail about their account and payments still goes out."),
    Reason.SUPERSEDED: Telling(
        "This mail was cancelled, because a newer one took its place.",
        "The newer mail is the one to look at.",
        Action.SEE_NEWER),
    Reason.NO_LONGER_NEEDED: Telling(
        "This mail was cancelled, because it was no longer needed.",
        "Nothing needs doing: the person had confirmed their address or changed their password."),
    Reason.NOT_ALLOWED: Telling(
        "This mail was not sent, because this site only mails a list of allowed addresses.",
        "That is usual on a test site. An engineer can add it to MAIL_ALLOWED_RECIPIENTS."),
    Reason.ERASED: Telling(
        "This mail was cancelled, because the person's data was erased.",
        "Nothing needs doing."),
    Reason.BY_STAFF: Telling(
        "A member of staff cancelled this mail on {time}.",
        "It stays cancelled. If it is still wanted, it can be sent anew.",
        Action.COPY),
    Reason.BY_API: Telling(
        "The application that requested this mail cancelled it on {time}.",
        "It stays cancelled. If it is still wanted, the application has to ask for it again, "
        "with a new dedupe key or with “replace”."),
}
# fmt: on

# In the place of a sentence that says "not sent", for a job with an attempt of unknown outcome.
PROBABLY_DELIVERED = "This mail was probably delivered by an earlier attempt, which got no answer."

ENDINGS: dict[Ending, str] = {
    Ending.ACCEPTED: "Our mail provider accepted the mail.",
    Ending.RECIPIENT: "The server says that this address cannot receive mail.",
    Ending.MESSAGE: "The server refused this mail.",
    Ending.TEMPORARY: "The server had a passing problem.",
    Ending.THROTTLED: "Our mail provider asked us to slow down. Nothing is wrong with this mail.",
    Ending.PROVIDER: "Our mail provider could not be reached, or refused us.",
    Ending.UNKNOWN: "We handed the mail over and no answer came. It was probably delivered.",
    Ending.WORKER_DIED: "The worker stopped before it handed the mail over.",
    Ending.INTERRUPTED: "The worker was interrupted before it handed the mail over.",
    Ending.BROKEN: "The mail could not be put together from its template.",
}


def cause(ending: str | None, rule: str | None) -> str | None:
    """Why an attempt ended as it did: the reply's own rule if it has one, or else its class."""
    return verdicts.explain(rule or "") or (ENDINGS[Ending(ending)] if ending else None)
