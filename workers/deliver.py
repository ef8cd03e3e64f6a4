"""The RQ job: claim, render, send, record; most urgent first, until nothing is due."""

import threading
import time
from dataclasses import dataclass, field, replace
from functools import partial
from queue import SimpleQueue

import structlog
from flask import current_app

from app.addresses.normal_form import mask
from app.base.engines import DATABASE_AWAY
from app.base.settings import ProviderSettings
from app.base.vocabulary import Ending
from app.content.rendering import RenderError
from app.dispatch.breaker import Contact
from app.dispatch.claims import Assignment
from app.dispatch.stalls import Stalls
from app.dispatch.wakeups import Wakeup, wakeups_of
from app.mime.headers import addresses_in, head_of
from app.outbox.attempts import Attempt, ClaimedJob
from app.outbox.messages import MessageGone
from app.outbox.vault import SecretsUnreadable
from app.providers.interface import Mail, Outcome, Transport
from app.providers.registry import transport_for
from app.providers.replies.causes import Cause
from app.runtime.installation import Runtime
from workers.compose import compose
from workers.hand_over import CANNOT_ASK, WITHDRAWN, hand_over, provider_to_ask, raised
from workers.shared_commits import Answer, SharedCommits

# An RQ job then ends and leaves a successor, so that RQ's own heartbeat keeps going.
TURN_SECONDS = 10
_SENDER_RULES = ("sender_refused", "sender_unproven")
_LOOK_UPS = (Cause.FOUND, Cause.NOT_FOUND, Cause.LOOK_UP_FAILED)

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
    # A claim that was made before its RQ job began.
    early_claim: SimpleQueue[Answer] | None = None

    def __post_init__(self) -> None:
        self.transports = {p.role: transport_for(p) for p in self.runtime.settings.providers}

    def claim(self) -> Answer:
        claim, self.early_claim = self.early_claim or self.commits.claim(), None
        return claim.get()


def deliver_due() -> None:
    context: SendingContext | None = getattr(this_thread, "context", None)
    if context is None:
        raise RuntimeError("These jobs run under `acuse worker`, not under `rq worker`.")
    turn_ends = time.monotonic() + TURN_SECONDS
    while context.early_claim or not context.stopping.is_set():
        if time.monotonic() > turn_ends:
            wakeups_of(current_app).send([Wakeup("successor", context.actor)])
            return
        match context.claim():
            case None:
                return
            case Assignment() as assignment:
                _carry_out(context, assignment)
            case seconds:
                context.stopping.wait(min(seconds, TURN_SECONDS))


def deliver_past_a_jam(context: SendingContext, stalls: Stalls) -> None:
    """The spare connection takes other domains' mail, and only while all others are stalled."""
    while stalls.is_jammed() and isinstance(assignment := context.claim(), Assignment):
        _carry_out(context, assignment)
    if not stalls.is_jammed():
        for transport in context.transports.values():
            transport.close()


def _carry_out(context: SendingContext, assignment: Assignment) -> None:
    context.is_busy = True
    job = assignment.job
    provider: ProviderSettings | None = assignment.provider
    if job and job.doubt_since:
        # Even while it is blocked: any other provider would send a second copy.
        provider = provider_to_ask(job, context.runtime.settings.providers)
    started = time.monotonic()
    if provider is None:
        outcome = CANNOT_ASK
    elif job is None:
        outcome = context.transports[provider.role].probe().without(provider.password_forms)
    else:
        outcome = _render_and_send(context, job, provider)
    duration_ms = round((time.monotonic() - started) * 1000)
    if provider and outcome.is_provider_fault:
        context.transports[provider.role].close()
    _record(context, assignment, provider.role if provider else None, outcome, duration_ms)
    context.is_busy = False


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
        outcome = raised(Ending.BROKEN, error)
    else:
        mark = partial(context.commits.mark_handing_over, job.lease)
        outcome = hand_over(job, mail, provider, context.transports[provider.role], mark)
        if outcome.rule in _SENDER_RULES and not _senders_of(mail) <= context.runtime.senders:
            # One caller's From says nothing of the provider, and no retry would mend it.
            outcome = replace(outcome, ending=Ending.MESSAGE, blocks_for=None)
    return outcome.without([*secrets.values(), *provider.password_forms])


def _senders_of(mail: Mail) -> set[str]:
    senders = [mail.sender, *addresses_in(head_of(mail.mime), "From")]
    return {*map(str.lower, senders)}


def _contact(assignment: Assignment, role: str | None, outcome: Outcome) -> Contact | None:
    """What the breaker needs to hear about the provider that the job was assigned to."""
    job, assigned = assignment.job, assignment.provider.role
    if role != assigned:
        outcome = Outcome(Ending.INTERRUPTED)
    # A look-up does not show that the provider takes mail.
    clears_faults = assignment.is_suspect and outcome.rule not in _LOOK_UPS
    if outcome.is_provider_fault or assignment.is_probe or clears_faults:
        return Contact(assigned, assignment.is_probe, outcome, job.id if job else None)
    return None


def _record(
    context: SendingContext,
    assignment: Assignment,
    role: str | None,
    outcome: Outcome,
    duration_ms: int,
) -> None:
    job, contact = assignment.job, _contact(assignment, role, outcome)
    if job is None:
        context.commits.report(None, contact)
        return
    attempt = Attempt(job.lease, outcome, context.actor, role, duration_ms, assignment.is_probe)
    context.commits.report(attempt, contact)
    if outcome == WITHDRAWN:
        log.info("withdrawn", job_id=job.id, kind=job.kind, attempt=job.attempts)
        return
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
