"""GET /api/v1/emails: pages of jobs, newest first."""

from dataclasses import dataclass
from typing import Annotated

from flask.typing import ResponseReturnValue
from pydantic import AfterValidator, Field
from sqlalchemy import select

from app.api.emails import Job as JobJson
from app.api.keys import KeyScope
from app.api.reading import AddressInUrl, Paged, TimeInUrl
from app.api.routing import route
from app.base import db
from app.base.paging import cut, newest_first
from app.base.vocabulary import Delivery, Reason, Status
from app.intake.email_request import ShortText
from app.outbox.job_json import VIEW_COLUMNS, JobView
from app.outbox.models import Job
from app.outbox.tags import has_tag
from app.runtime.database import database


def _name_and_value(tag: str) -> str:
    if ":" not in tag:
        raise ValueError("must be name:value")
    return tag


class Filters(Paged):
    to: AddressInUrl | None = None
    user_id: ShortText | None = None
    kind: ShortText | None = None
    template_version: int | None = Field(None, ge=0, le=9999)
    status: Status | None = None
    reason: Reason | None = None
    delivery: Delivery | None = None
    dedupe_key: ShortText | None = None
    source: ShortText | None = Field(None, description="The name of the key that handed it over.")
    request_id: ShortText | None = None
    tag: list[Annotated[ShortText, AfterValidator(_name_and_value)]] = Field(
        [], max_length=10, description="`name:value`. When repeated, a job has them all."
    )
    since: TimeInUrl | None = Field(None, description="Created at or after this ISO 8601 time.")


@dataclass
class Page:
    emails: list[JobJson]
    next_cursor: str | None


@route("GET /emails", KeyScope.SEND, Page)
def list_emails(query: Filters) -> ResponseReturnValue:
    """List jobs, newest first

    200: A page. `next_cursor` is null on the last.
    """
    conn = database.session.connection()
    equal = query.model_dump(include={*Job.__table__.c.keys()}, exclude_none=True)
    found = newest_first(select(Job).filter_by(**equal), Job.created_at, Job.id, query.cursor)
    if query.to:
        found = found.where(Job.recipient == query.to)
    if query.since:
        found = found.where(Job.created_at >= query.since)
    found = found.where(*(has_tag(conn, tag) for tag in query.tag))
    # Without the variables, of which a full page could hold 100 MB.
    found = found.with_only_columns(*VIEW_COLUMNS).limit(query.limit + 1)
    jobs = db.fetch(conn, found)
    page, more = cut(jobs, query.limit, lambda job: (job.created_at, job.id))
    return {
        "emails": [JobView.of(job).as_json() for job in page],
        "next_cursor": more and str(more),
    }
