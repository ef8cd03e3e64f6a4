"""Turns an HTTP reply that accepted no mail into an outcome."""

import re
import time
from collections.abc import Mapping

from werkzeug.http import parse_date

from app.base.http import Response
from app.base.payloads import Payload
from app.base.vocabulary import Ending
from app.providers.http.api import outcome_of
from app.providers.interface import Mail, Outcome
from app.providers.pace import LONGEST_PAUSE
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
_ADDRESS = re.compile(r"\w[\w.+'=%-]{0,80}@[\w.-]*\w")
_MARKUP = re.compile(r"<[^<>]*>")


def refused(
    reply: Response, complaint: str, its_causes: Mapping[str, Cause], mail: Mail | None
) -> Outcome:
    said = f"{reply.status} {complaint.strip()[:2000]}"
    if mail:
        roles = {mail.recipient.lower(): "<recipient>", mail.sender.lower(): "<sender>"}
        said = _ADDRESS.sub(lambda address: roles.get(address[0].lower(), "<address>"), said)
    causes = (*its_causes.items(), *_CAUSES.items())
    cause = next(cause for sign, cause in causes if re.match(sign, said, re.I | re.S))
    wait = _retry_after(reply) if cause.ending in (Ending.THROTTLED, Ending.TEMPORARY) else None
    if cause is Cause.PACED:
        cause, wait = (Cause.RATE_LIMITED, wait) if (wait or 0) > LONGEST_PAUSE else (cause, None)
    words = " ".join((complaint or _MARKUP.sub(" ", reply.text)).split())
    text = f"HTTP {reply.status} {words or '(no text)'}"
    return outcome_of(cause, text, answered=cause is not Cause.UNCLEAR_REPLY, wait=wait)


def _retry_after(reply: Response) -> float | None:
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
