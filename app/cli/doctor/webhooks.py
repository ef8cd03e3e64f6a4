"""The doctor's checks of the webhook endpoints. It sends them nothing."""

from collections.abc import Iterator

from sqlalchemy import Connection

from app.base import db
from app.cli.doctor.services import Finding, Level
from app.hooks import attempts, endpoints, health
from app.outbox.vault import Vault


def check_endpoints(conn: Connection, vault: Vault) -> Iterator[Finding]:
    for each in health.all_health(conn):
        endpoint, backlog = each.endpoint, health.backlog_of(conn, each.endpoint)
        text = (
            f"{endpoint.name} is {each.state}. "
            f"Events waiting: {backlog.waiting:,}. Given up: {backlog.given_up:,}."
        )
        if endpoints.target_of(vault, endpoint, db.now(conn)) is None:
            yield Finding(Level.FAIL, "Webhooks", text, attempts.PROBLEMS["unreadable"])
        elif failure := endpoint.last_failure:
            yield Finding(Level.NOTE, "Webhooks", text, attempts.sentence_for(failure) % failure)
        elif backlog.given_up:
            remedy = f"`acuse webhook replay {endpoint.id}` tries them again."
            yield Finding(Level.NOTE, "Webhooks", text, remedy)
        else:
            is_behind = each.state is health.State.BEHIND
            yield Finding(Level.NOTE if is_behind else Level.OK, "Webhooks", text)
