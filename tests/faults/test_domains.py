"""A recipient domain that throttles or stalls, against a real worker."""

import pytest

from tests.dispatch.test_domains import alerts, send_to, throttle
from tests.faults.scenes import PATIENCE
from tests.support.smtp import Gate
from tests.support.staff import staff_client
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")
THREADS = 4


def stall(smtp, step, domain):
    gate = Gate()
    smtp.on(step, lambda session: gate if session.recipient.endswith(domain) else None)
    return gate


def in_hand(site):
    return len(site.jobs(status="processing"))


def is_named(site, domain):
    wait_for(lambda: f"domain_trouble:{domain}" in alerts(site), PATIENCE, "the alert")
    return f">{domain}</a>" in staff_client(site).get("/ops/sending").text


def test_a_throttling_domain_holds_up_only_itself(site, smtp):
    throttle(smtp, "@busy.example")
    busy = send_to(site, "busy.example", 20)
    send_to(site, "good.example")
    site.start_worker(WORKER_CONCURRENCY=str(THREADS))

    smtp.wait_for_mail(1, timeout=PATIENCE)
    site.send("reset", "ana@example.com")
    smtp.wait_for_mail(2, timeout=PATIENCE)

    assert is_named(site, "busy.example")
    page = staff_client(site).get(f"/ops/jobs/{busy[-1].id}").text
    assert "mail to its domain is being deferred" in page
    assert "breaker_open:primary" not in alerts(site)
    smtp.clear()
    site.travel(minutes=1)
    smtp.wait_for_mail(22, timeout=PATIENCE)
    assert {site.job(job).retries_used for job in busy} == {0}


def test_a_stalled_third_of_the_recipients_leaves_a_connection_to_the_rest(site, smtp):
    gate = stall(smtp, "rcpt", "@slow.example")
    for number in range(24):
        site.send(to=f"user{number}@{'good' if number % 3 else 'slow'}.example")
    site.start_worker(WORKER_CONCURRENCY=str(THREADS))

    smtp.wait_for_mail(16, timeout=PATIENCE)
    site.send("reset", "ana@example.com")
    smtp.wait_for_mail(17, timeout=PATIENCE)
    wait_for(lambda: len(site.jobs(status="sent")) == 17, PATIENCE, "their outcomes")

    assert is_named(site, "slow.example")
    assert (in_hand(site), smtp.connections) == (THREADS - 1, THREADS)
    gate.open()
    smtp.wait_for_mail(25, timeout=PATIENCE)


@pytest.mark.parametrize("step", ["rcpt", "dot"])
def test_a_reset_passes_a_domain_that_stalls_every_connection_at_once(site, smtp, step):
    gate = stall(smtp, step, "@slow.example")
    send_to(site, "slow.example", 2 * THREADS)
    site.start_worker(WORKER_CONCURRENCY=str(THREADS))
    wait_for(lambda: in_hand(site) == THREADS, PATIENCE, "every connection to be used")

    site.send("reset", "ana@example.com")

    smtp.wait_for_mail(to="ana@example.com", timeout=PATIENCE)
    assert len(site.jobs(status="pending")) == THREADS
    gate.open()
    smtp.wait_for_mail(2 * THREADS + 1, timeout=PATIENCE)
    wait_for(lambda: smtp.open_connections <= THREADS, PATIENCE, "the spare to close")
