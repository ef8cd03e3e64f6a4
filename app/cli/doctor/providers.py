"""The doctor's checks of one provider: over a worker's own transport, and its way back."""

import secrets
import socket
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from email.utils import formatdate

from flask import Request
from markupsafe import escape
from werkzeug.exceptions import HTTPException
from werkzeug.test import create_environ

from app.base.setting_types import split_sender
from app.base.settings import ProviderSettings, Settings
from app.base.vocabulary import Ending, Stage
from app.cli.doctor.services import Finding, Level
from app.content import mime
from app.content.filters import one_line
from app.mime.headers import Mailbox
from app.providers.authentication import UnusableSecret
from app.providers.interface import Mail, Outcome, Transport
from app.providers.registry import PROVIDERS, transport_for
from app.providers.replies.causes import Cause
from app.providers.replies.scrubbing import scrub
from app.providers.replies.verdicts import explain
from app.providers.smtp.connection import UNENCRYPTED
from app.runtime.installation import Runtime

_LONGEST_WAIT = 10

_SUBJECTS = {"primary": "Mail", "fallback": "Fallback", "bulk": "Bulk mail"}

# In each, {0} stands for the provider's prefix, such as MAIL_FALLBACK_.
_PLACE = "Check {0}SERVER and {0}PORT, and that this network lets that port out."
_ENCRYPTION = (
    "Check {0}USE_TLS and {0}USE_SSL against {0}PORT: 587 and 465 need neither. "
    "Only {0}USE_TLS=false lets a login travel unencrypted."
)
_CERTIFICATE = (
    "{0}SERVER must be a name on a trusted certificate: name a private CA in SSL_CERT_FILE. "
    "Only {0}USE_TLS=false does without."
)
_OAUTH = "Check {0}USERNAME and the {0}OAUTH_* settings."
_LOGIN = "Check {0}USERNAME and {0}PASSWORD."
_SENDER = "Check {0}DEFAULT_SENDER: the provider must have verified its address or domain."
_SANDBOX = " An account in a sandbox also needs the recipient verified."
_KEY = "Check {0}API_KEY, and that {0}API_URL is the account's region."
_KEYS = {
    "ses": "Check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION.",
    "mailgun": f"{_KEY} A domain's sending key is refused here too: it can send, but not look up.",
}

# A level, a finding and its remedy.
_Line = tuple[Level, str, str]


def check_provider(
    runtime: Runtime, provider: ProviderSettings, send_to: str | None
) -> Iterator[Finding]:
    subject = _SUBJECTS[provider.role]
    provider = replace(provider, timeout=min(provider.timeout, _LONGEST_WAIT))
    with closing(transport_for(provider)) as transport:
        for level, text, remedy in _try(runtime, provider, transport, send_to):
            text = text if level is Level.OK else one_line(scrub(text, provider.password_forms))
            yield Finding(level, subject, text, remedy.format(provider.prefix))


def _try(
    runtime: Runtime, provider: ProviderSettings, transport: Transport, send_to: str | None
) -> Iterator[_Line]:
    is_api = provider.transport == "http"
    place = provider.place if is_api else f"{provider.server}:{provider.port}"

    def failed(outcome: Outcome) -> _Line:
        remedy = (_api_remedy if is_api else _smtp_remedy)(provider, outcome)
        return Level.FAIL, f"{place}: {outcome.reply}", remedy

    try:
        if not is_api:
            # By itself first, to tell a wrong address from the wrong kind of encryption.
            socket.create_connection((provider.server, provider.port), provider.timeout).close()
    except (OSError, UnicodeError) as error:
        yield Level.FAIL, f"Cannot connect to {place}: {error}", _PLACE
        return
    outcome = transport.probe(split_sender(provider.default_sender)[1])
    if outcome.ending is not Ending.ACCEPTED:
        yield failed(outcome)
        return
    yield from (_api_works if is_api else _smtp_works)(provider, place, outcome)
    if not send_to:
        return
    if not runtime.outbox.allow_list.allows(send_to):
        remedy = "Add it to MAIL_ALLOWED_RECIPIENTS, or give another to --send-to."
        yield Level.FAIL, f"No test mail was sent: {send_to} is not allowed.", remedy
        return
    outcome = transport.send(_test_mail(runtime.settings, provider, send_to), lambda: True)
    if outcome.ending is Ending.ACCEPTED:
        reply = scrub(outcome.reply or "", provider.password_forms).partition("\n")[0]
        yield Level.OK, f"It accepted a test mail to {send_to}: {reply}", ""
    else:
        yield failed(outcome)


def _api_works(provider: ProviderSettings, place: str, outcome: Outcome) -> Iterator[_Line]:
    if outcome.rule == Cause.SENDER_UNCHECKED:
        yield Level.OK, f"Connected to {place}, which knows the key.", ""
        yield Level.NOTE, Cause.SENDER_UNCHECKED.sentence, "Run this again with --send-to."
    else:
        yield Level.OK, f"Connected to {place}, which knows the key and the sender.", ""
    if (provider.api_url or "").lower().startswith("http:"):
        yield Level.NOTE, "The key travels unencrypted.", "Begin {0}API_URL with https."


def _smtp_works(provider: ProviderSettings, place: str, outcome: Outcome) -> Iterator[_Line]:
    login = "logged in" if provider.username else "with no login"
    yield Level.OK, f"Connected to {place} {outcome.reply}, {login}, and named the sender.", ""
    if provider.username and outcome.reply == UNENCRYPTED:
        yield Level.NOTE, "The password travels unencrypted.", _ENCRYPTION
    if provider.name == "sendgrid" and provider.role != "bulk":
        text = "Over SMTP, SendGrid withholds even resets from someone who once complained."
        yield Level.NOTE, text, "Set {0}TRANSPORT=http, with the password as {0}API_KEY."


def _api_remedy(provider: ProviderSettings, outcome: Outcome) -> str:
    if outcome.rule == Cause.KEY_REFUSED:
        return _KEYS.get(provider.name, _KEY)
    if outcome.rule == Cause.SENDER_REFUSED:
        return _SENDER + (" Check {0}MAILGUN_DOMAIN too." if provider.name == "mailgun" else "")
    if outcome.rule == Cause.NOT_THE_API or not outcome.answered:
        return "Check {0}API_URL, {0}TIMEOUT, and that this network lets HTTPS out."
    return explain(outcome.rule or "") or ""


def _smtp_remedy(provider: ProviderSettings, outcome: Outcome) -> str:
    reply, sentence = outcome.reply or "", explain(outcome.rule or "")
    if outcome.ending is Ending.UNKNOWN:
        return "It may have arrived. If the provider is slow, raise {0}TIMEOUT."
    if outcome.stage is Stage.AUTH and provider.oauth_token_url:
        return _OAUTH
    if "CERTIFICATE_VERIFY_FAILED" in reply:
        return _CERTIFICATE
    if outcome.rule == "encryption_required" or "STARTTLS" in reply.upper():
        return _ENCRYPTION
    if outcome.stage is Stage.CONNECT:
        return f"{sentence} {_PLACE}" if outcome.answered else _ENCRYPTION
    if outcome.stage is Stage.AUTH and not outcome.answered and provider.use_tls is False:
        # Most servers offer a login only over TLS.
        return f"{_ENCRYPTION} {_LOGIN}"
    if outcome.stage is Stage.AUTH or outcome.rule in ("login_required", "relay_denied"):
        return _LOGIN
    if outcome.ending is Ending.RECIPIENT:
        return "Check the address given to --send-to."
    if outcome.ending is Ending.THROTTLED:
        return f"{sentence} Check {{0}}RATE_LIMIT."
    if outcome.ending is Ending.TEMPORARY:
        return f"{sentence} Run this again; if it lasts, check {{0}}SERVER."
    return _SENDER if outcome.stage is Stage.MAIL else _SENDER + _SANDBOX


def _test_mail(settings: Settings, provider: ProviderSettings, recipient: str) -> Mail:
    text = (
        f"`acuse doctor` sent this for {settings.base_url}, through the {provider.role} provider. "
        "Its headers show whether SPF, DKIM and DMARC passed."
    )
    name, sender = f"doctor_{secrets.token_hex(12)}", split_sender(provider.default_sender)[1]
    message_id = f"<{name}@{sender.partition('@')[2]}>"
    reply_to = settings.mail_reply_to
    headers: mime.Headers = {
        "From": [Mailbox(*split_sender(provider.default_sender))],
        "To": recipient,
        "Reply-To": reply_to and [Mailbox(*split_sender(reply_to))],
        "Subject": f"A test mail from {settings.product_name}",
        "Date": formatdate(),
        "Message-ID": message_id,
        "Auto-Submitted": "auto-generated",
    }
    encoded = mime.message(headers, mime.body(text, f"<p>{escape(text)}</p>"))
    return Mail(name, sender, recipient, message_id, encoded)


def check_feedback(provider: ProviderSettings) -> Iterator[Finding]:
    if provider.name not in PROVIDERS:
        return
    setting, path = f"{provider.prefix}WEBHOOK_SECRET", f"/webhooks/{provider.name}"
    if provider.webhook_secret is None:
        text = f"{setting} is not set, so {path} is closed and no bounce is recorded."
        yield Finding(Level.NOTE, "Feedback", text)
        return
    try:
        # An empty request is refused either way; the refusal tells whose fault it is.
        PROVIDERS[provider.name].authenticate(Request(create_environ()), provider.webhook_secret)
    except UnusableSecret as error:
        yield Finding(Level.FAIL, "Feedback", f"{setting} {error}")
    except HTTPException:
        yield Finding(Level.OK, "Feedback", f"{path} is open to the provider.")
