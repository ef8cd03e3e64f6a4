"""/api/v1/bounces: a mail server hands over a mail that came back."""

from dataclasses import dataclass

from flask import request
from flask.typing import ResponseReturnValue

from app.api import reading
from app.api.errors import ApiError
from app.api.keys import KeyScope
from app.api.routing import route
from app.base.vocabulary import EventType
from app.feedback.returned.reading import read
from app.feedback.returned.recording import record_returned
from app.feedback.sources import note_api_use
from app.mime.headers import Unreadable
from app.runtime.database import database
from app.runtime.installation import runtime

_RAW_MIME = "message/rfc822"


@dataclass
class ReturnedMail:
    """Both are null when it reports on no mail of ours, as an auto-reply does not."""

    job_id: str | None
    report: EventType | None


@route("POST /bounces", KeyScope.SEND, ReturnedMail, openapi={"content": {_RAW_MIME: {}}})
def take_bounce() -> ResponseReturnValue:
    """Read one returned mail: a bounce, a delay warning or an abuse report

    200: The job that it is about, and what it reports. A repeat changes nothing.
    413: The mail is larger than `MAX_MESSAGE_BYTES`.
    415: The body is not `message/rfc822`.
    """
    if request.mimetype != _RAW_MIME:
        raise ApiError(415, "unsupported_media_type", f"Send the mail itself, as {_RAW_MIME}.")
    try:
        returned = read(reading.read_bytes(reading.largest_mail_body()))
    except Unreadable:
        # An error would make the mail server try it again and again.
        returned = None
    conn = database.session.connection()
    report = record_returned(conn, runtime(), returned) if returned else None
    note_api_use(conn)
    return {"job_id": report and report.job_id, "report": report and report.type}
