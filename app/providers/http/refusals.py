"""Turns an HTTP reply that accepted no mail into an outcome."""

import re
import time

from werkzeug.http import parse_date

from app.base.vocabulary import Ending, Stage
from app.providers.http.api import Api, ApiReply, Request
from app.providers.interface import Mail, Outcome
from app.providers.pace import LONGEST_PAUSE
from app.providers.payloads import Payload
from app.providers.replies.causes import Cause

LONGEST_RETRY_AFTER = 3600

# For the start of "STATUS COMPLAINT", after the provider's own. `\S` asks for a complaint in the
# provider's shape: a proxy's error page must end no mail.
_CAUSES = {
    # It may have passed the request on.
    r"2..|504": Cause.UNCLEAR_REPLY,
    r"5..|408": Cause.PROVIDER_ERROR,
    r"429": Cause.RATE_LIMITED,
    r"413": Cause.TOO_LARGE,
    r"401": Cause.KEY_REFUSED,
    r"40[23] \S": Cause.ACCOUNT_RESTRICTED,
    r"(400|422|451) \S": Cause.REFUSED,
    r"": Cause.NOT_THE_API,
}
# MAIL for the rest: they are about our account, and say nothing of the recipient's domain.
_STAGES = {Ending.RECIPIENT: Stage.RCPT, Ending.MESSAGE: Stage.DATA}
_STOP_ALL_MAIL = (Cause.KEY_REFUSED, Cause.ACCOUNT_RESTRICTED)
_ADDRESS = re.compile(r"\w[\w.+'=%-]{0,80}@[\w.-]*\w")
_MARKUP = re.compile(r"<[^<>]*>")


def refused(api: Api, request: Request, reply: ApiReply, mail: Mail | None = None) -> Outcome:
    complaint = api.complaint(reply).strip()
    causes = (*request.causes.items(), *api.causes.items(), *_CAUSES.items())
    said = f"{reply.status} {complaint[:2000]}"
    if mail:
        roles = {mail.recipient.lower(): "<recipient>", mail.sender.lower(): "<sender>"}
        said = _ADDRESS.sub(lambda address: roles.get(address[0].lower(), "<address>"), said)
    cause = next(cause for sign, cause in causes if re.match(sign, said, re.I | re.S))
    words = " ".join((complaint or _MARKUP.sub(" ", reply.text)).split())
    asks_to_wait = cause.ending in (Ending.THROTTLED, Ending.TEMPORARY)
    wait = _retry_after(reply) if asks_to_wait else None
    if cause is Cause.PACED and (wait or 0) > LONGEST_PAUSE:
        cause = Cause.RATE_LIMITED
    text = f"HTTP {reply.status} {words or '(no text)'}"
    return outcome_of(cause, text, wait=None if cause is Cause.PACED else wait).without(
        request.secrets
    )


def outcome_of(
    cause: Cause, text: str, *, answered: bool = True, wait: float | None = None
) -> Outcome:
    return Outcome(
        cause.ending,
        text,
        _STAGES.get(cause.ending, Stage.MAIL),
        cause.value,
        answered and cause is not Cause.UNCLEAR_REPLY,
        blocks_for=0 if cause in _STOP_ALL_MAIL else wait,
    )


def _retry_after(reply: ApiReply) -> float | None:
    asked = reply.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked):
        return min(float(asked), LONGEST_RETRY_AFTER)
    until = parse_date(asked)
    if until is None and reply.status < 500:
        # Unix seconds, or milliseconds: the first ten digits of either.
        until = Payload(reply.headers.get("x-ratelimit-reset", "")[:10]).time
    if until is None:
        return None
    return min(max(until.timestamp() - time.time(), 0), LONGEST_RETRY_AFTER)
