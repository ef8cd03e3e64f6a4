"""The backup and restore procedure of docs/operations.md, with its own commands."""

import re
import shlex
import subprocess

import pytest
from sqlalchemy import delete

from app.dispatch.domains import domain_of
from app.dispatch.models import Heartbeat
from tests.faults.scenes import PATIENCE, hold_at, wait_for_sweeps
from tests.support.processes import ROOT
from tests.support.requirements import need
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")


def run_block(site, number):
    """The shell lines of that section's first or second block."""
    section = (ROOT / "docs/operations.md").read_text().partition("## Backup and restore")[2]
    for line in re.findall(r"(?s)```sh\n(.*?)```", section)[number].splitlines():
        line = line.replace("$DATABASE_URL", site.settings["DATABASE_URL"])
        program, *arguments = shlex.split(line, comments=True)
        if program == "acuse":
            result = site.cli(*arguments)
            assert result.exit_code == 0, result.output
        else:
            subprocess.run([need(program), *arguments], cwd=site.folder, check=True)


def test_a_restore_sends_nothing_twice_and_nothing_to_an_erased_person(site, smtp, postgres):
    worker = site.start_worker(WORKER_CONCURRENCY="1")
    in_hand, gate = hold_at(site, smtp, "data")
    # The spare connection would take mail to any other domain.
    domain = domain_of(in_hand.to)
    waiting, erased = (site.send(to=f"{name}@{domain}") for name in ("waiting", "erased"))
    scheduled = site.send(to="later@example.com", send_at="2100-01-01T00:00:00Z")
    run_block(site, 0)
    site.cli("erase", erased.to)
    gate.open()
    site.wait_for_job(waiting, PATIENCE, status="sent")
    worker.kill()

    site.configure(DATABASE_URL=postgres.create_database())
    run_block(site, 1)
    site.cli("erase", erased.to)
    # The backup holds the old worker's heartbeat, which never moves again.
    with site.transaction() as conn:
        conn.execute(delete(Heartbeat))
    site.start_worker()
    new = site.send(to="new@example.com")
    wait_for_sweeps(site)
    assert site.job(new).status == "pending"
    site.cli("resume")
    site.wait_for_job(new, PATIENCE, status="sent")

    assert len(smtp.received) == 3
    for job in map(site.job, (in_hand, waiting)):
        assert (job.status, job.reason, job.maybe_sent) == ("failed", "unknown_outcome", True)
    assert (site.job(erased).reason, site.job(scheduled).status) == ("erased", "pending")
    assert "twice" in site.cli("jobs", "requeue", waiting.id).output
    wait_for(lambda: len(smtp.received) == 4, PATIENCE)
