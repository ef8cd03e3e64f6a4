"""The words that the database, the API and the pages share."""

from enum import StrEnum, auto

# Stands for a code, a secret or a link's path in text that is stored or shown.
HIDDEN = "[hidden]"


class Status(StrEnum):
    PENDING = auto()
    PROCESSING = auto()
    SENT = auto()
    FAILED = auto()
    CANCELLED = auto()


class Reason(StrEnum):
    # Why a job failed.
    EXHAUSTED = auto()
    EXPIRED = auto()
    UNKNOWN_OUTCOME = auto()
    BAD_ADDRESS = auto()
    REJECTED = auto()
    RENDER_ERROR = auto()
    # Why it was cancelled.
    SUPPRESSED = auto()
    UNSUBSCRIBED = auto()
    SUPERSEDED = auto()
    NO_LONGER_NEEDED = auto()
    NOT_ALLOWED = auto()
    ERASED = auto()
    BY_STAFF = auto()
    BY_API = auto()


class Ending(StrEnum):
    """How one attempt ended."""

    ACCEPTED = auto()
    # The five classes of failure.
    RECIPIENT = auto()
    MESSAGE = auto()
    TEMPORARY = auto()
    THROTTLED = auto()
    PROVIDER = auto()
    # The mail was handed over and no reply came.
    UNKNOWN = auto()
    # The lease ran out before the mail was handed over.
    WORKER_DIED = auto()
    # The worker let go before handing over: a shutdown, or the database was away.
    INTERRUPTED = auto()
    # The mail could not be rendered, or made the worker raise.
    BROKEN = auto()


class Stage(StrEnum):
    """The step of an attempt that a reply answered."""

    CONNECT = auto()
    AUTH = auto()
    MAIL = auto()
    RCPT = auto()
    DATA = auto()


CONNECTING = (Stage.CONNECT, Stage.AUTH)


class ListedAs(StrEnum):
    """Where a mail names a recipient."""

    TO = auto()
    CC = auto()
    BCC = auto()


class NamedBy(StrEnum):
    """Which step gave a mail its kind. The first that answers does."""

    CALLER = auto()
    RULE = auto()
    GUESS = auto()
    NONE = auto()


class Delivery(StrEnum):
    """What the provider reported after it accepted the mail."""

    DELIVERED = auto()
    BOUNCED = auto()
    WITHHELD = auto()
    COMPLAINED = auto()


class EventType(StrEnum):
    QUEUED = auto()
    ATTEMPT_STARTED = auto()
    RETRY_SCHEDULED = auto()
    SENT = auto()
    FAILED = auto()
    CANCELLED = auto()
    REQUEUED = auto()
    MADE_DUE = auto()
    # To another version of its templates.
    MOVED = auto()
    # A reply or a proof that came when it could no longer change the status.
    LATE_REPLY = auto()
    SECRETS_WIPED = auto()
    # From the provider, or the recipient.
    DELIVERED = auto()
    DEFERRED = auto()
    BOUNCED = auto()
    WITHHELD = auto()
    COMPLAINED = auto()
    UNSUBSCRIBED = auto()
    RESUBSCRIBED = auto()


class SkipReason(StrEnum):
    """Why a request made no job."""

    DUPLICATE = auto()
    KEY_CONFLICT = auto()
    INVALID = auto()
    RATE_LIMITED = auto()
    NO_ACCOUNT = auto()
    ALREADY_VERIFIED = auto()


class Scope(StrEnum):
    """What a suppression stops."""

    ALL = auto()
    MARKETING = auto()


class SuppressionReason(StrEnum):
    BAD_ADDRESS = auto()
    HARD_BOUNCE = auto()
    COMPLAINT = auto()
    UNSUBSCRIBED = auto()
    MANUAL = auto()
    IMPORTED = auto()
