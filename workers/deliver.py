"""The RQ job: claim, render, send, record; most urgent first, until nothing is due."""

import threading
import time
from dataclasses import dataclass, field, replace

import structlog

from app.addresses.normal_form import mask
from app.content.rendering import RenderError
from app.db import DATABASE_AWAY
from app.dispatch.breaker import Contact
from app.dispatch.claims import Assignment
from app.dispatch.runtime import Runtime
from app.dispatch.wakeups import Wakeup
from app.outbox.attempts import Attempt, ClaimedJob
from app.outbox.messages import MessageGone
from app.outbox.vault import SecretsUnreadable
from app.providers.interface import Mail, Outcome, Transport
from app.providers.registry import transport_for
from app.settings import ProviderSettings
from app.vocabulary import Ending
from workers.compose import compose
from workers.shared_commits import SharedCommits

# An RQ job then ends and leaves a successor, so that RQ's own heartbeat keeps going.
TURN_SECONDS = 10
_SENDER_RULES = ("sender_refused", "sender_unproven")

log = structlog.get_logger()
this_thread = threading.local()


@dataclass
class SendingContext:
    """What one sending thread works with."""

    runtime: Runtime
    commits: SharedCommits
    actor: str
    stopping: threading.Event
    # By the provider's role.
    transports: dict[str, Transport] = field(init=False)
    is_busy: bool = False

    def __post_init__(self) -> None:
        self.transports = {p.role: transport_for(p) for p in self.runtime.settings.providers}


def deliver_due() -> None:
    context: SendingContext | None = getattr(this_thread, "context", None)
    if context is None:
        raise RuntimeError("These jobs run under `acuse worker`, not under `rq worker`.")
    turn_ends = time.monotonic() + TURN_SECONDS
    while not context.stopping.is_set():
        if time.monotonic() > turn_ends:
            context.runtime.wakeups.send([Wakeup("successor", context.actor)])
            return
        match context.commits.claim():
            case None:
                return
            case Assignment() as assignment:
                context.is_busy = True
                _carry_out(context, assignment)
                context.is_busy = False
            case seconds:
                context.stopping.wait(min(seconds, TURN_SECONDS))


def _carry_out(context: SendingContext, assignment: Assignment) -> None:
    job, provider = assignment.job, assignment.provider
    transport = context.transports[provider.role]
    started = time.monotonic()
    if job is None:
        outcome = transport.probe().without(provider.password_forms)
    else:
        outcome = _render_and_send(context, job, provider)
    duration_ms = round((time.monotonic() - started) * 1000)
    if outcome.is_provider_fault:
        transport.close()
    _record(context, assignment, outcome, duration_ms)


def _render_and_send(
    context: SendingContext, job: ClaimedJob, provider: ProviderSettings
) -> Outcome:
    secrets: dict[str, str] = {}
    try:
        secrets = context.runtime.outbox.vault.open(job.secrets)
        mail = compose(context.runtime, context.commits.engine, job, secrets, provider)
    except (RenderError, SecretsUnreadable, MessageGone) as error:
        outcome = Outcome(Ending.BROKEN, str(error))
    except DATABASE_AWAY:
        outcome = Outcome(Ending.INTERRUPTED, "The worker could not read the stored message.")
    except Exception as error:
        outcome = _raised(Ending.BROKEN, error)
    else:
        outcome = _send(context, job, mail, context.transports[provider.role])
        if outcome.rule in _SENDER_RULES and mail.sender.lower() not in context.runtime.senders:
            # One caller's From says nothing of the provider, and no retry would mend it.
            outcome = replace(outcome, ending=Ending.MESSAGE)
    return outcome.without([*secrets.values(), *provider.password_forms])


def _send(context: SendingContext, job: ClaimedJob, mail: Mail, transport: Transport) -> Outcome:
    is_marked = False

    def hand_over() -> bool:
        nonlocal is_marked
        is_marked = context.commits.mark_handing_over(job.lease)
        return is_marked

    try:
        return transport.send(mail, hand_over)
    except Exception as error:
        return _raised(Ending.UNKNOWN if is_marked else Ending.PROVIDER, error)


def _raised(ending: Ending, error: Exception) -> Outcome:
    # No traceback in the log: its last line could quote a secret.
    return Outcome(ending, f"The worker raised {type(error).__name__}: {error}")


def _record(
    context: SendingContext, assignment: Assignment, outcome: Outcome, duration_ms: int
) -> None:
    job, role = assignment.job, assignment.provider.role
    contact = None
    if outcome.is_provider_fault or assignment.is_probe or assignment.is_suspect:
        contact = Contact(role, assignment.is_probe, outcome, job.id if job else None)
    if job is None:
        context.commits.report(None, contact)
        return
    context.commits.report(Attempt(job.lease, outcome, context.actor, role, duration_ms), contact)
    is_sent = outcome.ending is Ending.ACCEPTED
    (log.info if is_sent else log.warning)(
        "sent" if is_sent else "not_sent",
        job_id=job.id,
        kind=job.kind,
        attempt=job.attempts,
        to=mask(job.recipient),
        provider=role,
        ending=outcome.ending.value,
        reply=outcome.reply,
        duration_ms=duration_ms,
    )
