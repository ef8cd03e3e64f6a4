"""Webhooks out. One thread does the SQL for all endpoints, and never waits for any of them.

One process at a time holds an endpoint, so a webhook needs no claim: it stays due until the end of
its request is written down. After a crash it is sent again, under the same id.
"""

import threading
import time

import structlog
from sqlalchemy import Connection, Engine, select

from app.base import db
from app.hooks import backlog, endpoints, feed, payloads
from app.hooks.attempts import Attempt, succeeded
from app.hooks.models import Endpoint
from app.hooks.posting import RequestThreads
from app.outbox import batches
from app.runtime.installation import Runtime

PAUSE = 0.2
_RENEW_EVERY = 1.0
# A failing endpoint gets a few requests a second, however much it is owed.
_BACK_OFF_SECONDS = 1.0
_SMALLEST_BATCH, _LARGEST_BATCH = 32, 2000

log = structlog.get_logger()


class _LeasedEndpoint:
    """An endpoint that this process serves."""

    def __init__(self, endpoint: Endpoint, runtime: Runtime) -> None:
        self._id, self._position, self._runtime = endpoint.id, endpoint.position, runtime
        self.threads = RequestThreads(runtime.settings)
        self.under_way: dict[int, backlog.Due] = {}
        self._ended: dict[int, Attempt] = {}
        self._successes = 0
        self._back_off_until = 0.0

    def record_and_read_feed(self, conn: Connection, feed_end: int = 0) -> bool:
        """Writes down what has ended, and takes new events. True when the feed has more."""
        for event_id, attempt in self.threads.collect().items():
            if attempt:
                self._ended[event_id] = attempt
            else:
                del self.under_way[event_id]
        if not self._ended and self._position >= feed_end:
            return False
        batches.begin_on_indexes(conn)
        # A long replay or removal must not hold up the other endpoints.
        this = db.locking(conn, select(Endpoint).where(Endpoint.id == self._id), skip_locked=True)
        endpoint, position = db.fetch_first(conn, this), self._position
        if endpoint and self._ended:
            ended = [(self.under_way[id], attempt) for id, attempt in self._ended.items()]
            backlog.record(conn, endpoint, ended)
        if endpoint and position < feed_end:
            position = backlog.take_from_feed(conn, endpoint)
        conn.commit()
        self._position = position
        if endpoint and self._ended:
            self._clear_recorded()
        return position < feed_end

    def _clear_recorded(self) -> None:
        failed = [attempt for attempt in self._ended.values() if not succeeded(attempt)]
        self._successes += len(self._ended) - len(failed)
        if failed:
            log.warning("webhooks_failed", endpoint=self._id, count=len(failed), last=failed[-1])
        if len(failed) == len(self._ended):
            self._back_off_until = time.monotonic() + _BACK_OFF_SECONDS
        while self._ended:
            del self.under_way[self._ended.popitem()[0]]

    def send_due(self, conn: Connection) -> None:
        if not self.threads.keeps_up() or time.monotonic() < self._back_off_until:
            return
        now = batches.begin_on_indexes(conn)
        # A few times what it accepted of the last batch, so that no payload waits and goes stale.
        size = min(max(_SMALLEST_BATCH, 3 * self._successes), _LARGEST_BATCH)
        found = backlog.due(conn, self._id, size, skip=self.under_way)
        due = {webhook.event_id: webhook for webhook in found}
        # Read each time, so that a new secret signs at once.
        if endpoint := due and db.fetch_first(conn, select(Endpoint).filter_by(id=self._id)):
            target = endpoints.target_of(self._runtime.outbox.vault, endpoint, now)
            built = payloads.build(conn, self._runtime, due)
            self.under_way |= {id: due[id] for id in built}
            self.threads.hand_over(target, built)
            self._successes = 0
        conn.commit()


class Webhooks:
    def __init__(self, name: str, runtime: Runtime, engine: Engine) -> None:
        self._name, self._runtime, self._engine = name, runtime, engine
        self._leased: dict[str, _LeasedEndpoint] = {}
        self._renew_at = 0.0
        self._is_closed = False
        self._lock = threading.Lock()

    def run_once(self) -> bool:
        """Records what has ended and sends what is due. True while there is more to do."""
        with self._lock:
            must_renew = time.monotonic() >= self._renew_at
            if self._is_closed or not (self._leased or must_renew):
                return False
            with self._engine.connect() as conn:
                if must_renew:
                    self._renew_leases(conn)
                feed_end = feed.publish(conn) if self._leased else 0
                conn.commit()
                is_busy = False
                for leased in self._leased.values():
                    is_busy |= leased.record_and_read_feed(conn, feed_end)
                    leased.send_due(conn)
                    is_busy |= bool(leased.under_way)
            return is_busy

    def _renew_leases(self, conn: Connection) -> None:
        lease = self._runtime.settings.lease_seconds
        ours = endpoints.take_leases(conn, self._runtime.outbox.vault, self._name, lease)
        conn.commit()
        for id in self._leased.keys() - {endpoint.id for endpoint in ours}:
            self._leased.pop(id).threads.close()
        self._leased |= {
            e.id: _LeasedEndpoint(e, self._runtime) for e in ours if e.id not in self._leased
        }
        self._renew_at = time.monotonic() + min(_RENEW_EVERY, lease / 4)

    def close(self, seconds: float) -> None:
        """Gives the requests under way so long to end, and the endpoints to another process."""
        give_up_at = time.monotonic() + seconds
        with self._lock:
            self._is_closed = True
            if not self._leased:
                return
            ours = self._leased.values()
            for leased in ours:
                leased.threads.close()
            with self._engine.connect() as conn:
                while time.monotonic() < give_up_at and any(one.under_way for one in ours):
                    time.sleep(PAUSE / 10)
                    for leased in ours:
                        leased.record_and_read_feed(conn)
                endpoints.end_leases(conn, self._name)
                conn.commit()
