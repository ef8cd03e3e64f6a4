"""Pages of jobs, newest first. A cursor is a place in that order, so new jobs never shift it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field
from sqlalchemy import Connection, select, tuple_

from app import db
from app.addresses.normal_form import normalise
from app.api.emails import Job as JobJson
from app.api.keys import KeyScope
from app.api.routing import route
from app.dispatch.runtime import database
from app.outbox.email_request import ShortText
from app.outbox.job_json import VIEW_COLUMNS, JobView
from app.outbox.models import Job
from app.vocabulary import Status

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_CURSOR = re.compile(r"(\d{1,17})-(\w{1,64})", re.ASCII)
# The "+" of ana+shop@example.com arrives as a space unless the caller has escaped it.
_UNESCAPED_PLUS = re.compile(r"(?<=\w) (?=[\w.+ -]{1,64}@)")


def _address(typed: str) -> str:
    return normalise(_UNESCAPED_PLUS.sub("+", typed))


def _cursor(typed: str) -> str:
    if not _CURSOR.fullmatch(typed):
        raise ValueError("must be the next_cursor of an earlier page")
    return typed


class Filters(BaseModel, extra="forbid"):
    to: Annotated[str, AfterValidator(_address)] | None = Field(None, description="An address.")
    user_id: ShortText | None = None
    kind: ShortText | None = None
    status: Status | None = None
    limit: int = Field(100, ge=1, le=1000)
    cursor: Annotated[str, AfterValidator(_cursor)] | None = Field(
        None, description="The `next_cursor` of the page before."
    )


@dataclass
class Page:
    emails: list[JobJson]
    next_cursor: str | None


@route("GET /emails", KeyScope.SEND, Page)
def list_emails(query: Filters) -> dict[str, Any]:
    """List jobs, newest first

    200: A page. `next_cursor` is null on the last.
    """
    return page_of_jobs(database.session.connection(), query)


def page_of_jobs(conn: Connection, filters: Filters) -> dict[str, Any]:
    wanted = {
        "recipient": filters.to,
        "user_id": filters.user_id,
        "kind": filters.kind,
        "status": filters.status,
    }
    query = select(Job).filter_by(**{name: value for name, value in wanted.items() if value})
    if filters.cursor:
        microseconds, job_id = filters.cursor.split("-")
        place = (_EPOCH + int(microseconds) * _MICROSECOND, job_id)
        query = query.where(tuple_(Job.created_at, Job.id) < place)
    query = query.order_by(Job.created_at.desc(), Job.id.desc()).limit(filters.limit + 1)
    # Without the variables, of which a full page could hold 100 MB.
    query = query.with_only_columns(*VIEW_COLUMNS)
    jobs = [JobView.of(job) for job in db.fetch(conn, query)]
    page, more = jobs[: filters.limit], jobs[filters.limit :]
    return {
        "emails": [job.as_json() for job in page],
        "next_cursor": _cursor_after(page[-1]) if more else None,
    }


def _cursor_after(job: JobView) -> str:
    return f"{(job.created_at - _EPOCH) // _MICROSECOND}-{job.id}"
