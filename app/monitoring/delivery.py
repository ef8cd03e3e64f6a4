"""What the provider has reported of the mail sent in a window: in all, by kind and by domain."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, func, select

from app.monitoring.definitions import FIGURES, jobs_of, within
from app.outbox.models import Job

# A report can come days after its mail, so these figures are never rolled up. Reading only the
# latest mails keeps their cost bounded.
MOST_MAILS = 25_000
MOST_DOMAINS = 10
OUTCOMES = ("delivered", "bounced", "complained")

_SENT = func.count().label("sent")
_COUNTS = [func.count().filter(FIGURES[name].only).label(name) for name in OUTCOMES]


@dataclass(frozen=True)
class Outcomes:
    sent: int
    delivered: int
    bounced: int
    complained: int
    # Shares of `sent`. None when nothing was reported of any mail: silence is not a rate of zero.
    delivered_rate: float | None
    bounced_rate: float | None
    complained_rate: float | None


@dataclass(frozen=True)
class Deliveries:
    since: datetime
    # False when the window holds over MOST_MAILS, and `since` is later than its start.
    is_whole_window: bool
    total: Outcomes
    kinds: dict[str, Outcomes]
    # Those with the most bounces and complaints, and then the most mail.
    domains: dict[str, Outcomes]


def deliveries(
    conn: Connection,
    since: datetime,
    until: datetime,
    kind: str | None = None,
    source: str | None = None,
    *,
    domains: int = MOST_DOMAINS,
) -> Deliveries:
    latest = select(Job.sent_at).where(within(Job.sent_at, since, until))
    cut = conn.scalar(latest.order_by(Job.sent_at.desc()).offset(MOST_MAILS - 1).limit(1))
    mails = [within(Job.sent_at, cut or since, until), *jobs_of(kind, source)]

    def counted_by(name: Any) -> Select[*tuple[Any, ...]]:
        return select(name.label("name"), _SENT, *_COUNTS).where(*mails).group_by("name")

    by_kind = conn.execute(counted_by(Job.kind).order_by("name")).all()
    is_reported = any(any(row[2:]) for row in by_kind)
    # An erased person's mail has no domain.
    worst = counted_by(_domain(conn)).where(Job.recipient != "").limit(domains)
    worst = worst.order_by((_COUNTS[1] + _COUNTS[2]).desc(), _SENT.desc(), "name")
    by_domain = conn.execute(worst).all() if domains and is_reported else []

    def outcomes(rows: Sequence[Row[*tuple[Any, ...]]]) -> Outcomes:
        sent, *counts = (sum(row._mapping[name] for row in rows) for name in ("sent", *OUTCOMES))
        values: list[Any] = [*counts, *(each / sent if is_reported else None for each in counts)]
        return Outcomes(sent, *values)

    kinds, names = ({row.name: outcomes([row]) for row in rows} for rows in (by_kind, by_domain))
    return Deliveries(cut or since, cut is None, outcomes(by_kind), kinds, names)


def _domain(conn: Connection) -> ColumnElement[str]:
    find = func.instr if conn.dialect.name == "sqlite" else func.strpos
    return func.substr(Job.recipient, find(Job.recipient, "@") + 1)
