import signal

from tests.support.waiting import wait_for


def test_a_worker_sends_a_queued_mail_and_stops_on_sigterm(site, smtp):
    worker = site.start_worker()

    job = site.send("verification", "Ana@Example.com")

    (mail,) = smtp.wait_for_mail()
    assert (mail.recipients, mail.job_id) == (["ana@example.com"], job.id)
    site.wait_for_job(job, status="sent", attempts=1, secrets=None)
    assert [event.type for event in site.events(job)] == ["queued", "attempt_started", "sent"]
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    (line,) = [line for line in worker.log_events if line["event"] == "sent"]
    assert (line["job_id"], line["kind"], line["attempt"]) == (job.id, "verification", 1)
    assert line["to"] == "a***@example.com"
    assert {line["level"] for line in worker.log_events} == {"info"}


def test_temporary_failures_are_retried_until_the_job_is_exhausted(site, smtp):
    smtp.on("dot", "451 4.3.0 Try again later")
    job = site.send()

    site.start_worker(RETRY_INTERVALS="0.1,0.2")

    site.wait_for_job(job, status="failed", reason="exhausted", attempts=3)


def test_burst_sends_what_is_due_and_exits(site, smtp, redis_server):
    due = [site.send(to=f"user{number}@example.com") for number in range(5)]
    later = site.send(send_at="2199-01-01T00:00:00Z")
    redis_server.flush()

    assert site.start("acuse", "worker", "--burst").wait() == 0

    assert sorted(mail.job_id for mail in smtp.received) == sorted(job.id for job in due)
    assert [job.id for job in site.jobs(status="pending")] == [later.id]
    assert len(site.jobs(status="sent")) == 5


def test_rq_info_shows_each_thread_and_again_after_a_flush(site, redis_server):
    def rq_info():
        info = site.start("rq", "info", "--only-workers", "--url", redis_server.url)
        info.wait()
        return info.output

    def all_registered():
        return redis_server.client.scard("rq:workers") == 3

    site.start_worker(WORKER_CONCURRENCY="3")
    wait_for(all_registered)
    assert "3 workers" in rq_info()

    redis_server.flush()
    wait_for(all_registered)
    assert "3 workers" in rq_info()


def test_a_finished_rq_job_leaves_nothing_in_redis(site, smtp, redis_server):
    site.start_worker()

    site.wait_for_job(site.send(), status="sent")

    leftovers = ("rq:job:*", "rq:execution*", "rq:queue:*", "rq:wip:*")
    wait_for(lambda: not any(map(redis_server.client.keys, leftovers)))


def test_mail_whose_rq_job_redis_has_lost_is_sent(site, smtp, redis_server):
    job = site.send()
    redis_server.client.delete(*redis_server.client.keys("rq:job:*"))

    site.start_worker(WORKER_CONCURRENCY="1")

    site.wait_for_job(job, status="sent", attempts=1)
