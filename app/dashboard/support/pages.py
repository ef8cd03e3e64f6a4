"""Everything that the search, the page of an address and the page of a job show."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, func, select

from app import db
from app.accounts.support import account_for
from app.addresses import typos
from app.addresses.normal_form import address_hash
from app.content.rendering import Rendered, Renderer, RenderError
from app.dashboard.support import near
from app.dashboard.support.filters import Filters
from app.dashboard.support.listing import list_jobs, plan_afresh
from app.dashboard.support.matching import Match, Way, as_address, match, searched_for
from app.dashboard.support.repeats import repeats_among
from app.dashboard.support.situations import cases_of, full_case
from app.dashboard.support.timeline import timeline_of
from app.dashboard.support.verdicts import Story, replies_to, story_of
from app.languages import N_
from app.outbox.job_json import find_job
from app.outbox.models import Job, SkippedRequest, Suppression
from app.outbox.states import STATES
from app.paging import Cursor
from app.settings import Settings
from app.vocabulary import Reason, SkipReason

MOST_COPIES = 20
MOST_SKIPPED = 30

# fmt: off
WHY_SKIPPED = {
    SkipReason.DUPLICATE: N_("The same mail had already been requested, so no second was made."),
    SkipReason.KEY_CONFLICT: N_("It used another mail's dedupe key with different content, and was "
        "refused. Tell an engineer."),
    SkipReason.INVALID: N_("The application's request had a missing or unusable field, and was "
        "refused. Tell an engineer."),
    SkipReason.RATE_LIMITED: N_("There had been too many requests. They can try again later."),
    SkipReason.NO_ACCOUNT: N_("This address had no account. They may have signed up with another."),
    SkipReason.ALREADY_VERIFIED: N_("The address was already confirmed, so they can just log in."),
}
# fmt: on


class Skipped(NamedTuple):
    """Requests that made no mail. Each of the latest rows may stand for several."""

    rows: list[SkippedRequest]
    total: int


def search_page(conn: Connection, settings: Settings, filters: Filters) -> dict[str, Any]:
    plan_afresh(conn)
    found = match(conn, filters.text, as_part=filters.as_part) if filters.text else None
    page = list_jobs(conn, filters, found)
    shown = {"match": found, "page": page, "stories": _stories(conn, settings, page.jobs)}
    if found and found.way is Way.ADDRESS:
        return shown | _about(conn, found.term) | {"similar": near.same_person(conn, found.term)}
    is_inexact = found and found.way in (Way.PART, Way.NOTHING) and not filters.as_part
    unknown = as_address(searched_for(filters.text)) if is_inexact else None
    is_lost = unknown or (found and found.way is Way.NOTHING)
    similar = near.suggestions(conn, filters.text) if is_lost else []
    return shown | {"unknown_address": unknown, "similar": similar}


def address_page(
    conn: Connection, settings: Settings, address: str, cursor: Cursor | None
) -> dict[str, Any]:
    plan_afresh(conn)
    its_mail = Match(Way.ADDRESS, address, Job.recipient == address)
    page = list_jobs(conn, Filters(cursor=cursor), its_mail)
    similar = near.same_person(conn, address) if page.jobs else near.addresses_near(conn, address)
    return _about(conn, address) | {
        "address": address,
        "page": page,
        "stories": _stories(conn, settings, page.jobs),
        "account": account_for(conn, address) if settings.accounts_enabled else None,
        "repeats": repeats_among(conn, page.jobs),
        "similar": [other for other in similar if other != address][: near.MOST_SUGGESTIONS],
        "meant": typos.suggest(address),
    }


def job_page(conn: Connection, settings: Settings, renderer: Renderer, job: Job) -> dict[str, Any]:
    case, preview = full_case(conn, settings, job), preview_of(renderer, job)
    mail = preview if isinstance(preview, Rendered) else None
    copies = select(Job).where(Job.copy_of == job.id).order_by(Job.created_at).limit(MOST_COPIES)
    steps, is_shortened = timeline_of(conn, job)
    return {
        "job": job,
        "case": case,
        "story": story_of(case),
        "replies": replies_to(case, mail.subject if mail else None),
        "steps": steps,
        "is_shortened": is_shortened,
        "duplicates": _skipped(conn, SkippedRequest.job_id == job.id),
        "resends": [] if job.copy_of else repeats_among(conn, [job]),
        "original": find_job(conn, job.copy_of) if job.copy_of else None,
        "copies": db.fetch(conn, copies),
        "mail": mail,
        "why_no_preview": None if mail else preview,
    }


def preview_of(renderer: Renderer, job: Job) -> Rendered | str:
    """The pinned version with its secrets masked, or why there is none."""
    if not job.recipient:
        return STATES[Reason.ERASED].sentence
    try:
        return renderer.preview(
            job.kind, job.template_version, job.locale, job.variables, job.created_at
        )
    except RenderError as error:
        return f"{str(error).rstrip('.')}."


def _stories(conn: Connection, settings: Settings, jobs: Sequence[Job]) -> dict[str, Story]:
    return {case.job.id: story_of(case) for case in cases_of(conn, settings, jobs)}


def _about(conn: Connection, address: str) -> dict[str, Any]:
    listed = select(Suppression).filter_by(address_hash=address_hash(address))
    return {
        "suppressions": db.fetch(conn, listed.order_by(Suppression.scope)),
        "skipped": _skipped(conn, SkippedRequest.address == address),
    }


def _skipped(conn: Connection, which: ColumnElement[bool]) -> Skipped:
    query = select(SkippedRequest).where(which)
    newest_first = query.order_by(SkippedRequest.minute.desc(), SkippedRequest.last_at.desc())
    total = conn.scalar(select(func.sum(SkippedRequest.count)).where(which))
    return Skipped(db.fetch(conn, newest_first.limit(MOST_SKIPPED)), total or 0)
