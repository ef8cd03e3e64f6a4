"""A worker process: its threads, and how it starts and stops."""

import contextlib
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import structlog
from flask import Flask
from psycopg.pq import TransactionStatus
from redis import RedisError
from sqlalchemy import Connection, Engine, create_engine, event
from sqlalchemy.pool import ConnectionPoolEntry

from app.base.engines import DATABASE_AWAY, cause_of, engine_options, is_pooled, prepare_engine
from app.base.settings import Settings
from app.dispatch import heartbeats, wakeups
from app.dispatch.claims import Claims
from app.runtime.installation import runtime
from app.wiring.factory import stop_signals, wait_for_stop
from workers import webhooks
from workers.chores import Chores
from workers.deliver import SendingContext, deliver_one
from workers.rq_thread import REDIS_TIMEOUT, SendingThread
from workers.shared_commits import SharedCommits
from workers.sweeper import Sweeper

# Together under 25 s: Heroku's SIGKILL follows its SIGTERM after 30.
_FINISH_SECONDS = 20
_RECORD_SECONDS = 2
_SIGN_OFF_SECONDS = 1.5
_WEBHOOK_SECONDS = 0.8
_TICK = 0.1

log = structlog.get_logger()


def worker_engine(settings: Settings) -> Engine:
    # No ping before each use: every caller here retries anyway.
    options = engine_options(settings.database_url) | {"pool_pre_ping": False}
    engine = create_engine(settings.database_url, **options)
    prepare_engine(engine)
    if engine.dialect.name == "postgresql":
        _limit_idle_transactions(engine, min(settings.lease_seconds, 10))
    return engine


def _limit_idle_transactions(engine: Engine, seconds: float) -> None:
    """A process frozen inside a transaction would keep its rows from the other sweepers."""
    limit = f"idle_in_transaction_session_timeout = {round(seconds * 1000)}"

    @event.listens_for(engine, "connect")
    def for_the_session(driver: Any, record: ConnectionPoolEntry) -> None:
        # Behind a pooler we begin each transaction ourselves, below.
        driver.autocommit = is_pooled(record)
        if not is_pooled(record):
            driver.execute(f"SET {limit}")
            driver.commit()

    # Not on "begin": after an error there, SQLAlchemy never begins on that connection again.
    @event.listens_for(engine, "before_cursor_execute")
    def for_the_transaction(conn: Connection, cursor: Any, *_statement: object) -> None:
        if is_pooled(conn) and cursor.connection.info.transaction_status is TransactionStatus.IDLE:
            # In one message: frozen after a lone BEGIN, we would keep one of the pooler's sessions.
            cursor.execute(f"BEGIN; SET LOCAL {limit}")


class WorkerProcess:
    def __init__(self, app: Flask) -> None:
        self._app, own = app, runtime(app)
        self.name = f"{socket.gethostname()[:20]}.{os.getpid()}.{secrets.token_hex(2)}"
        self._engine = worker_engine(own.settings)
        self._claims = Claims(own, f"worker:{self.name}")
        self._commits = SharedCommits(self._engine, self._claims, own.settings)
        self._stopping = threading.Event()
        self._stopped = threading.Event()

        concurrency = own.settings.worker_concurrency
        # One spare, because RQ takes a second connection for a moment as a job ends.
        redis = wakeups.connect(
            own.settings.redis_url, timeout=REDIS_TIMEOUT, connections=concurrency + 1
        )
        new_context = partial(SendingContext, own, self._commits, self._stopping)
        self._senders = [
            SendingThread(f"{self.name}.{number}", app, redis, new_context())
            for number in range(1, concurrency + 1)
        ]
        self._spare = new_context()
        self._contexts = [self._spare, *(sender.context for sender in self._senders)]
        self._sweeper = Sweeper(self.name, app, self._engine, self._claims)
        self._webhooks = webhooks.Webhooks(self.name, own, self._engine)
        self._sweeping = self._repeating("sweeper", self._sweeper.sweep, self._sweeper.pause)
        self._threads = [
            threading.Thread(target=self._commits.run, name="commits", daemon=True),
            *self._senders,
            self._sweeping,
            self._repeating("spare", self._pass_a_jam, _TICK),
            self._repeating("chores", Chores(self._engine, own.settings).do_next, _TICK),
            self._repeating("webhooks", self._webhooks.run_once, webhooks.PAUSE),
        ]
        if own.settings.bounce_mailbox_url:
            # Imported here, so that other workers do not carry an IMAP client in their memory.
            from app.feedback.returned import mailbox

            read = partial(mailbox.read_new_mail, self._engine, own)
            self._threads.append(self._repeating("mailbox", read, mailbox.PAUSE))

    def run(self, *, burst: bool = False) -> bool:
        """From the main thread. Returns after a signal or, with `burst`, when nothing is due.

        False when a thread has died: the process must then end, so that its supervisor restarts it.
        """

        def dead_threads() -> list[str]:
            return [thread.name for thread in self._threads if not thread.is_alive()]

        def is_done() -> bool:
            return burst and self.has_nothing_to_do() and not self._webhooks.run_once()

        signals = stop_signals()
        if burst:
            self._sweeper.sweep()
        self.start()
        wait_for_stop(signals, lambda: bool(dead_threads()) or is_done())
        if dead := dead_threads():
            log.error("worker_thread_died", worker=self.name, threads=dead)
        # Without that thread nothing more can be written, so there is nothing to wait for.
        if "commits" not in dead:
            self.stop()
        return not dead

    def start(self) -> None:
        for thread in self._threads:
            thread.start()
        log.info("worker_started", worker=self.name, threads=len(self._senders))

    def has_nothing_to_do(self) -> bool:
        with self._engine.connect() as conn:
            is_idle = self._commits.is_idle
            # Asked twice, since a claim may commit while we look.
            return is_idle() and not self._claims.waiting(conn, 1) and is_idle()

    def stop(self) -> None:
        log.info("worker_stopping", worker=self.name, in_hand=len(self._claims.in_hand))
        self._commits.close()
        self._stopping.set()
        if not self._wait_until_idle(_FINISH_SECONDS):
            for context in self._contexts:
                for transport in context.transports.values():
                    transport.abort()
            self._wait_until_idle(_RECORD_SECONDS)
        self._stopped.set()
        # In a thread, because the database or Redis may be hanging.
        signing_off = threading.Thread(target=self._sign_off, daemon=True)
        signing_off.start()
        signing_off.join(_SIGN_OFF_SECONDS)
        log.info("worker_stopped", worker=self.name, left_to_sweeper=len(self._claims.in_hand))

    def _pass_a_jam(self) -> None:
        """The spare connection takes other domains' mail, and only while all others are stalled."""
        is_jammed = self._claims.stalls.is_jammed
        with self._app.app_context():
            while is_jammed() and deliver_one(self._spare):
                pass
        if not is_jammed():
            self._spare.close_connections()

    def _sign_off(self) -> None:
        if self._commits.is_idle():
            for context in self._contexts:
                context.close_connections()
        self._sweeping.join()
        with contextlib.suppress(*DATABASE_AWAY), self._engine.begin() as conn:
            heartbeats.sign_off(conn, self.name)
        with contextlib.suppress(RedisError):
            for sender in self._senders:
                sender.leave_rq()
        with contextlib.suppress(*DATABASE_AWAY):
            self._webhooks.close(_WEBHOOK_SECONDS)

    def _wait_until_idle(self, seconds: float) -> bool:
        give_up_at = time.monotonic() + seconds
        while not self._commits.is_idle():
            if time.monotonic() > give_up_at:
                return False
            time.sleep(_TICK / 5)
        return True

    def _repeating(self, name: str, action: Callable[[], Any], pause: float) -> threading.Thread:
        def repeat() -> None:
            was_away = False
            while not self._stopped.is_set():
                try:
                    action()
                    was_away = False
                except DATABASE_AWAY as error:
                    if not was_away:
                        log.warning("database_unreachable", thread=name, error=cause_of(error))
                    was_away = True
                except Exception:
                    log.exception("round_failed", thread=name)
                self._stopped.wait(pause)

        return threading.Thread(target=repeat, name=name, daemon=True)
