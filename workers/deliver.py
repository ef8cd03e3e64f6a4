"""The RQ job: claim, render, send, record; most urgent first, until nothing is due."""

import threading
import time
from dataclasses import dataclass, field, replace

import structlog
from flask import current_app

from app.addresses.normal_form import mask
from app.base.engines import DATABASE_AWAY
from app.base.settings import ProviderSettings
from app.base.vocabulary import Ending
from app.content.codes import codes_in_subject
from app.content.rendering import RenderError
from app.dispatch.breaker import Contact
from app.dispatch.holds import Mark
from app.dispatch.in_hand import Assignment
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
from workers.shared_commits import Report, SharedCommits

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
    stopping: threading.Event
    # By the provider's role.
    transports: dict[str, Transport] = field(init=False)

    def __post_init__(self) -> None:
        self.transports = {p.role: transport_for(p) for p in self.runtime.settings.providers}

    def close_connections(self) -> None:
        for transport in self.transports.values():
            transport.close()


def deliver_due() -> None:
    context: SendingContext | None = getattr(this_thread, "context", None)
    if context is None:
        raise RuntimeError("These jobs run under `acuse worker`, not under `rq worker`.")
    turn_ends = time.monotonic() + TURN_SECONDS
    while deliver_one(context):
        if time.monotonic() > turn_ends:
            wakeups_of(current_app).send([Wakeup("successor", context.commits.claims.actor)])
            return


def deliver_one(context: SendingContext) -> bool:
    """False when there was nothing to send."""
    assignment = context.commits.claim()
    if assignment is None:
        return False
    try:
        report = _carry_out(context, assignment)
    except BaseException:
        # Its lease now runs out. The sweeper tells from the mark whether the mail may have gone.
        context.commits.claims.in_hand.remove(assignment)
        raise
    context.commits.report(report)
    return True


def _carry_out(context: SendingContext, assignment: Assignment) -> Report:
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
        outcome = _render_and_send(context, job, provider, assignment.is_probe)
    duration_ms = round((time.monotonic() - started) * 1000)
    if provider and outcome.is_provider_fault:
        context.transports[provider.role].close()

    role, actor, attempt = provider.role if provider else None, context.commits.claims.actor, None
    if job:
        attempt = Attempt(job.lease, outcome, actor, role, duration_ms, assignment.is_probe)
        _log(job, attempt)
    return Report(assignment, attempt, _contact(assignment, role, outcome))


def _render_and_send(
    context: SendingContext, job: ClaimedJob, provider: ProviderSettings, is_probe: bool
) -> Outcome:
    def mark(request_key: str | None) -> bool | None:
        role = None if is_probe or job.doubt_since else provider.role
        return context.commits.mark_handing_over(Mark(job.lease, request_key, role))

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
        outcome = hand_over(job, mail, provider, context.transports[provider.role], mark)
        if outcome.rule in _SENDER_RULES and not _senders_of(mail) <= context.runtime.senders:
            outcome = _callers_sender_refused(outcome, provider)
        if outcome.ending is not Ending.ACCEPTED and not job.template_version:
            # A refusal may quote the subject, and with it a code.
            outcome = outcome.without(codes_in_subject(mail.mime))
    return outcome.without([*secrets.values(), *provider.password_forms])


def _senders_of(mail: Mail) -> set[str]:
    senders = [mail.sender, *addresses_in(head_of(mail.mime), "From")]
    return {*map(str.lower, senders)}


def _callers_sender_refused(outcome: Outcome, provider: ProviderSettings) -> Outcome:
    """One caller's From says nothing of the provider, and no retry there would mend it."""
    if provider.role == "fallback":
        rule = Cause.WAITS_FOR_PRIMARY.value
        return replace(outcome, ending=Ending.INTERRUPTED, rule=rule, blocks_for=None)
    return replace(outcome, ending=Ending.MESSAGE, blocks_for=None)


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


def _log(job: ClaimedJob, attempt: Attempt) -> None:
    if attempt.outcome == WITHDRAWN:
        log.info("withdrawn", job_id=job.id, kind=job.kind, attempt=job.attempts)
        return
    is_sent = attempt.outcome.ending is Ending.ACCEPTED
    (log.info if is_sent else log.warning)(
        "sent" if is_sent else "not_sent",
        job_id=job.id,
        kind=job.kind,
        attempt=job.attempts,
        to=mask(job.recipient),
        provider=attempt.provider,
        ending=attempt.outcome.ending.value,
        reply=attempt.outcome.reply,
        duration_ms=attempt.duration_ms,
    )
