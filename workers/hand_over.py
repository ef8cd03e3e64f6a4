"""Gives one mail to a provider, or settles whether an earlier attempt already did."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import UTC, datetime

from app.base.settings import ProviderSettings
from app.base.vocabulary import Ending
from app.outbox.attempts import ClaimedJob
from app.outbox.doubt import KEY_LIFE, RequestKey
from app.providers.interface import Mail, Outcome, Remedy, Transport
from app.providers.registry import remedy_of
from app.providers.replies.causes import Cause

CANNOT_ASK = Outcome(
    Ending.UNKNOWN,
    "No reply came, and since then the provider's settings have changed or its key has expired.",
    rule=Cause.CANNOT_ASK.value,
)
WITHDRAWN = Outcome(
    Ending.INTERRUPTED,
    "It was not handed over: the job was cancelled, held back, expired or taken over.",
)


def provider_to_ask(
    job: ClaimedJob, providers: Iterable[ProviderSettings]
) -> ProviderSettings | None:
    """For a job in doubt: the one that got its request, if it can still tell."""
    assert job.doubt_since
    if job.request_key is None:
        return None
    key = RequestKey.parse(job.request_key)
    # This machine's clock will do: KEY_LIFE has an hour to spare.
    if key.remedy is Remedy.REPEAT and datetime.now(UTC) - job.doubt_since > KEY_LIFE:
        return None
    return next((provider for provider in providers if provider.account == key.account), None)


def hand_over(
    job: ClaimedJob,
    mail: Mail,
    provider: ProviderSettings,
    transport: Transport,
    mark: Callable[[str | None], bool | None],
) -> Outcome:
    """`mark` commits the handing-over mark, with the request's key."""
    key = _key_for(job, provider)
    is_marked: bool | None = None

    def marked() -> bool:
        nonlocal is_marked
        is_marked = mark(key and str(key))
        return bool(is_marked)

    try:
        if key and key.remedy is Remedy.LOOK_UP and key.attempt < job.attempts:
            found = transport.look_up(mail)
            if job.doubt_since or found.ending is Ending.ACCEPTED:
                return found
            # The retry of a 5xx. A miss proves nothing, so this is a second request.
            key = key._replace(attempt=job.attempts)
        outcome = transport.send(replace(mail, request_key=str(key)) if key else mail, marked)
    except Exception as error:
        return raised(Ending.UNKNOWN if is_marked else Ending.PROVIDER, error)
    if is_marked is False:
        return WITHDRAWN
    is_repeat = job.doubt_since and outcome.ending is Ending.ACCEPTED
    return replace(outcome, rule=Cause.REPEATED.value) if is_repeat else outcome


def _key_for(job: ClaimedJob, provider: ProviderSettings) -> RequestKey | None:
    if job.request_key and (kept := RequestKey.parse(job.request_key)).account == provider.account:
        return kept
    remedy = remedy_of(provider)
    return RequestKey(job.id, job.attempts, remedy, provider.account) if remedy else None


def raised(ending: Ending, error: Exception) -> Outcome:
    # No traceback in the log: its last line could quote a secret.
    return Outcome(ending, f"The worker raised {type(error).__name__}: {error}")
