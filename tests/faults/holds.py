"""Stops a worker inside one of its transactions, from outside: a trigger waits for our lock."""

import psycopg

from tests.support.waiting import wait_for

CLAIM = "OLD.status = 'pending' AND NEW.status = 'processing'"
MARK = "NEW.handing_over AND NOT OLD.handing_over"
SENT = "NEW.status = 'sent'"

_WAIT_FOR_THE_TEST = """
    CREATE FUNCTION wait_for_the_test() RETURNS trigger LANGUAGE plpgsql SET lock_timeout = 0
    AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END'
"""
# Only the trigger's lock: the product takes advisory locks of its own.
_HELD = """
    SELECT count(*) FROM pg_locks
    WHERE locktype = 'advisory' AND (classid, objid, mode) = (0, 1, 'ShareLock')
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


class Holds:
    def __init__(self, database_url):
        self._connection = psycopg.connect(database_url, autocommit=True)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._connection.close()

    def before_commit(self, change):
        """If the worker dies here, the change is rolled back."""
        self._hold(change, "")

    def during_commit(self, change):
        """If the worker dies here, the change is committed, and the worker never hears of it."""
        self._hold(change, "INITIALLY DEFERRED")

    def wait_until_reached(self):
        wait_for(self._held, 60, "a worker's transaction to reach the hold")

    def release(self):
        self._connection.execute("SELECT pg_advisory_unlock(1)")
        wait_for(lambda: not self._held(), 60, "the held transaction to end")

    def _hold(self, change, timing):
        self._connection.execute("SELECT pg_advisory_lock(1)")
        self._connection.execute(_WAIT_FOR_THE_TEST)
        self._connection.execute(
            f"CREATE CONSTRAINT TRIGGER hold AFTER UPDATE ON jobs {timing} "
            f"FOR EACH ROW WHEN ({change}) EXECUTE FUNCTION wait_for_the_test()"
        )

    def _held(self):
        return self._connection.execute(_HELD).fetchone()[0]
