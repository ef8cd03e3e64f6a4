"""Turns a job into the mail that a provider takes."""

from collections.abc import Mapping

from app.content import mime
from app.dispatch.runtime import Runtime
from app.feedback.tokens import unsubscribe_url
from app.outbox.attempts import ClaimedJob
from app.providers.interface import Mail
from app.settings import ProviderSettings, split_sender


def compose(
    runtime: Runtime, job: ClaimedJob, secrets: Mapping[str, str], provider: ProviderSettings
) -> Mail:
    # Auto-Submitted keeps out-of-office replies away (RFC 3834).
    headers = {"X-Acuse-Job": job.id, "Auto-Submitted": "auto-generated"}
    unsubscribe = None
    if job.unsubscribable:
        unsubscribe = unsubscribe_url(runtime.settings, job)
        headers["List-Unsubscribe"] = f"<{unsubscribe}>"
        headers["List-Unsubscribe-Post"] = "List-Unsubscribe=One-Click"
    renderer = runtime.outbox.renderer
    rendered = renderer.render(
        job.kind, job.template_version, job.locale, job.variables | dict(secrets), unsubscribe
    )
    sender = renderer.kinds[job.kind].sender or provider.default_sender
    encoded = mime.encode(
        rendered,
        sender=sender,
        recipient=job.recipient,
        reply_to=runtime.settings.mail_reply_to,
        message_id=job.message_id,
        headers=headers,
    )
    return Mail(job.id, split_sender(sender)[1], job.recipient, job.message_id, encoded)
