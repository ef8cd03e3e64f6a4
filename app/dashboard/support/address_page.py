"""Everything that the page of one address shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from app.accounts.support import Account, account_for
from app.addresses import typos
from app.dashboard.support import near
from app.dashboard.support.filters import Cursor, Filters
from app.dashboard.support.links import Link, links_in
from app.dashboard.support.listing import Page, list_jobs, plan_afresh
from app.dashboard.support.matching import Match, Way
from app.dashboard.support.repeats import Repeat, repeats_among
from app.dashboard.support.search_page import suppressions_of
from app.dashboard.support.situations import surroundings_of
from app.dashboard.support.skipped import Skipped, skipped_requests
from app.dashboard.support.story import Story, summary_of
from app.dispatch.runtime import runtime
from app.outbox.models import Job, SkippedRequest, Suppression


@dataclass(frozen=True)
class AddressPage:
    address: str
    page: Page
    stories: dict[str, Story]
    skipped: Skipped
    suppressions: Sequence[Suppression]
    account: Account | None
    repeats: list[Repeat]
    links: list[tuple[Job, Link]]
    similar: list[str]
    # What a mistyped domain probably stands for.
    meant: str | None


def address_page(conn: Connection, address: str, cursor: Cursor | None) -> AddressPage:
    plan_afresh(conn)
    its_mail = Match(Way.ADDRESS, address, Job.recipient == address)
    page = list_jobs(conn, Filters(cursor=cursor), its_mail)
    around = surroundings_of(conn, page.jobs)
    links = links_in(page.jobs, around.now)
    similar = near.same_person(conn, address) if page.jobs else near.addresses_near(conn, address)
    return AddressPage(
        address=address,
        page=page,
        stories={job.id: summary_of(job, around) for job in page.jobs},
        skipped=skipped_requests(conn, SkippedRequest.address == address),
        suppressions=suppressions_of(conn, address),
        account=account_for(address) if runtime().settings.accounts_enabled else None,
        repeats=repeats_among(conn, page.jobs),
        links=[(job, link) for job in page.jobs if (link := links.get(job.id))],
        similar=[other for other in similar if other != address][: near.MOST_SUGGESTIONS],
        meant=typos.suggest(address),
    )
