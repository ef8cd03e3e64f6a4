"""Everything that the page of one job shows."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from app import db
from app.content.rendering import Rendered
from app.dashboard.support.repeats import Repeat, repeats_among
from app.dashboard.support.situations import surroundings_of
from app.dashboard.support.skipped import Skipped, skipped_requests
from app.dashboard.support.story import Story, preview_of, story_of
from app.dashboard.support.timeline import Timeline, timeline_of
from app.outbox.job_json import find_job
from app.outbox.models import Job, SkippedRequest

MOST_COPIES = 20


@dataclass(frozen=True)
class JobPage:
    job: Job
    story: Story
    timeline: Timeline
    duplicates: Skipped
    resends: list[Repeat]
    original: Job | None
    copies: Sequence[Job]
    mail: Rendered | None
    why_no_preview: str | None

    @property
    def version(self) -> str:
        """Changes when the page would, so that a live page is redrawn only then."""
        shown = (self.story, self.timeline, self.duplicates.total, len(self.copies))
        return hashlib.sha256(repr(shown).encode()).hexdigest()[:16]


def job_page(conn: Connection, job: Job) -> JobPage:
    preview = preview_of(job)
    mail = preview if isinstance(preview, Rendered) else None
    copies = select(Job).where(Job.copy_of == job.id).order_by(Job.created_at).limit(MOST_COPIES)
    return JobPage(
        job=job,
        story=story_of(conn, job, surroundings_of(conn, [job]), mail.subject if mail else None),
        timeline=timeline_of(conn, job),
        duplicates=skipped_requests(conn, SkippedRequest.job_id == job.id),
        resends=[] if job.copy_of else repeats_among(conn, [job]),
        original=find_job(conn, job.copy_of) if job.copy_of else None,
        copies=db.fetch(conn, copies),
        mail=mail,
        why_no_preview=preview if isinstance(preview, str) else None,
    )
