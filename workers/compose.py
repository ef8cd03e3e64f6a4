"""Turns a job into the mail that a provider takes. Every attempt gives the same bytes."""

from collections.abc import Mapping
from email.utils import format_datetime

from sqlalchemy import Engine

from app.base.setting_types import split_sender
from app.base.settings import ProviderSettings
from app.base.vocabulary import NamedBy
from app.content import mime
from app.content.kinds import Priority
from app.feedback.sources import return_path
from app.feedback.tokens import unsubscribe_url
from app.mime.headers import Mailbox, head_of, without
from app.outbox import messages
from app.outbox.attempts import ClaimedJob
from app.providers.interface import Mail
from app.runtime.installation import Runtime


def compose(
    runtime: Runtime,
    engine: Engine,
    job: ClaimedJob,
    secrets: Mapping[str, str],
    provider: ProviderSettings,
) -> Mail:
    renderer, reply_to = runtime.outbox.renderer, runtime.settings.mail_reply_to
    kind = renderer.kinds.get(job.kind)
    own_sender = Mailbox(*split_sender((kind and kind.sender) or provider.default_sender))
    unsubscribe = unsubscribe_url(runtime.settings, job) if job.unsubscribable else None
    # Each is added unless the caller's message has it.
    ours: dict[str, str | list[Mailbox] | None] = {
        "From": [own_sender],
        "Date": format_datetime(job.first_attempt_at),
        "Message-ID": job.message_id,
        "X-Acuse-Job": job.id,
        "List-Unsubscribe": unsubscribe and f"<{unsubscribe}>",
        "List-Unsubscribe-Post": unsubscribe and "List-Unsubscribe=One-Click",
    }
    if job.template_version:
        ours["Reply-To"] = reply_to and [Mailbox(*split_sender(reply_to))]
        # It keeps out-of-office replies away (RFC 3834).
        ours["Auto-Submitted"] = "auto-generated"
        # Gmail folds no mails into one thread when they differ in this.
        ours["X-Entity-Ref-ID"] = job.id

    if job.group_id is None:
        message, sender = mime.message(ours | {"To": job.recipient}, mime.TEMPLATE_PLACE), None
    else:
        with engine.connect() as conn:
            message, sender = messages.load(conn, runtime.outbox.vault, job.group_id)
        message = _with_headers(message, ours, job.message_id)

    if job.template_version:
        values = job.variables | dict(secrets)
        rendered = renderer.render(
            job.kind, job.template_version, job.locale, values, unsubscribe, job.created_at
        )
        body = mime.body(rendered.text, rendered.html)
        subject = mime.headers({"Subject": rendered.subject})
        message = subject + message.replace(mime.TEMPLATE_PLACE, body, 1)
    return Mail(
        job.id,
        sender or own_sender.address,
        job.recipient,
        job.message_id,
        message,
        # Unnamed mail may be a reset, in words that no guess knows.
        is_private=bool(secrets or (kind and kind.private) or job.named_by is NamedBy.NONE),
        is_account_mail=job.priority == Priority.CRITICAL and not job.unsubscribable,
        is_bulk=job.priority == Priority.BULK,
        return_path=return_path(runtime.settings, job.id),
    )


def _with_headers(message: bytes, ours: mime.Headers, message_id: str) -> bytes:
    if head_of(message).get("Message-ID", message_id) != message_id:
        # A copy has a Message-ID of its own, with which the caller's signature cannot hold.
        message = without(message, {"message-id", "dkim-signature"})
    given = head_of(message)
    added = {name: ours[name] for name in ours if name not in given}
    if "List-Unsubscribe" in given:
        # Only the app knows whether its own link takes a one-click POST.
        added.pop("List-Unsubscribe-Post", None)
    return mime.headers(added) + message
