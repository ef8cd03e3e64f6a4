"""Everything that the search, the page of an address and the page of a job show."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, exists, func, select

from app.accounts.support import account_for
from app.addresses import typos
from app.addresses.normal_form import hash_of_normal
from app.base import db
from app.base.paging import Cursor
from app.base.settings import Settings
from app.base.vocabulary import Delivery, Reason, SkipReason, Status
from app.content.rendering import Rendered, Renderer, RenderError
from app.dashboard.support import near
from app.dashboard.support.filters import Filters
from app.dashboard.support.listing import Page, list_jobs, plan_afresh
from app.dashboard.support.matching import Match, Way, as_address, match, searched_for
from app.dashboard.support.measures import measure_for
from app.dashboard.support.repeats import repeats_among
from app.dashboard.support.replies import Reply, Translations, reply_language, written
from app.dashboard.support.sentences import SKIPPED
from app.dashboard.support.situations import Case, cases_of, full_case
from app.dashboard.support.stored_message import stored_message
from app.dashboard.support.timeline import timeline_of
from app.dashboard.support.verdicts import (
    Story,
    link_reply,
    may_hold_link,
    reply_to,
    story_of,
    told_of,
    verdict_of,
)
from app.outbox.job_json import find_job
from app.outbox.models import Job, SkippedRequest, Suppression
from app.outbox.newer import ACCOUNT_KINDS, stand_in_for
from app.outbox.states import STATES
from app.web.languages import gettext

MOST_COPIES = 20
MOST_SKIPPED = 30
MOST_MISSING = 6
# For each address in a ticket, so that a busy one does not bury the others.
MOST_IN_A_TICKET = 5

_CAME_BACK = Job.delivery.in_([Delivery.BOUNCED, Delivery.WITHHELD])
_NOT_AWAITED = (Reason.SUPERSEDED, Reason.NO_LONGER_NEEDED, Delivery.COMPLAINED)


class Skipped(NamedTuple):
    """Requests that made no mail. Each of the latest rows may stand for several."""

    rows: list[SkippedRequest]
    total: int


def search_result(conn: Connection, settings: Settings, filters: Filters) -> dict[str, Any]:
    plan_afresh(conn)
    found = match(conn, filters.text, filters.way) if filters.text else None
    measure = measure_for(conn, filters)
    filters = filters if measure else replace(filters, sort=None)
    page = list_jobs(conn, filters, found, measure.value if measure else None)
    shown: dict[str, Any] = {"text": filters.text, "match": found, "page": page}
    shown["stories"] = _stories(cases_of(conn, settings, page.jobs))
    if measure:
        values = select(Job.id, measure.value).where(Job.id.in_([job.id for job in page.jobs]))
        shown["measured"] = {id: measure.words(value) for id, value in conn.execute(values)}
        shown["measure"] = measure.label
    if found and found.way is Way.ADDRESS:
        return shown | _about(conn, found.term, page.jobs)
    if found and found.way in (Way.PART, Way.WORDS, Way.NOTHING) and not filters.way:
        shown["unknown_address"] = as_address(searched_for(filters.text))
        if shown["unknown_address"]:
            shown |= _about(conn, shown["unknown_address"], [])
        if shown["unknown_address"] or found.way is not Way.PART:
            shown["similar"] = near.suggestions(conn, filters.text)
    return shown


def ticket_entry(conn: Connection, settings: Settings, term: str) -> dict[str, Any]:
    """For one address or job id of a pasted ticket. `job` is the mail that it is likely about."""
    theirs = select(Job).where((Job.recipient if "@" in term else Job.id) == term)
    jobs = db.fetch(conn, theirs.order_by(Job.created_at.desc()).limit(MOST_IN_A_TICKET))
    cases = cases_of(conn, settings, jobs)
    job = next(chain((case.job for case in cases if _is_missing(conn, case)), jobs), None)
    shown = {"term": term, "job": job, "page": Page(jobs), "stories": _stories(cases)}
    return shown | (_about(conn, term, jobs) if "@" in term else {})


def address_page(
    conn: Connection, settings: Settings, address: str, cursor: Cursor | None
) -> dict[str, Any]:
    plan_afresh(conn)
    its_mail = Match(Way.ADDRESS, address, Job.recipient == address)
    page = list_jobs(conn, Filters(cursor=cursor), its_mail)
    # However much mail came after it.
    unsent = select(Job).where(its_mail.jobs, (Job.status == Status.FAILED) | _CAME_BACK)
    older = db.fetch(conn, unsent.order_by(Job.created_at.desc()).limit(MOST_MISSING))
    cases = cases_of(conn, settings, [*{job.id: job for job in page.jobs + older}.values()])
    listed = cases[: len(page.jobs)]
    worst_first = sorted(cases, key=lambda case: verdict_of(case).tone != "bad")
    with_links = [case for case in listed if case.link or may_hold_link(case)]
    with_links.sort(key=lambda case: not _is_about_a_link(case.job))
    repeats = repeats_among(conn, listed)
    account = account_for(conn, address) if settings.accounts_enabled else None
    return _about(conn, address, page.jobs) | {
        "address": address,
        "page": page,
        "stories": _stories(cases),
        "missing": [*islice((c.job for c in worst_first if _is_missing(conn, c)), MOST_MISSING)],
        "with_links": [case.job for case in with_links],
        "link_reply": link_reply(with_links[0]) if with_links else None,
        "account": account,
        "is_valid": bool(as_address(address)),
        "repeats": repeats,
        "twice_reply": repeats[0].reply if repeats else written(address, Reply.SENT_ONCE),
        "meant": None if account and account.verified_at else typos.suggest(address),
    }


def _is_about_a_link(job: Job) -> bool:
    return job.has_secrets or job.kind in ACCOUNT_KINDS


def _is_missing(conn: Connection, case: Case) -> bool:
    """The person may be waiting for it, and no newer mail stands in for it."""
    if verdict_of(case).tone == "ok" or case.situation in _NOT_AWAITED:
        return False
    return not (case.has_missed and stand_in_for(conn, case.job))


def job_page(conn: Connection, settings: Settings, renderer: Renderer, job: Job) -> dict[str, Any]:
    preview = preview_of(renderer, job)
    mail = preview if isinstance(preview, Rendered) else None
    # A job from before subjects were stored has one all the same.
    job.subject = job.subject or (mail.subject if mail else None)
    case = full_case(conn, settings, job)
    told = told_of(case)
    copies = select(Job).where(Job.copy_of == job.id).order_by(Job.created_at).limit(MOST_COPIES)
    steps, is_shortened = timeline_of(conn, job)
    return {
        "job": job,
        "case": case,
        "story": story_of(case),
        "reply": reply_to(told) if job.recipient else None,
        "link_reply": link_reply(told) if may_hold_link(told) and _is_about_a_link(job) else None,
        "reply_language": reply_language(told.job),
        "steps": steps,
        "is_shortened": is_shortened,
        "duplicates": _skipped(conn, SkippedRequest.job_id == job.id),
        "resends": [] if job.copy_of else repeats_among(conn, [case]),
        "original": find_job(conn, job.copy_of) if job.copy_of else None,
        "copies": db.fetch(conn, copies),
        "mail": mail,
        "stored": stored_message(conn, job),
        "why_no_preview": None if mail else preview,
    }


def preview_of(renderer: Renderer, job: Job) -> Rendered | str:
    """The pinned version with its secrets masked, or why there is none."""
    if not job.recipient:
        return gettext(STATES[Reason.ERASED].sentence)
    if not job.template_version:
        return gettext("It was handed over ready-made, and has no template.")
    try:
        return renderer.preview(
            job.kind, job.template_version, job.locale, job.variables, job.created_at
        )
    except RenderError as error:
        return f"{str(error).rstrip('.')}."


def _stories(cases: Sequence[Case]) -> dict[str, Story]:
    return {case.job.id: story_of(case) for case in cases}


def _about(conn: Connection, address: str, jobs: Sequence[Job]) -> dict[str, Any]:
    """What is on record for an address beside its mail, of which `jobs` is the latest."""
    listed = select(Suppression).filter_by(address_hash=hash_of_normal(address))
    skipped = _skipped(conn, SkippedRequest.address == address)
    refused = [row for row in skipped.rows if row.reason is not SkipReason.DUPLICATE]
    is_mailed = jobs or conn.scalar(select(exists().where(Job.recipient == address)))
    return {
        "suppressions": db.fetch(conn, listed.order_by(Suppression.scope)),
        "skipped": skipped,
        "refused": refused,
        "similar": near.others_near(conn, address),
        "no_mail_reply": _no_mail_reply(address, refused) if refused or not is_mailed else None,
        "reply_language": reply_language(*jobs),
    }


def _no_mail_reply(address: str, refused: Sequence[SkippedRequest]) -> Translations:
    if not refused:
        return written(address, Reply.NEVER_REQUESTED)
    reply = SKIPPED[refused[0].reason][1] if as_address(address) else Reply.NOT_AN_ADDRESS
    return written(address, reply, time=refused[0].last_at)


def _skipped(conn: Connection, which: ColumnElement[bool]) -> Skipped:
    query = select(SkippedRequest).where(which)
    newest_first = query.order_by(SkippedRequest.minute.desc(), SkippedRequest.last_at.desc())
    total = conn.scalar(select(func.sum(SkippedRequest.count)).where(which))
    return Skipped(db.fetch(conn, newest_first.limit(MOST_SKIPPED)), total or 0)
