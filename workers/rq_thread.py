"""An RQ worker that lives in a thread, and the loop that keeps one running through anything."""

import contextlib
import secrets
import threading

import structlog
from flask import Flask
from redis import Redis, RedisError
from rq import Queue, SimpleWorker
from rq.exceptions import DequeueTimeout, StopRequested
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.timeouts import TimerDeathPenalty
from rq.worker import WorkerStatus

from app.dispatch.wakeups import QUEUE
from workers.deliver import SendingContext, deliver_due, this_thread

DEQUEUE_SECONDS = 5
REDIS_TIMEOUT = DEQUEUE_SECONDS + 2
_POLL_SECONDS = 0.5

log = structlog.get_logger()


class ThreadWorker(SimpleWorker):
    death_penalty_class = TimerDeathPenalty

    def __init__(self, name: str, redis: Redis, context: SendingContext) -> None:
        self._context = context
        super().__init__(
            [QUEUE],
            name=name,
            connection=redis,
            serializer=JSONSerializer,
            worker_ttl=20,
            log_job_description=False,
        )

    @property
    def connection_timeout(self) -> int:
        return REDIS_TIMEOUT

    def _install_signal_handlers(self) -> None:
        """Only the main thread can, and it does."""

    def subscribe(self) -> None:
        """RQ's command channel costs a connection a thread, and can hang the exit for a minute."""

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, Queue] | None:
        """RQ's own waits for Redis for ever. This one ends the worker, so that mail can go on."""
        with contextlib.suppress(RedisError):
            self.set_state(WorkerStatus.IDLE)
            while not self._context.stopping.is_set():
                with contextlib.suppress(DequeueTimeout):
                    return Queue.dequeue_any(
                        self.queues, DEQUEUE_SECONDS, self.connection, serializer=self.serializer
                    )
                # After a flush, only a new start puts the worker back in `rq info`.
                if not self.connection.sismember(self.redis_workers_keys, self.key):
                    break
                self.heartbeat()
        raise StopRequested


class SendingThread(threading.Thread):
    def __init__(self, name: str, app: Flask, redis: Redis, context: SendingContext) -> None:
        super().__init__(name=name, daemon=True)
        self.context = context
        self._app = app
        self._redis = redis
        self._worker: ThreadWorker | None = None

    def run(self) -> None:
        this_thread.context = self.context
        stopping = self.context.stopping
        with self._app.app_context():
            while not stopping.is_set():
                try:
                    self._work()
                    # RQ has stopped, most likely for want of Redis. SQL knows what is due.
                    deliver_due()
                except Exception:
                    log.exception("thread_restarted", thread=self.name)
                stopping.wait(_POLL_SECONDS)

    def _work(self) -> None:
        with contextlib.suppress(RedisError):
            # RQ refuses a name that it still holds for the worker before.
            name = f"{self.name}.{secrets.token_hex(2)}"
            self._worker = ThreadWorker(name, self._redis, self.context)
            self._worker.work(logging_level="WARNING")

    def leave_rq(self) -> None:
        """For the exit, which does not wait for an idle thread's blocking dequeue."""
        if self._worker is not None:
            self._worker.register_death()
