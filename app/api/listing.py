"""Pages of jobs, newest first. A cursor is a place in that order, so new jobs never shift it."""

import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from flask import request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError
from sqlalchemy import Connection, select, tuple_

from app import db
from app.addresses.normal_form import normalise
from app.api.errors import ApiError
from app.outbox.email_request import ShortText, refusal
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


class Filters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    to: Annotated[str, AfterValidator(_address)] | None = Field(None, description="An address.")
    user_id: ShortText | None = None
    kind: ShortText | None = None
    status: Status | None = None
    limit: int = Field(100, ge=1, le=1000)
    cursor: Annotated[str, AfterValidator(_cursor)] | None = Field(
        None, description="The `next_cursor` of the page before."
    )


def read_filters() -> Filters:
    try:
        given = request.args.to_dict(flat=False)
    except UnicodeDecodeError:
        raise ApiError(400, "bad_request", "The query string is not valid UTF-8.") from None
    filled = {}
    for name, (value, *others) in given.items():
        if others and name in Filters.model_fields:
            raise ApiError(422, "invalid_field", f"{name} is given more than once.", name)
        if value.strip() or name not in Filters.model_fields:
            filled[name] = value.strip()
    try:
        return Filters.model_validate(filled)
    except ValidationError as error:
        raise refusal(error, Filters) from None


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
