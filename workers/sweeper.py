"""The one clock. Every worker process runs a sweeper; any number can run at once."""

import time
from datetime import datetime, timedelta

from flask import Flask
from sqlalchemy import Connection, Engine

from app.base import db
from app.dispatch import domains, heartbeats
from app.dispatch.claims import Claims
from app.dispatch.wakeups import wakeups_of
from app.outbox import leases, outcomes, transitions
from app.runtime.installation import runtime

_LONGEST_PAUSE = 0.5
_BEAT_EVERY = 2.0


class Sweeper:
    def __init__(self, name: str, app: Flask, engine: Engine, claims: Claims) -> None:
        self._name, self._engine, self._claims = name, engine, claims
        self._settings, self._wakeups = runtime(app).settings, wakeups_of(app)
        self.pause = min(_LONGEST_PAUSE, self._settings.lease_seconds / 4)
        self._renew_at = self._beat_at = 0.0
        self._longest_gap = timedelta(seconds=self._settings.lease_seconds * 0.6)
        self._last_swept: datetime | None = None
        self._judge_from: datetime | None = None

    def sweep(self) -> None:
        self._renew_leases()
        self._end_abandoned_and_overdue()
        self._wake_workers()
        self._beat()

    def _renew_leases(self) -> None:
        if time.monotonic() >= self._renew_at and (held := self._claims.in_hand.leases()):
            with self._engine.begin() as conn:
                leases.renew(conn, held, self._settings.lease_seconds)
            self._renew_at = time.monotonic() + self._settings.lease_seconds / 5

    def _end_abandoned_and_overdue(self) -> None:
        with self._engine.begin() as conn:
            if self._may_judge_leases(conn):
                outcomes.recover_expired_leases(conn, self._settings.retry_intervals)
            transitions.expire_overdue(conn)

    def _may_judge_leases(self, conn: Connection) -> bool:
        """Not just after the database was away or hung: live workers could not renew either."""
        now = db.now(conn)
        if self._last_swept and now - self._last_swept > self._longest_gap:
            self._judge_from = now + timedelta(seconds=6 * self.pause)
        self._last_swept = now
        return self._judge_from is None or now >= self._judge_from

    def _wake_workers(self) -> None:
        # A commit, because psycopg forgets its prepared statements at a rollback.
        with self._engine.begin() as conn:
            waiting = self._claims.waiting(conn, self._settings.worker_concurrency)
        # Also with none waiting: it is how the heartbeat learns whether Redis answers.
        self._wakeups.send(waiting, most_waiting=len(waiting), must_write=True)

    def _beat(self) -> None:
        if time.monotonic() >= self._beat_at:
            with self._engine.begin() as conn:
                heartbeats.beat(
                    conn,
                    self._name,
                    threads=self._settings.worker_concurrency,
                    in_hand=len(self._claims.in_hand.leases()),
                    reaches_redis=self._wakeups.reaches_redis,
                )
                domains.note_slow(conn, self._claims.stalls.slow())
            self._beat_at = time.monotonic() + _BEAT_EVERY
