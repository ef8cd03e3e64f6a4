"""What the page of a job shows of its stored message, and the frame that holds the body."""

from dataclasses import dataclass

import nh3
from flask import abort
from flask.typing import ResponseReturnValue
from sqlalchemy import Connection, select

from app.base import db
from app.base.vocabulary import ListedAs
from app.dashboard.access import Role, audit, ops, requires
from app.dashboard.preview import no_preview, preview_response
from app.mime.body import as_html, body_of
from app.outbox import messages
from app.outbox.erased import without_erased
from app.outbox.job_json import find_job
from app.outbox.models import Job, Message
from app.outbox.vault import SecretsUnreadable
from app.providers.replies.scrubbing import cut_links
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web.languages import gettext

_MOST_SHOWN = 1_000_000
_LOOKS = {"style", "class", "dir", "lang", "align", "valign", "bgcolor", "width", "height"}
_TABLE = {"border", "cellpadding", "cellspacing", "colspan", "rowspan"}


@dataclass(frozen=True)
class StoredMessage:
    record: Message
    others: list[Job]
    # Counted and not named: support pastes from this page.
    others_in_bcc: int
    why_closed: str | None


def stored_message(conn: Connection, job: Job) -> StoredMessage | None:
    record = messages.find(conn, job)
    if record is None:
        return None
    its_group = select(Job).filter_by(group_id=job.group_id, copy_of=None)
    others = db.fetch(conn, its_group.where(Job.address_hash != job.address_hash))
    others.sort(key=lambda other: (other.listed_as is ListedAs.CC, other.recipient))
    named = [other for other in others if other.listed_as is not ListedAs.BCC]
    return StoredMessage(record, named, len(others) - len(named), _why_closed(job, record))


def _why_closed(job: Job, record: Message) -> str | None:
    if record.is_erased:
        return gettext("One of its recipients has been erased, so its body is closed for good.")
    if record.chunks is None:
        return gettext("Its body is no longer kept, so it cannot be opened or sent again.")
    if record.is_private:
        return gettext("This kind of mail is private: nobody can open its body.")
    if messages.is_closed(job, record):
        return gettext(
            "Nobody named its kind, and any mail may hold a code, so its body is closed."
        )
    return None


@ops.get("/jobs/<job_id>/body")
@requires(Role.SUPPORT)
def job_body(job_id: str) -> ResponseReturnValue:
    conn = database.session.connection()
    job = find_job(conn, job_id) or abort(404)
    record = None if job.template_version else messages.find(conn, job, lock=True)
    if record is None:
        return no_preview(gettext("This mail did not come ready-made."))
    if why := _why_closed(job, record):
        return no_preview(why)
    try:
        mime, _sender = messages.load(conn, runtime().outbox.vault, record.id)
    except SecretsUnreadable:
        return no_preview(
            gettext("It was stored under another SECRET_KEY. Put that in SECRET_KEY_FALLBACKS.")
        )
    shown = without_erased(conn, _without_links(mime))
    audit("open_body", job.id)
    database.session.commit()
    return preview_response(shown)


def _without_links(mime: bytes) -> str:
    body = body_of(mime)
    html = body.html[:_MOST_SHOWN]
    if not html:
        return as_html(cut_links(body.text[:_MOST_SHOWN]))
    # Parsed and written anew first, so that no link hides in an attribute or behind entities.
    clean = nh3.clean(
        html,
        tags=nh3.ALLOWED_TAGS | {"style", "font"},
        clean_content_tags={"script", "title"},
        attributes={"*": _LOOKS | _TABLE, "img": {"src", "alt"}},
        url_schemes={"cid", "data"},
        attribute_filter=_unless_remote,
    )
    return body.with_images(cut_links(clean))


def _unless_remote(_tag: str, attribute: str, value: str) -> str | None:
    return None if attribute == "src" and not value.startswith(("cid:", "data:")) else value
