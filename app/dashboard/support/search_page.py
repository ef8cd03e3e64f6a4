"""Everything that the search page shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from app import db
from app.addresses.normal_form import address_hash
from app.dashboard.support import near
from app.dashboard.support.filters import Filters
from app.dashboard.support.listing import Page, list_jobs, plan_afresh
from app.dashboard.support.matching import Match, Way, as_address, match, searched_for
from app.dashboard.support.situations import surroundings_of
from app.dashboard.support.skipped import Skipped, skipped_requests
from app.dashboard.support.story import Story, summary_of
from app.outbox.models import SkippedRequest, Suppression


@dataclass(frozen=True)
class SearchPage:
    match: Match | None
    page: Page
    stories: dict[str, Story]
    suggestions: list[str]
    # The search is a whole address, and nothing is on record for exactly that one.
    unknown_address: str | None = None
    suppressions: Sequence[Suppression] = ()
    skipped: Skipped | None = None


def search_page(conn: Connection, filters: Filters) -> SearchPage:
    plan_afresh(conn)
    found = match(conn, filters.text, as_part=filters.as_part) if filters.text else None
    page = list_jobs(conn, filters, found)
    around = surroundings_of(conn, page.jobs)
    stories = {job.id: summary_of(job, around) for job in page.jobs}
    if found and found.way is Way.ADDRESS:
        others = near.same_person(conn, found.term)
        skipped = skipped_requests(conn, SkippedRequest.address == found.term)
        return SearchPage(
            found, page, stories, others, None, suppressions_of(conn, found.term), skipped
        )

    is_inexact = found and found.way in (Way.PART, Way.NOTHING) and not filters.as_part
    unknown = as_address(searched_for(filters.text)) if is_inexact else None
    is_lost = unknown or (found and found.way is Way.NOTHING)
    suggestions = near.suggestions(conn, filters.text) if is_lost else []
    return SearchPage(found, page, stories, suggestions, unknown)


def suppressions_of(conn: Connection, address: str) -> Sequence[Suppression]:
    query = select(Suppression).where(Suppression.address_hash == address_hash(address))
    return db.fetch(conn, query.order_by(Suppression.scope))
