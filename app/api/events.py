"""GET /api/v1/events: the feed of outcomes, oldest first."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, NotRequired

from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from app.api.emails import Job
from app.api.errors import ApiError
from app.api.keys import KeyScope
from app.api.routing import route
from app.hooks import feed, payloads
from app.runtime.database import database
from app.runtime.installation import runtime


class FeedQuery(BaseModel, extra="forbid"):
    limit: int = Field(100, ge=1, le=1000)
    cursor: str = Field("", description="The latest `next_cursor`. Without one, from the oldest.")


OutcomeData = TypedDict(
    "OutcomeData",
    {
        "email_id": str,
        "created_at": datetime,
        "to": list[str],
        "from": str,
        "subject": str,
        "headers": list[dict[str, str]],
        "tags": dict[str, str],
        "job": Job,
        "bounce": NotRequired[dict[str, str]],
        "failed": NotRequired[dict[str, str]],
        "cancelled": NotRequired[dict[str, str]],
    },
)


@dataclass
class Outcome:
    """Also the body of a webhook."""

    id: str
    type: Annotated[str, Field(examples=payloads.TYPES)]
    created_at: datetime
    data: OutcomeData


@dataclass
class FeedPage:
    events: list[Outcome]
    next_cursor: str


@route("GET /events", KeyScope.SEND, FeedPage)
def list_events(query: FeedQuery) -> ResponseReturnValue:
    """List what has become of mail, oldest first

    200: The next events. Keep `next_cursor`, which is never null, and ask again with it.
    """
    end = feed.publish(database.session.connection())
    database.session.commit()
    conn = database.session.connection()
    event_ids, position = feed.read(conn, _position(query.cursor, end), query.limit, payloads.NAMES)
    events = payloads.build(conn, runtime(), event_ids)
    return {"events": [*events.values()], "next_cursor": f"p{position}"}


def _position(cursor: str, end: int) -> int:
    if cursor and not re.fullmatch(r"p[0-9]{1,18}", cursor):
        cause = "cursor must be the next_cursor of an earlier reply from this route."
    elif (position := int(cursor[1:] or 0)) > end:
        cause = "cursor is ahead of the feed, as after a restored backup. Start again without one."
    else:
        return position
    raise ApiError(422, "invalid_field", cause, "cursor")
