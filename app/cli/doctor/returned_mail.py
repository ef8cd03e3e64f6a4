"""The doctor's checks of the way back: the return path, and the mailbox that it leads to."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from app.base.settings import Settings
from app.base.vocabulary import Stage
from app.cli.doctor.services import Finding, Level
from app.content.filters import one_line
from app.feedback.returned.mailbox import MailboxError, opened
from app.feedback.sources import return_path
from app.providers.registry import transport_for

_LONGEST_WAIT = 10


def check_returned_mail(settings: Settings) -> Iterator[Finding]:
    sender = return_path(settings, f"job_{0:032}")
    for provider in settings.providers:
        if sender and provider.transport == "smtp":
            with closing(transport_for(replace(provider, timeout=_LONGEST_WAIT))) as transport:
                outcome = transport.probe(sender).without(provider.password_forms)
            if outcome.stage is Stage.MAIL:
                text = one_line(f"{provider.place} refuses the return path: {outcome.reply}")
                yield Finding(
                    Level.FAIL, "Bounces", text, "Allow it there, or unset MAIL_RETURN_PATH."
                )
    if not settings.bounce_mailbox_url:
        return
    try:
        with opened(settings.bounce_mailbox_url, _LONGEST_WAIT) as (_, count):
            text = f"The mailbox can be read. Mails in it: {count:,}."
    except MailboxError as error:
        text = one_line(f"The mailbox cannot be read: {error}")
        yield Finding(Level.FAIL, "Bounces", text, "Check BOUNCE_MAILBOX_URL.")
    else:
        yield Finding(Level.OK, "Bounces", text)
