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
from app.outbox import batches
from app.runtime.installation import Runtime

PAUSE = 0.2
_LOOK_EVERY = 1.0
# A failing endpoint gets a few requests a second, however much it is owed.
_REST_SECONDS = 1.0
_SMALLEST_BATCH, _LARGEST_BATCH = 32, 2000

log = structlog.get_logger()


class _HeldEndpoint:
    """An endpoint that this process serves."""

    def __init__(self, endpoint: Endpoint, runtime: Runtime) -> None:
        # Imported here, so that a worker with no endpoint carries no HTTP client.
        from app.hooks.posting import RequestThreads

        self._id, self._position, self._runtime = endpoint.id, endpoint.position, runtime
        self.threads = RequestThreads(endpoint.origin, runtime.settings)
        self.in_hand: dict[int, backlog.Due] = {}
        self._ended: dict[int, Attempt] = {}
        self._successes = 0
        self._rest_until = 0.0

    def settle(self, conn: Connection, feed_end: int = 0) -> bool:
        """Writes down what has ended, and takes new events. True when the feed has more."""
        for event_id, attempt in self.threads.collect().items():
            if attempt:
                self._ended[event_id] = attempt
            else:
                del self.in_hand[event_id]
        if not self._ended and self._position >= feed_end:
            return False
        batches.begin_on_indexes(conn)
        # A long replay or removal must not hold up the other endpoints.
        this = db.locking(conn, select(Endpoint).where(Endpoint.id == self._id), skip_locked=True)
        endpoint, position = db.fetch_first(conn, this), self._position
        if endpoint and self._ended:
            backlog.record(conn, endpoint, [(self.in_hand[id], a) for id, a in self._ended.items()])
        if endpoint and position < feed_end:
            position = backlog.take_from_feed(conn, endpoint)
        conn.commit()
        self._position = position
        if endpoint and self._ended:
            self._forget_ended()
        return position < feed_end

    def _forget_ended(self) -> None:
        failed = [attempt for attempt in self._ended.values() if not succeeded(attempt)]
        self._successes += len(self._ended) - len(failed)
        if failed:
            log.warning("webhooks_failed", endpoint=self._id, count=len(failed), last=failed[-1])
        if len(failed) == len(self._ended):
            self._rest_until = time.monotonic() + _REST_SECONDS
        while self._ended:
            del self.in_hand[self._ended.popitem()[0]]

    def send_due(self, conn: Connection) -> None:
        if not self.threads.keeps_up() or time.monotonic() < self._rest_until:
            return
        now = batches.begin_on_indexes(conn)
        # As many as it is likely to take while they are fresh.
        size = min(max(_SMALLEST_BATCH, 3 * self._successes), _LARGEST_BATCH)
        due = {each.event_id: each for each in backlog.due(conn, self._id, size, but=self.in_hand)}
        # Read each time, so that a new secret signs at once.
        if endpoint := due and db.fetch_first(conn, select(Endpoint).filter_by(id=self._id)):
            target = endpoints.target_of(self._runtime.outbox.vault, endpoint, now)
            built = payloads.build(conn, self._runtime, due)
            self.in_hand |= {id: due[id] for id in built}
            self.threads.hand_over(target, built)
            self._successes = 0
        conn.commit()


class Webhooks:
    def __init__(self, name: str, runtime: Runtime, engine: Engine) -> None:
        self._name, self._runtime, self._engine = name, runtime, engine
        self._held: dict[str, _HeldEndpoint] = {}
        self._look_at = 0.0
        self._is_closed = False
        self._turn = threading.Lock()

    def tend(self) -> bool:
        """One round. True while requests are under way, or more events are to come."""
        with self._turn:
            must_look = time.monotonic() >= self._look_at
            if self._is_closed or not (self._held or must_look):
                return False
            with self._engine.connect() as conn:
                if must_look:
                    self._hold_endpoints(conn)
                feed_end = feed.publish(conn) if self._held else 0
                conn.commit()
                is_busy = False
                for held in self._held.values():
                    is_busy |= held.settle(conn, feed_end)
                    held.send_due(conn)
                    is_busy |= bool(held.in_hand)
            return is_busy

    def _hold_endpoints(self, conn: Connection) -> None:
        lease = self._runtime.settings.lease_seconds
        ours = endpoints.hold(conn, self._runtime.outbox.vault, self._name, lease)
        conn.commit()
        for id in self._held.keys() - {endpoint.id for endpoint in ours}:
            self._held.pop(id).threads.close()
        self._held |= {
            e.id: _HeldEndpoint(e, self._runtime) for e in ours if e.id not in self._held
        }
        self._look_at = time.monotonic() + min(_LOOK_EVERY, lease / 4)

    def close(self, seconds: float) -> None:
        """Gives the requests under way so long to end, and the endpoints to another process."""
        give_up_at = time.monotonic() + seconds
        with self._turn:
            self._is_closed = True
            if not self._held:
                return
            for held in self._held.values():
                held.threads.close()
            with self._engine.connect() as conn:
                while time.monotonic() < give_up_at and any(h.in_hand for h in self._held.values()):
                    time.sleep(PAUSE / 10)
                    for held in self._held.values():
                        held.settle(conn)
                endpoints.let_go(conn, self._name)
                conn.commit()
