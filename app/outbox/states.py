"""A job's state in plain words, for every page, command and refusal that tells of it."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from app.base.languages import N_
from app.base.vocabulary import Delivery, Ending, Reason, Status
from app.outbox.models import Job
from app.providers.replies.causes import Cause

State = Status | Reason | Delivery


class Words(NamedTuple):
    label: str
    sentence: str = ""


# A reason's sentence gives the cause alone: an earlier attempt may have arrived even so.
# fmt: off
STATES: dict[State, Words] = {
    Status.PENDING: Words(N_("Pending"), N_("This mail is already waiting to be sent.")),
    Status.PROCESSING: Words(N_("Sending"), N_("This mail is being sent right now.")),
    Status.SENT: Words(N_("Sent"), N_("This mail has already been sent.")),
    Status.FAILED: Words(N_("Failed"), N_("This mail has failed and is waiting for review.")),
    Status.CANCELLED: Words(N_("Cancelled"), N_("This mail has already been cancelled.")),
    Reason.EXHAUSTED: Words(N_("Retries exhausted"), N_("No retry was left.")),
    Reason.EXPIRED: Words(N_("Expired"), N_("It was kept waiting until its deadline had passed.")),
    Reason.UNKNOWN_OUTCOME: Words(N_("Unknown outcome"),
        N_("No answer from our mail provider is on record. It was probably delivered.")),
    Reason.BAD_ADDRESS: Words(N_("Bad address"), N_("The mail server refused the address.")),
    Reason.REJECTED: Words(N_("Rejected"), N_("The mail server refused the mail itself.")),
    Reason.RENDER_ERROR: Words(N_("Could not be built"),
        N_("A fault on our side kept the mail from being put together.")),
    Reason.SUPPRESSED: Words(N_("Suppressed"), N_("The address was on our do-not-send list.")),
    Reason.UNSUBSCRIBED: Words(N_("Marketing stopped"),
        N_("The address was on our do-not-send list for marketing mail.")),
    Reason.SUPERSEDED: Words(N_("Superseded"), N_("A newer mail took its place.")),
    Reason.NO_LONGER_NEEDED: Words(N_("No longer needed"), N_("It was no longer needed.")),
    Reason.NOT_ALLOWED: Words(N_("Not allowed"), N_("This site only mails a list of addresses.")),
    Reason.ERASED: Words(N_("Erased"), N_("This person's data was erased.")),
    Reason.BY_STAFF: Words(N_("By staff"), N_("A member of staff cancelled or dismissed it.")),
    Reason.BY_API: Words(N_("By the application"), N_("The application took it back.")),
    Delivery.DELIVERED: Words(N_("Delivered"), N_("The person's mail server took it.")),
    Delivery.BOUNCED: Words(N_("Bounced"), N_("A mail server sent it back.")),
    Delivery.WITHHELD: Words(N_("Withheld"), N_("Our mail provider did not send it on.")),
    Delivery.COMPLAINED: Words(N_("Marked as spam"), N_("The person marked it as spam.")),
}
# fmt: on


def state_of(job: Job) -> State:
    """The provider's word comes first: it can report on a mail that was dismissed in doubt."""
    return job.delivery or job.reason or job.status


def is_unconfirmed(job: Job) -> bool:
    """An attempt may have been delivered, and nothing since says how it went."""
    is_settled = job.status is Status.SENT or job.delivery or job.reason is Reason.BAD_ADDRESS
    return job.maybe_sent and not is_settled


def is_probably_delivered(job: Job, attempts: Iterable[Mapping[str, Any]] = ()) -> bool:
    """A provider's 5xx may hide a mail that it took, but mostly does not.

    The job's row tells only of its last attempt. `attempts` are the details of its events.
    """
    facts = {one.get(name) for one in attempts for name in ("rule", "ending")}
    facts |= {job.last_rule, job.last_ending}
    only_erred = Cause.PROVIDER_ERROR in facts and Ending.UNKNOWN not in facts
    return is_unconfirmed(job) and not only_erred
