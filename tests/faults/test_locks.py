"""No mail waits for a lock on another, and a worker that cannot do its work does not linger."""

import pytest

from app import send_email
from app.base.vocabulary import SuppressionReason
from app.outbox.suppressions import suppress
from app.runtime.database import database
from tests.faults.reckoning import SENT_ONCE, reckon
from tests.faults.scenes import PATIENCE, endings, hold_at
from tests.support.site import LINK

pytestmark = pytest.mark.backend("postgresql")

WORKER_WITH_A_FAULT = """
import workers.cli, workers.deliver, workers.shared_commits as shared

def once(real, error):
    errors = [error]
    def faulty(*arguments):
        if errors:
            raise errors.pop()
        return real(*arguments)
    return faulty

{fault}
workers.cli.worker()
"""


def start_faulty_worker(site, fault, **settings):
    return site.start("python", "-c", WORKER_WITH_A_FAULT.format(fault=fault), **settings)


def an_unrelated_reset_leaves(site):
    site.wait_for_job(site.send("reset", "leo@example.com"), PATIENCE, status="sent", attempts=1)


@pytest.mark.parametrize(
    ("step", "end", "status"),
    [("data", "commit", "cancelled"), ("data", "rollback", "sent"), ("dot", "commit", "sent")],
)
def test_an_open_transaction_that_replaced_a_mail_in_flight_delays_no_other(
    site, smtp, step, end, status
):
    site.start_worker(WORKER_CONCURRENCY="1")
    job, gate = hold_at(site, smtp, step, "reset")

    with site.app.app_context():
        newer = {"dedupe_key": job.dedupe_key, "secrets": {"link": LINK + "2"}}
        send_email("reset", job.to, replace=True, **newer)
        gate.open()
        an_unrelated_reset_leaves(site)
        getattr(database.session, end)()

    site.wait_for_job(job, PATIENCE, status=status, maybe_sent=False, retries_used=0)
    assert [mail.job_id for mail in smtp.received].count(job.id) == (status == "sent")


def test_an_open_import_of_the_address_that_just_bounced_delays_no_other_mail(site, smtp):
    worker = site.start_worker(WORKER_CONCURRENCY="1")
    smtp.on("rcpt", "550 5.1.1 No such user", to="gone@example.com")

    with site.transaction() as conn:
        suppress(conn, "gone@example.com", SuppressionReason.IMPORTED, actor="test")
        job = site.send(to="gone@example.com")
        worker.wait_for_output("not_sent")
        an_unrelated_reset_leaves(site)

    site.wait_for_job(job, PATIENCE, reason="bad_address")


def test_an_error_that_escapes_an_attempt_leaves_the_job_to_the_sweeper(site, smtp):
    job = site.send()
    fault = "workers.deliver._carry_out = once(workers.deliver._carry_out, ZeroDivisionError)"

    start_faulty_worker(site, fault, LEASE_SECONDS="2")

    site.wait_for_job(job, PATIENCE, status="sent")
    assert (reckon(site, smtp).fate(job), endings(site, job)) == (SENT_ONCE, ["worker_died"])


def test_a_worker_whose_commits_thread_dies_says_so_and_exits(site):
    site.send()
    fault = "shared.SharedCommits._answer = once(None, MemoryError)"

    worker = start_faulty_worker(site, fault)

    assert worker.wait(PATIENCE) == 1
    assert "worker_thread_died" in worker.output
