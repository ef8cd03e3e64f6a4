"""Redis forgets, restarts, stops, or repeats itself."""

from datetime import UTC, datetime, timedelta

import pytest
from rq import Queue
from rq.serializers import JSONSerializer

from app.dispatch.wakeups import QUEUE
from tests.faults.reckoning import SENT_ONCE, reckon
from tests.faults.scenes import PATIENCE, hold_at, prove_threads_work, send_many
from tests.support.smtp import Gate
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")


def test_mail_whose_rq_jobs_were_flushed_is_sent_all_the_same(site, smtp, redis):
    smtp.on("dot", "451 4.3.0 Try again later", times=1)
    queued = send_many(site, 5)
    scheduled = site.send(send_at=datetime.now(UTC) + timedelta(seconds=60))
    assert redis.client.llen(f"rq:queue:{QUEUE}") == 5

    redis.flush()
    site.travel(seconds=58)
    site.start_worker(RETRY_INTERVALS="0.5")

    found = reckon(site, smtp)
    assert {found.fate(job) for job in [*queued, scheduled]} == {SENT_ONCE}


def test_a_worker_keeps_its_mail_and_all_its_threads_through_a_flush_a_restart_and_an_outage(
    site, smtp, redis
):
    def all_registered():
        return redis.client.scard("rq:workers") == 3

    worker = site.start_worker(WORKER_CONCURRENCY="3")
    for fault in (redis.flush, redis.restart, redis.stop):
        wait_for(all_registered, PATIENCE)
        job, gate = hold_at(site, smtp, "dot", name=fault.__name__)
        fault()
        gate.open()
        site.wait_for_job(job, status="sent")
    site.wait_for_job(site.send(to="without.redis@example.com"), status="sent")
    redis.start()

    wait_for(all_registered, PATIENCE)
    prove_threads_work(site, smtp, 3)
    found = reckon(site, smtp)
    assert {(found.fate(job), job.attempts) for job in site.jobs()} == {(SENT_ONCE, 1)}
    assert worker.is_running


def test_one_rq_job_run_three_times_gives_one_mail(site, smtp, redis):
    queue = Queue(QUEUE, connection=redis.client, serializer=JSONSerializer)
    gate = smtp.on("data", Gate(), times=1)
    job = site.send()
    (rq_job,) = queue.jobs

    def run_again():
        # Its result is kept, to show that it did run.
        again = queue.enqueue(rq_job.func_name, *rq_job.args, job_id=rq_job.id, result_ttl=600)
        wait_for(lambda: again.latest_result(), PATIENCE, "the RQ job to run")
        again.delete()

    site.start_worker()
    assert gate.reached.wait(PATIENCE)
    run_again()
    gate.open()
    site.wait_for_job(job, status="sent")
    run_again()

    assert (reckon(site, smtp).fate(job), site.job(job).attempts) == (SENT_ONCE, 1)
