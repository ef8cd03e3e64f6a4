"""The mail that accounts send. Each joins the transaction, in which the user is locked."""

from dataclasses import dataclass

from sqlalchemy import Connection, insert

from app.accounts.links import PATHS, VALID_HOURS
from app.accounts.models import Link, Purpose
from app.accounts.users import UserRow
from app.dispatch import enqueue
from app.outbox.job_json import JobView
from app.runtime.installation import runtime
from app.web.logins import new_token, token_hash

FORGOT, SUPPORT = "forgot", "support"


@dataclass(frozen=True)
class Occasion:
    """The step that asks for a mail."""

    trigger: str
    locale: str
    actor: str = "app"


def dedupe_key(kind: str, user: UserRow, occasion: Occasion) -> str:
    # A verified user's forgot and signup have a key each. One for both would tell them apart.
    apart = (kind, occasion.trigger) == (Purpose.VERIFICATION, FORGOT)
    return f"{kind}:{user.id}:{FORGOT}" if apart else f"{kind}:{user.id}"


def send(kind: str, user: UserRow, occasion: Occasion, link: str | None = None) -> JobView:
    # Only a verified user has a name, so no stranger's text reaches an inbox.
    variables: dict[str, object] = {"name": user.name} if user.name else {}
    if link:
        variables["valid_hours"] = VALID_HOURS[Purpose(kind)]
    request = {
        "kind": kind,
        "to": user.address,
        "user_id": user.id,
        "trigger": occasion.trigger,
        "dedupe_key": dedupe_key(kind, user, occasion),
        "locale": occasion.locale,
        "variables": variables,
        "secrets": {"link": link} if link else None,
    }
    return enqueue.submit(request, actor=occasion.actor, by_person=True)


def link_purpose(user: UserRow) -> Purpose:
    return Purpose.RESET if user.verified_at else Purpose.VERIFICATION


def send_link(conn: Connection, user: UserRow, occasion: Occasion, name: str | None) -> JobView:
    """A reset link, or a verification link while the user is unverified."""
    purpose, token = link_purpose(user), new_token()
    link = f"{runtime().settings.base_url}{PATHS[purpose]}/{token}"
    job = send(purpose.value, user, occasion, link)
    if not job.duplicate:
        conn.execute(
            insert(Link).values(
                token_hash=token_hash(token),
                purpose=purpose,
                user_id=user.id,
                job_id=job.id,
                name=None if user.verified_at else name,
                created_at=job.created_at,
            )
        )
    return job
