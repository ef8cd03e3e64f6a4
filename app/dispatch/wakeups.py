"""RQ jobs. Each wakes a worker, which then asks SQL what is due: losing one loses no mail."""

import secrets
import time
from collections.abc import Sequence
from typing import NamedTuple

import structlog
from flask import Flask
from redis import BlockingConnectionPool, Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry
from rq import Queue
from rq.queue import EnqueueData
from rq.serializers import JSONSerializer

from app.outbox.dedupe import key_hash

QUEUE = "emails"
DELIVER = "workers.deliver.deliver_due"
# With this many waiting, the workers are awake and will find the row.
MOST_WAITING = 100
_TIMEOUT = 0.2
_CONNECTIONS = 3
_REST_AFTER_FAILURE = 1.0
# Workers take longer than this to get through so many, and busy callers need not ask each time.
_REST_WHEN_FULL = 0.05
_FAILED_KEPT = 3600

log = structlog.get_logger()


class Wakeup(NamedTuple):
    kind: str
    dedupe_key: str


def _rq_job(wakeup: Wakeup) -> EnqueueData:
    # RQ allows few characters in an id, and breaks when one is used twice.
    id = f"{wakeup.kind}-{key_hash(wakeup.dedupe_key)[:16]}-{secrets.token_hex(4)}"
    return Queue.prepare_data(
        DELIVER, job_id=id, timeout=-1, result_ttl=0, failure_ttl=_FAILED_KEPT
    )


def connect(url: str, *, timeout: float, connections: int) -> Redis:
    """A client that fails rather than retries, and never opens more than `connections`."""
    pool = BlockingConnectionPool.from_url(
        url,
        max_connections=connections,
        timeout=timeout,
        socket_timeout=timeout,
        socket_connect_timeout=timeout,
        retry=Retry(NoBackoff(), 0),
    )
    return Redis(connection_pool=pool)


class Wakeups:
    def __init__(self, redis_url: str) -> None:
        self.redis = connect(redis_url, timeout=_TIMEOUT, connections=_CONNECTIONS)
        self._queue = Queue(QUEUE, connection=self.redis, serializer=JSONSerializer)
        self._resting_until = 0.0
        self.reaches_redis = True

    def send(
        self,
        wakeups: Sequence[Wakeup],
        *,
        most_waiting: int = MOST_WAITING,
        must_write: bool = False,
    ) -> None:
        """Never raises and never waits long: the sweeper finds whatever this fails to tell."""
        if time.monotonic() < self._resting_until:
            return
        try:
            waiting = self._queue.count
            if wanted := wakeups[: max(most_waiting - waiting, 0)]:
                self._queue.enqueue_many([*map(_rq_job, wanted)])
            elif must_write:
                # A full Redis, or a replica, still answers a read.
                self.redis.set("acuse:writable", 1, ex=1)
            elif waiting >= MOST_WAITING:
                self._resting_until = time.monotonic() + _REST_WHEN_FULL
        except RedisError as error:
            self._resting_until = time.monotonic() + _REST_AFTER_FAILURE
            if self.reaches_redis:
                log.warning("redis_unreachable", error=str(error))
            self.reaches_redis = False
        else:
            self.reaches_redis = True


def init_app(app: Flask, redis_url: str) -> None:
    app.extensions["acuse.wakeups"] = Wakeups(redis_url)


def wakeups_of(app: Flask) -> Wakeups:
    found: Wakeups = app.extensions["acuse.wakeups"]
    return found
