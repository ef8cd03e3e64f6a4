"""One migrated PostgreSQL database for test after test: emptying is cheaper than creating."""

import contextlib

import psycopg

from tests.support.postgres import OWN_CONNECTION

# Changes with any table, function, trigger, statistic or setting that a test leaves behind.
_CATALOGUE = " UNION ALL ".join(
    f"SELECT count(*), sum(xmin::text::bigint) FROM {rows}"
    for rows in (
        "pg_class WHERE relnamespace = 'public'::regnamespace",
        "pg_attribute WHERE attrelid > 16383",
        "pg_proc WHERE oid > 16383",
        "pg_trigger",
        "pg_statistic WHERE starelid > 16383",
        "pg_db_role_setting",
    )
)
_DISCONNECT_OTHERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid != pg_backend_pid()
"""
_RESTART_SEQUENCES = "SELECT setval(seqrelid, seqstart, false) FROM pg_sequence"


class ReusedDatabase:
    def __init__(self, server, template):
        self._server = server
        self._template = template
        self._url = None

    @contextlib.contextmanager
    def borrow(self):
        """The URL of a database as the migrations left it."""
        if self._url is None:
            self._create()
        yield self._url
        if not self._empty():
            self._connection.close()
            url, self._url = self._url, None
            self._server.drop_database(url)

    def _create(self):
        self._url = self._server.create_database(self._template)
        self._connection = psycopg.connect(
            self._url, autocommit=True, application_name=OWN_CONNECTION
        )
        run = self._connection.execute
        run("SET session_replication_role = replica")  # Checks no foreign key.
        self._steps = [_RESTART_SEQUENCES]
        for (table,) in run("SELECT tablename FROM pg_tables WHERE schemaname = 'public'"):
            self._steps.append(f"DELETE FROM {table}")
            if run(f"SELECT FROM {table}").rowcount:
                run(f"CREATE TEMPORARY TABLE migrated_{table} AS TABLE {table}")
                self._steps.append(f"INSERT INTO {table} TABLE migrated_{table}")
        self._catalogue = run(_CATALOGUE).fetchall()

    def _empty(self):
        """False when the test changed more than rows, or restarted the server."""
        run = self._connection.execute
        try:
            while run(_DISCONNECT_OTHERS).rowcount:
                pass
            if run(_CATALOGUE).fetchall() != self._catalogue:
                return False
            run(";".join(self._steps))
        except psycopg.OperationalError:
            return False
        return True
