"""The suppression list as records and as CSV, which `importing` reads back."""

import csv
from collections.abc import Iterator
from typing import IO

from sqlalchemy import Connection, select

from app.base.spreadsheets import guard
from app.outbox.job_json import iso
from app.outbox.models import Suppression

COLUMNS = ("address", "scope", "reason", "detail", "created_at", "address_hash")


def records(conn: Connection) -> Iterator[dict[str, str | None]]:
    """Newest first. An erased person's entry has its hash and no address."""
    query = select(*(Suppression.__table__.c[name] for name in COLUMNS)).order_by(
        Suppression.created_at.desc(), Suppression.address_hash, Suppression.scope
    )
    for row in conn.execute(query.execution_options(yield_per=1000)):
        yield row._asdict() | {"created_at": iso(row.created_at)}


def write_csv(conn: Connection, file: IO[str]) -> None:
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(COLUMNS)
    writer.writerows([guard(value or "") for value in row.values()] for row in records(conn))
