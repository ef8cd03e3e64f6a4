"""The schema's history, run by Alembic. A released migration is never edited.

A product that is built on Acuse has a second history, in its `own` folder and with its own table
of versions, so that the two never meet in one head. Ours runs first.
"""

import tempfile
import time
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from psycopg.errors import QueryCanceled
from sqlalchemy import Connection, Engine, create_engine, exc, func, inspect, select, text

from app.base.tables import Base

VERSION_TABLES = ("alembic_version", "alembic_version_own")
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


def _histories(conn: Connection, own: Path | None) -> list[Config]:
    here, configs = Path(__file__).parent, []
    for table, folder in zip(VERSION_TABLES, (here / "versions", own), strict=True):
        if folder:
            config = Config(attributes={"connection": conn, "version_table": table})
            config.set_main_option("path_separator", "newline")
            config.set_main_option("script_location", str(here).replace("%", "%%"))
            config.set_main_option("version_locations", str(folder).replace("%", "%%"))
            configs.append(config)
    return configs


def _written(history: Config) -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(history).walk_revisions()]


def _applied(history: Config) -> tuple[str, ...]:
    conn, table = history.attributes["connection"], history.attributes["version_table"]
    return MigrationContext.configure(conn, opts={"version_table": table}).get_current_heads()


def upgrade(engine: Engine, own: Path | None = None) -> None:
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < give_up_at:
        try:
            with engine.begin() as conn:
                return _upgrade(conn, own)
        except _TablesBusy:
            time.sleep(_LOCK_SECONDS)
    raise UpgradeRefused(
        "A long transaction, such as a backup, keeps the tables busy: try again when it has ended."
    )


def _upgrade(conn: Connection, own: Path | None) -> None:
    histories = _histories(conn, own)
    if conn.dialect.name == "sqlite":
        _check_is_ours(histories, set(inspect(conn).get_table_names()))
    else:
        # Two releases at once take turns.
        conn.execute(select(func.pg_advisory_xact_lock(_UPGRADE_LOCK)))
        tables = set(conn.scalars(_POSTGRESQL_TABLES))
        _check_is_ours(histories, tables)
        if (ours := tables & Base.metadata.tables.keys()) and not is_up_to_date(conn, own):
            _lock(conn, ours)
    for history in histories:
        command.upgrade(history, "head")


def _check_is_ours(histories: list[Config], tables: set[str]) -> None:
    revisions, others = _applied(histories[0]), sorted(tables.difference(VERSION_TABLES))
    # Another app may also number its revisions 0001, and have a table of jobs.
    if (revisions or others) and not (revisions and "dedupe_keys" in tables):
        raise UpgradeRefused(
            f"This database is another app's (it has {', '.join(others[:3] or tables)}): "
            "point DATABASE_URL at an empty one, for Acuse alone."
        )
    for history, name in zip(histories, ("Acuse", "APP_PACKAGE"), strict=False):
        if unknown := set(_applied(history)).difference(_written(history)):
            raise UpgradeRefused(
                f"A newer version of {name} has upgraded this database (to {min(unknown)}), "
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


def is_up_to_date(conn: Connection, own: Path | None = None) -> bool:
    return all([*_applied(each)] == _written(each)[:1] for each in _histories(conn, own))


def draft(message: str, own: Path | None = None) -> None:
    """Write a migration for what the models declare and the histories lack."""
    with tempfile.TemporaryDirectory() as folder:
        engine = create_engine(f"sqlite:///{folder}/draft.db")
        upgrade(engine, own)
        with engine.begin() as conn:
            history = _histories(conn, own)[-1]
            number = f"{len(_written(history)) + 1:04}"
            command.revision(history, message, autogenerate=True, rev_id=number)
