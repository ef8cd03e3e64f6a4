"""The job and event objects that `send_email`, the API and the command line give out."""

import re
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, select

from app.base import db
from app.base.vocabulary import Delivery, Reason, Status
from app.outbox.models import Event, Job


def iso(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds").replace("+00:00", "Z")


def from_iso(typed: str) -> datetime:
    """In UTC unless it names a zone, whose "+" a URL may have turned into a space."""
    try:
        time = datetime.fromisoformat(re.sub(r"(:[\d.]{2,12}) (?=\d)", r"\1+", typed))
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("must be an ISO 8601 time, such as 2027-01-31T09:00:00Z") from None


@dataclass(frozen=True)
class JobView:
    id: str
    user_id: str | None
    kind: str
    to: str
    template_version: int
    attempts: int
    status: Status
    reason: Reason | None
    last_error: str | None
    maybe_sent: bool
    delivery: Delivery | None
    dedupe_key: str
    trigger: str | None
    source: str | None
    request_id: str | None
    created_at: datetime
    next_attempt_at: datetime | None
    sent_at: datetime | None
    # The id of the first job of the same request.
    group_id: str
    subject: str | None
    tags: dict[str, str]
    # True when the request found its key held, and this is the job that holds it.
    duplicate: bool = False
    # In the reply to a request: a page that needs no key, and says how far the mail has come.
    status_url: str | None = None
    # In the reply to a request with a whole mail, attachments or several recipients.
    other_jobs: "tuple[JobView, ...] | None" = None
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, job: Job, *, duplicate: bool = False) -> "JobView":
        return cls.of_columns(vars(job), duplicate=duplicate)

    @classmethod
    def of_columns(cls, job: Mapping[str, Any], *, duplicate: bool = False) -> "JobView":
        """A column that is left out is null."""
        values: dict[str, Any] = dict(zip(_STORED, map(job.get, _STORED), strict=True))
        values |= {"group_id": job.get("group_id") or job["id"], "tags": job["tags"] or {}}
        return cls(to=job["recipient"], duplicate=duplicate, **values)

    def as_json(self) -> dict[str, Any]:
        job = vars(self) | {name: iso(at) for name in _TIMES if (at := getattr(self, name))}
        if self.other_jobs is not None:
            job["other_jobs"] = [other.as_json() for other in self.other_jobs]
        for name, unset in _REPLY_ONLY.items():
            if job[name] == unset:
                del job[name]
        return job


_TIMES = [field.name for field in fields(JobView) if field.name.endswith("_at")]
_REPLY_ONLY = {f.name: f.default for f in fields(JobView) if f.default is not MISSING}
_STORED = [field.name for field in fields(JobView) if field.name not in ("to", *_REPLY_ONLY)]
VIEW_COLUMNS = (Job.recipient, *(getattr(Job, name) for name in _STORED))


def find_job(conn: Connection, job_id: str) -> Job | None:
    # PostgreSQL refuses to compare text that holds a NUL.
    if not job_id.isprintable():
        return None
    return db.fetch_first(conn, select(Job).where(Job.id == job_id))


def events_as_json(conn: Connection, job_id: str) -> list[dict[str, Any]]:
    return [
        {
            "at": iso(event.at),
            "type": event.type,
            "actor": event.actor,
            "attempt": event.attempt,
            "provider": event.provider,
            "reply": event.reply,
            "duration_ms": event.duration_ms,
            "detail": event.detail or {},
        }
        for event in conn.execute(select(Event).where(Event.job_id == job_id).order_by(Event.id))
    ]
