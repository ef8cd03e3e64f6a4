"""Ends the wait on a PostgreSQL connection that is open, but leads nowhere.

A proxy or a firewall can keep a line up and forward nothing, which no TCP timeout notices. A plain
time limit would also cut a long migration or export. So after a long wait we ask the server, on a
new connection, whether it is working on the statement, and cut the line only when it is not.
"""

import contextlib
import os
import socket
import threading
import time
from datetime import timedelta
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
import structlog
from psycopg.pq import TransactionStatus
from sqlalchemy import Engine, event

PATIENCE = 10.0
_TICK = 1.0

# A pooler hides which session is ours, so there any long statement of our user might be.
_IS_AT_WORK = """
    SELECT FROM pg_stat_activity WHERE CASE WHEN %(pid)s::int IS NULL
      THEN (usename, datname, state) = (current_user, current_database(), 'active')
        AND query_start < now() - %(lately)s
      ELSE pid = %(pid)s AND (state = 'active' OR state_change > now() - %(lately)s)
    END
"""
# The server will never hear of the cut, and would keep the transaction's locks.
_END_TRANSACTION = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE pid = %(pid)s AND starts_with(state, 'idle in transaction')
"""

log = structlog.get_logger()
_Driver = psycopg.Connection[Any]


class _Watch:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._address: dict[str, Any] = {}
        # Each open connection, with what its pool knows of it.
        self._lines: WeakKeyDictionary[_Driver, dict[str, Any]] = WeakKeyDictionary()

    def connect(self, _dialect: Any, record: Any, _args: Any, address: dict[str, Any]) -> _Driver:
        driver = psycopg.connect(**address)
        with self._lock:
            self._address, self._lines[driver] = address, record.info
            # Started here, since a thread does not survive a web server's fork.
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._run, name="dead_lines", daemon=True)
                self._thread.start()
        return driver

    def _run(self) -> None:
        while lines := self._open_lines():
            for driver, info in lines:
                # The connection's own thread may close it at any moment.
                with contextlib.suppress(psycopg.Error, OSError):
                    self._check(driver, info)
            time.sleep(_TICK)

    def _open_lines(self) -> list[tuple[_Driver, dict[str, Any]]]:
        with self._lock:
            lines = [(driver, info) for driver, info in self._lines.items() if not driver.closed]
            if not lines:
                self._thread = None
            return lines

    def _check(self, driver: _Driver, info: dict[str, Any]) -> None:
        if driver.info.transaction_status is not TransactionStatus.ACTIVE:
            info.pop("waiting_since", None)
        elif time.monotonic() - info.setdefault("waiting_since", time.monotonic()) > PATIENCE:
            # Whatever comes of asking, the next question is as far off again.
            asked_at = info["waiting_since"] = time.monotonic()
            if self._is_dead(None if info.get("is_pooled") else driver.info.backend_pid):
                time.sleep(_TICK / 10)  # An answer may have been on its way.
                is_waiting = driver.info.transaction_status is TransactionStatus.ACTIVE
                if is_waiting and info.get("waiting_since") == asked_at:
                    log.warning("database_connection_cut", silent_seconds=PATIENCE)
                    _cut(driver)

    def _is_dead(self, pid: int | None) -> bool:
        """Raises when the server cannot say, as when it has no room for another connection."""
        try:
            asking = psycopg.connect(**self._address, autocommit=True)
        except psycopg.errors.ConnectionTimeout:
            return True
        with asking:
            (limit := threading.Timer(PATIENCE / 2, _cut, [asking])).start()
            try:
                given = {"pid": pid, "lately": timedelta(seconds=PATIENCE / 2)}
                if asking.execute(_IS_AT_WORK, given).rowcount:
                    return False
                asking.execute(_END_TRANSACTION, given)
                return True
            finally:
                limit.cancel()


def _cut(driver: _Driver) -> None:
    """The thread that waits on it then gets the error of a lost connection."""
    with socket.socket(fileno=os.dup(driver.fileno())) as line:
        line.shutdown(socket.SHUT_RDWR)


def watch(engine: Engine) -> None:
    event.listen(engine, "do_connect", _Watch().connect)

    @event.listens_for(engine, "before_cursor_execute")
    def begin_a_new_wait(conn: Any, *_statement: object) -> None:
        conn.info.pop("waiting_since", None)
