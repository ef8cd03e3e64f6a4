"""The schema's history, run by Alembic. A released migration is never edited."""

import time
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from psycopg.errors import QueryCanceled
from sqlalchemy import Connection, Engine, exc, func, inspect, select, text

from app.base.tables import Base

_UPGRADE_LOCK = 0x61637573
# Under PostgreSQL's deadlock_timeout, so that the upgrade gives way, and never a request.
_LOCK_SECONDS = 0.4
_PATIENCE_SECONDS = 300
# Without an extension's own, such as the one that PostGIS puts in a new database.
_POSTGRESQL_TABLES = text("""
    SELECT relname FROM pg_class
    WHERE relkind IN ('r', 'p') AND relnamespace = to_regnamespace(quote_ident(current_schema()))
      AND oid NOT IN (SELECT objid FROM pg_depend WHERE deptype = 'e')
""")


class UpgradeRefused(Exception):
    """Nothing was changed. The message is for the operator."""


class _TablesBusy(Exception):
    pass


def _config(conn: Connection) -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    config.attributes["connection"] = conn
    return config


def upgrade(engine: Engine) -> None:
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < give_up_at:
        try:
            with engine.begin() as conn:
                return _upgrade(conn)
        except _TablesBusy:
            time.sleep(_LOCK_SECONDS)
    raise UpgradeRefused(
        "A long transaction, such as a backup, keeps the tables busy: try again when it has ended."
    )


def _upgrade(conn: Connection) -> None:
    if conn.dialect.name == "sqlite":
        _check_is_ours(conn, set(inspect(conn).get_table_names()))
    else:
        # Two releases at once take turns.
        conn.execute(select(func.pg_advisory_xact_lock(_UPGRADE_LOCK)))
        tables = set(conn.scalars(_POSTGRESQL_TABLES))
        _check_is_ours(conn, tables)
        if (ours := tables & Base.metadata.tables.keys()) and not is_up_to_date(conn):
            _lock(conn, ours)
    command.upgrade(_config(conn), "head")


def _check_is_ours(conn: Connection, tables: set[str]) -> None:
    revisions = MigrationContext.configure(conn).get_current_heads()
    others = sorted(tables - {"alembic_version"})
    # Another app may also number its revisions 0001, and have a table of jobs.
    if (revisions or others) and not (revisions and "dedupe_keys" in tables):
        raise UpgradeRefused(
            f"This database is another app's (it has {', '.join(others[:3] or tables)}): "
            "point DATABASE_URL at an empty one, for Acuse alone."
        )
    history = ScriptDirectory.from_config(_config(conn)).walk_revisions()
    if unknown := set(revisions) - {script.revision for script in history}:
        raise UpgradeRefused(
            f"A newer version of Acuse has upgraded this database (to {min(unknown)}), "
            "so this one leaves it alone."
        )


def _lock(conn: Connection, tables: set[str]) -> None:
    """All at once and briefly, or not at all.

    Taken one by one as the migrations need them, locks would deadlock with running requests and
    workers. And while we wait for one, all mail waits behind us.
    """
    # Transactions come to these two last.
    names = ", ".join([*sorted(tables - {"jobs", "events"}), "jobs", "events"])
    conn.execute(text(f"SET LOCAL statement_timeout = '{_LOCK_SECONDS}s'"))
    try:
        conn.execute(text(f"LOCK TABLE {names}"))
    except exc.OperationalError as error:
        if isinstance(error.orig, QueryCanceled):
            raise _TablesBusy from None
        raise
    conn.execute(text("SET LOCAL statement_timeout = 0"))


def is_up_to_date(conn: Connection) -> bool:
    head = ScriptDirectory.from_config(_config(conn)).get_current_head()
    return MigrationContext.configure(conn).get_current_revision() == head


def draft(engine: Engine, revision: str, message: str) -> None:
    """Write a migration for what the models declare and the database lacks."""
    with engine.begin() as conn:
        command.revision(_config(conn), message, autogenerate=True, rev_id=revision)
