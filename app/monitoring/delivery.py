"""What the provider has reported of the mail sent in a window: in all, by kind and by domain."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, func, select

from app.monitoring.definitions import FIGURES, jobs_of, within
from app.outbox.models import Job

# A report can come days after its mail, so these figures are never rolled up. Reading only the
# latest mails keeps their cost bounded.
MOST_MAILS = 25_000
MOST_DOMAINS = 10
OUTCOMES = ("delivered", "bounced", "complained")


@dataclass(frozen=True)
class Outcomes:
    sent: int
    delivered: int
    bounced: int
    complained: int
    # Shares of `sent`. None without any such report on any mail: silence is not a rate of zero.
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

    sent = func.count().label("sent")
    delivered, bounced, complained = (func.count().filter(FIGURES[name].only) for name in OUTCOMES)
    counts = select(sent, delivered, bounced, complained).where(*mails)

    by_kind = conn.execute(counts.add_columns(Job.kind).group_by(Job.kind).order_by(Job.kind)).all()
    total = [sum(row[place] for row in by_kind) for place in range(4)]
    is_reported = any(total[1:])
    # Returned mail tells of bounces and complaints alone, and a complaint counts as delivered.
    is_known = (total[1] > total[3], is_reported, is_reported)

    def outcomes(sent: int, *reported: int) -> Outcomes:
        rates = (n / sent if known else None for n, known in zip(reported, is_known, strict=True))
        values: list[Any] = [*reported, *rates]
        return Outcomes(sent, *values)

    # An erased person's mail has no domain.
    worst = counts.add_columns(_domain(conn).label("name")).where(Job.recipient != "")
    worst = worst.group_by("name").order_by((bounced + complained).desc(), sent.desc(), "name")
    by_domain = conn.execute(worst.limit(domains)).all() if domains and is_reported else []
    return Deliveries(
        since=cut or since,
        is_whole_window=cut is None,
        total=outcomes(*total),
        kinds={row.kind: outcomes(*row[:4]) for row in by_kind},
        domains={row.name: outcomes(*row[:4]) for row in by_domain},
    )


def _domain(conn: Connection) -> ColumnElement[str]:
    find = func.instr if conn.dialect.name == "sqlite" else func.strpos
    return func.substr(Job.recipient, find(Job.recipient, "@") + 1)
