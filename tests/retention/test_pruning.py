from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, insert, select

from app.accounts.models import User
from app.base import db
from app.feedback.models import ProviderEvent
from app.outbox import dedupe
from app.outbox.audit_log import AuditEntry
from app.outbox.models import DedupeKey, Event, Job, Recipient, SkippedRequest, Suppression
from app.retention import pruning
from app.retention.pruning import prune
from app.runtime.installation import runtime


def prune_once(site):
    settings = runtime(site.app).settings
    return prune(site.engine, settings)


def counts(site, *models):
    return [site.rows(select(func.count()).select_from(model))[0][0] for model in models]


def test_history_is_kept_for_400_days_and_then_goes_but_suppressions_stay(site):
    site.send()
    site.send()
    site.deliver()
    site.cli("suppressions", "add", "bo@example.com")
    site.send(to="bo@example.com")
    with site.transaction() as conn:
        now = db.now(conn)
        conn.execute(insert(User).values(id="u", address="cy@a.es", locale="en", created_at=now))
        report = {"actor": "ses", "provider": "ses", "type": "delivered", "detail": {}}
        conn.execute(insert(ProviderEvent).values(key="k", received_at=now, **report))
    history = (Job, Event, DedupeKey, SkippedRequest, Recipient, AuditEntry, User, ProviderEvent)

    site.travel(days=399)
    prune_once(site)
    assert counts(site, *history) == [2, 5, 2, 1, 2, 1, 1, 1]

    site.travel(days=2)
    assert prune_once(site) is False
    assert counts(site, *history, Suppression) == [0] * len(history) + [1]


def test_an_open_or_unreviewed_job_stays_and_its_days_run_from_its_end(site, smtp):
    site.configure(RETENTION_DAYS=30)
    site.send("payment_notice")
    site.deliver()
    smtp.on("dot", "552 5.3.4 Message too large")
    failed = site.send()
    site.deliver()
    waiting = site.send(to="bo@example.com")

    site.travel(days=31)
    prune_once(site)
    assert [job.id for job in site.jobs()] == [failed.id, waiting.id]
    assert counts(site, Recipient) == [2]

    site.cli("jobs", "cancel", failed.id)
    prune_once(site)
    assert counts(site, Job) == [2]


@pytest.fixture
def nine_old_jobs(site, monkeypatch):
    monkeypatch.setattr(pruning, "BATCH", 2)
    jobs = [site.send(dedupe_key=f"key {number}") for number in range(9)]
    site.deliver()
    site.travel(days=401)
    return jobs


def test_one_call_deletes_one_batch_and_says_whether_more_is_left(site, nine_old_jobs):
    steps = [(prune_once(site), *counts(site, Job)) for _ in range(5)]
    assert steps == [(True, 7), (True, 5), (True, 3), (True, 1), (False, 0)]


def test_many_workers_prune_at_once_and_leave_no_address_behind(site, nine_old_jobs):
    def prune_all(_):
        while prune_once(site):
            pass

    with ThreadPoolExecutor(4) as pool:
        [*pool.map(prune_all, range(4))]

    assert counts(site, Job, Event, Recipient) == [0, 0, 0]


@pytest.mark.backend("postgresql")
def test_a_job_whose_key_a_request_is_using_is_left_for_later(site, nine_old_jobs):
    with site.transaction() as conn:
        dedupe.lock_keys(conn, {"key 0": "job_new"})
        while prune_once(site):
            pass
        assert [job.id for job in site.jobs()] == [nine_old_jobs[0].id]
