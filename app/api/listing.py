"""Pages of jobs, newest first. A cursor is a place in that order, so new jobs never shift it."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, PlainValidator
from sqlalchemy import select

from app import db
from app.addresses.normal_form import normalise
from app.api.emails import Job as JobJson
from app.api.keys import KeyScope
from app.api.routing import route
from app.dispatch.runtime import database
from app.outbox.email_request import ShortText
from app.outbox.job_json import VIEW_COLUMNS, JobView
from app.outbox.models import Job
from app.paging import Cursor, cut, newest_first
from app.vocabulary import Status

# The "+" of ana+shop@example.com arrives as a space unless the caller has escaped it.
_UNESCAPED_PLUS = re.compile(r"(?<=\w) (?=[\w.+ -]{1,64}@)")


def _address(typed: str) -> str:
    return normalise(_UNESCAPED_PLUS.sub("+", typed))


Address = Annotated[str, AfterValidator(_address)]


class Paged(BaseModel, extra="forbid"):
    limit: int = Field(100, ge=1, le=1000)
    cursor: Annotated[Cursor, PlainValidator(Cursor.parse, json_schema_input_type=str)] | None = (
        Field(None, description="The `next_cursor` of the page before.")
    )


class Filters(Paged):
    to: Address | None = None
    user_id: ShortText | None = None
    kind: ShortText | None = None
    status: Status | None = None


@dataclass
class Page:
    emails: list[JobJson]
    next_cursor: str | None


@route("GET /emails", KeyScope.SEND, Page)
def list_emails(query: Filters) -> dict[str, Any]:
    """List jobs, newest first

    200: A page. `next_cursor` is null on the last.
    """
    wanted = {
        "recipient": query.to,
        "user_id": query.user_id,
        "kind": query.kind,
        "status": query.status,
    }
    found = select(Job).filter_by(**{name: value for name, value in wanted.items() if value})
    found = newest_first(found, Job.created_at, Job.id, query.cursor).limit(query.limit + 1)
    # Without the variables, of which a full page could hold 100 MB.
    jobs = db.fetch(database.session.connection(), found.with_only_columns(*VIEW_COLUMNS))
    page, more = cut(jobs, query.limit, lambda job: (job.created_at, job.id))
    return {
        "emails": [JobView.of(job).as_json() for job in page],
        "next_cursor": more and str(more),
    }
