import pytest

from app.dispatch import breaker
from tests.support.smtp import DROP, ScriptedSmtp

UNVERIFIED = "554 Message rejected: Email address is not verified."
THROTTLED = "454 Throttling failure: Maximum sending rate exceeded"


def send_many(site, count):
    return [site.send(to=f"user{number}@example.com") for number in range(count)]


def state(site):
    with site.transaction() as conn:
        return breaker.states(conn).get("primary")


def probe(site):
    site.travel(seconds=breaker.LONGEST_PROBE_INTERVAL)
    site.deliver()


@pytest.fixture(autouse=True)
def long_intervals(site):
    site.configure(RETRY_INTERVALS="3600,3600,3600")


@pytest.mark.parametrize(("step", "action"), [("connect", DROP), ("dot", THROTTLED)], ids=str)
def test_one_failure_to_connect_or_one_throttle_leaves_the_rest_untried(site, smtp, step, action):
    smtp.on(step, action)
    send_many(site, 3)

    site.deliver()

    assert [(job.status, job.attempts) for job in site.jobs()] == [
        ("pending", 1),
        ("pending", 0),
        ("pending", 0),
    ]


def test_other_provider_faults_block_after_five_different_jobs_in_a_row(site, smtp):
    smtp.on("dot", UNVERIFIED)
    send_many(site, 7)

    site.deliver()

    assert [job.attempts for job in site.jobs()] == [1, 1, 1, 1, 1, 0, 0]


def test_a_provider_that_drops_every_mail_does_not_drain_the_queue_into_review(site, smtp):
    smtp.on("dot", DROP)
    send_many(site, 23)

    site.deliver()

    assert (len(site.jobs(status="failed")), len(site.jobs(attempts=0))) == (20, 3)


def test_a_success_between_faults_starts_the_count_again(site, smtp):
    for number in (0, 1, 2, 3, 5, 6, 7, 8):
        smtp.on("dot", UNVERIFIED, to=f"user{number}@example.com")
    send_many(site, 10)

    site.deliver()

    assert (len(smtp.received), breaker.is_blocked(state(site))) == (2, False)


@pytest.mark.parametrize("count", [1, breaker.FAULTS_THAT_BLOCK - 1])
def test_a_few_odd_mails_retried_again_and_again_block_nothing(site, smtp, count):
    site.configure(RETRY_INTERVALS=",".join(["10"] * 7))
    smtp.on("dot", UNVERIFIED)
    send_many(site, count)

    for _ in range(7):
        probe(site)

    assert ({job.attempts for job in site.jobs()}, breaker.is_blocked(state(site))) == ({7}, False)


def test_mail_that_lost_its_connection_in_an_outage_goes_when_that_ends(site, smtp):
    smtp.on("rcpt", DROP, times=breaker.SILENCES_THAT_BLOCK)
    jobs = send_many(site, breaker.SILENCES_THAT_BLOCK + 1)
    site.deliver()
    assert breaker.is_blocked(state(site))

    probe(site)

    assert len(smtp.received) == len(jobs)


def test_a_throttled_reset_probes_before_a_backlog_that_was_never_tried(site, smtp):
    smtp.on("dot", THROTTLED, times=1)
    reset = site.send("reset")
    site.send("marketing", "reader@example.com")
    site.deliver()

    probe(site)

    assert smtp.received[0].job_id == reset.id


def test_probes_of_the_primary_spend_no_retry_of_a_mail_that_the_fallback_refused(site, smtp):
    with ScriptedSmtp() as fallback:
        site.configure(MAIL_FALLBACK_SERVER="127.0.0.1", MAIL_FALLBACK_PORT=fallback.port)
        smtp.on("connect", DROP)
        fallback.on("dot", UNVERIFIED)
        job = site.send()

        for _ in range(4):
            probe(site)

    # Not its attempts: on a slow machine a probe falls due before the fallback's turn.
    started = [event.provider for event in site.events(job) if event.type == "attempt_started"]
    assert (site.job(job).status, site.job(job).retries_used) == ("pending", 2)
    assert started[started.index("fallback") :] == ["fallback"]


@pytest.mark.parametrize("fault", [DROP, "554 5.7.1 Your account is suspended"], ids=str)
def test_the_one_mail_that_is_every_probe_outlasts_the_outage(site, smtp, fault):
    site.configure(RETRY_INTERVALS="1,1")
    smtp.on("connect", fault, times=6)
    job = site.send()

    for _ in range(7):
        probe(site)

    row = site.job(job)
    assert (row.status, row.attempts, row.retries_used) == ("sent", 7, 1)


def test_probes_use_another_job_each_time_at_intervals_growing_to_a_minute(site, smtp):
    smtp.on("connect", DROP)
    send_many(site, 8)

    waits = []
    for number in range(8):
        probe(site)
        failed_at = site.events(site.jobs()[number])[-1].at
        waits.append(int((state(site).next_probe_at - failed_at).total_seconds()))

    assert waits == [1, 2, 4, 8, 16, 32, 60, 60]
    assert [job.attempts for job in site.jobs()] == [1] * 8


@pytest.mark.parametrize(("count", "fault"), [(1, DROP), (3, "421 4.3.2 Not available")], ids=str)
def test_when_it_works_again_the_delayed_jobs_go_at_once(site, smtp, count, fault):
    """With one job nothing is due to probe with, so the probe only connects."""
    smtp.on("connect", fault, times=1)
    send_many(site, count)
    site.deliver()

    probe(site)

    assert len(smtp.received) == count
    assert not breaker.is_blocked(state(site))


def test_an_urgent_mail_that_is_always_throttled_does_not_hold_the_queue(site, smtp):
    smtp.on("rcpt", THROTTLED, to="odd@example.com")
    odd = site.send("reset", "odd@example.com")
    send_many(site, 2)
    site.deliver()

    # It is due again at each probe, and gets every other one.
    for _ in range(4):
        probe(site)

    assert len(smtp.received) == 2
    assert (site.job(odd).status, site.job(odd).retries_used) == ("pending", 0)


def test_mail_goes_to_the_fallback_and_comes_back(site, smtp):
    with ScriptedSmtp() as fallback:
        site.configure(
            MAIL_FALLBACK_SERVER="127.0.0.1",
            MAIL_FALLBACK_PORT=fallback.port,
            MAIL_FALLBACK_DEFAULT_SENDER="mail@backup.example.com",
        )
        smtp.on("connect", DROP, times=1)
        jobs = send_many(site, 3)
        site.deliver()

        probe(site)
        site.send()
        site.deliver()

    assert {mail.job_id for mail in fallback.received} == {job.id for job in jobs}
    assert {mail.sender for mail in fallback.received} == {"mail@backup.example.com"}
    assert [job.provider for job in site.jobs()] == ["fallback"] * 3 + ["primary"]
