from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest
from sqlalchemy import delete, select, text

from app import send_email
from app.base import db
from app.dispatch import actions
from app.monitoring import history
from app.monitoring.delivery import deliveries
from app.monitoring.models import Rollup
from app.monitoring.present import present
from app.monitoring.rollups import roll_up
from app.monitoring.windows import WINDOWS
from app.outbox import transitions
from app.outbox.models import Job, SkippedRequest
from app.runtime.installation import runtime
from tests.monitoring.past import (
    DAY,
    HOUR,
    MINUTE,
    Past,
    histories,
    random_history,
    roll_up_everything,
    worked_history,
)


@pytest.fixture
def estimated(monkeypatch):
    """As on a busy site, where percentiles come from the histograms."""
    monkeypatch.setattr(history, "EXACT_UP_TO", 0)


def totals(found):
    return {name: (each.total, each.kinds) for name, each in found.items()}


def from_jobs_alone(site, now):
    with site.app.app_context(), site.engine.connect() as conn:
        conn.execute(delete(Rollup))
        return {name: history.history(conn, w, now) for name, w in WINDOWS.items()}


def test_the_figures_are_the_same_however_far_the_rollups_have_got(site, estimated):
    now = random_history(site, 300, 26 * HOUR).now
    expected = histories(site, now)

    batches = 0
    while roll_up(site.engine, runtime(site.app).settings):
        batches += 1
        if batches % 12 == 1:
            assert histories(site, now) == expected

    assert batches > 24
    assert histories(site, now) == expected


@pytest.mark.backend("postgresql")
def test_a_burst_that_is_not_rolled_up_is_counted_without_reading_all_history(site):
    for number in range(20):
        site.send(to=f"user{number}@example.com")
    full_reads = text("SELECT seq_scan FROM pg_stat_xact_user_tables WHERE relname = 'jobs'")

    with site.app.app_context(), site.engine.connect() as conn:
        conn.execute(text("ANALYZE jobs"))
        before = conn.scalar(full_reads)
        found = history.history(conn, WINDOWS["1h"], db.now(conn))

        assert (found.total.created, conn.scalar(full_reads)) == (20, before)


def test_estimated_percentiles_are_within_one_percent(site, monkeypatch):
    now = random_history(site, 1000, DAY).now
    exact = histories(site, now)["24h"].kinds
    monkeypatch.setattr(history, "EXACT_UP_TO", 100)

    for kind, figures in histories(site, now)["24h"].kinds.items():
        for name in ("queue_time", "time_to_sent"):
            found, truth = getattr(figures, name), getattr(exact[kind], name)
            assert (found.exact, truth.exact, found.count) == (False, True, truth.count)
            assert [found.p50, found.p95] == pytest.approx([truth.p50, truth.p95], rel=0.010001)


def test_rolling_up_stays_right_as_time_passes_unevenly(site, estimated):
    for seed, minutes in enumerate([37, 60, 6 * 60 + 1, 23 * 60]):
        random_history(site, 15, 25 * MINUTE, seed)
        site.travel(minutes=3)
        roll_up_everything(site)
        site.travel(minutes=minutes)
    now = random_history(site, 15, 25 * MINUTE, seed=9).now
    roll_up_everything(site)

    assert totals(histories(site, now)) == totals(from_jobs_alone(site, now))


def test_a_requeue_and_a_late_proof_count_hours_after_the_rollup(site, estimated):
    past = Past(site)
    past.job("requeued", "welcome", 5 * HOUR, waited=1, failed=2)
    past.job("proved", "welcome", 5 * HOUR, waited=1, failed=2, reason="unknown_outcome")
    past.write()
    roll_up_everything(site)
    before = histories(site)["24h"].total

    with site.transaction() as conn:
        actions.requeue("job_requeued", actor="test")
        transitions.prove_sent(conn, "job_proved", actor="test")
    site.deliver()
    site.travel(minutes=10)
    roll_up_everything(site)
    after = histories(site)["24h"].total

    assert (before.sent, before.retry_rate, before.exhausted) == (0, 0, 1)
    assert (after.sent, after.retry_rate, after.exhausted) == (2, 0.5, 0)
    assert after.queue_time == before.queue_time
    assert after.time_to_sent.p50 == pytest.approx(5 * HOUR, rel=0.02)


def test_rolled_up_counts_outlive_the_rows_they_came_from(site):
    now = worked_history(site).now
    roll_up_everything(site)
    before = histories(site, now)["24h"].total

    with site.transaction() as conn:
        conn.execute(delete(Job).where(Job.id.in_(["job_ana", "job_cai"])))
        conn.execute(delete(SkippedRequest))
    after = histories(site, now)["24h"].total

    assert replace(after, queue_time=before.queue_time, time_to_sent=before.time_to_sent) == before
    assert (after.queue_time.exact, after.queue_time.p50) == (False, pytest.approx(1, rel=0.0101))


def test_many_workers_roll_up_each_job_once(site, estimated):
    now = random_history(site, 200, 12 * HOUR).now
    expected = histories(site, now)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(roll_up_everything, [site] * 4))

    assert site.rows(select(Rollup.id))
    assert histories(site, now) == expected


@pytest.mark.backend("postgresql")
def test_a_job_that_commits_late_is_not_left_out(site, monkeypatch):
    site.send(to="first@example.com")
    with site.transaction() as conn:
        send_email("welcome", "slow@example.com")
        later = db.now(conn) + timedelta(minutes=30)
        monkeypatch.setattr(db, "now", lambda _conn: later)
        roll_up_everything(site)
    roll_up_everything(site)

    assert site.rows(select(Rollup.id))
    assert histories(site)["1h"].total.created == 2


def test_mail_at_the_far_edge_of_the_month_does_not_hold_the_rollups_up(site):
    past = Past(site)
    past.job("old", "welcome", 30 * DAY - MINUTE, waited=1, sent=2)
    past.job("new", "welcome", 5 * HOUR, waited=0, sent=0)
    past.write()

    more = [roll_up(site.engine, runtime(site.app).settings) for _ in range(4)]

    assert not more[-1]
    assert histories(site, past.now)["30d"].total.sent == 2


@pytest.mark.parametrize(("retention_days", "kept_days"), [(400, 30), (7, 7)])
def test_rollups_go_when_no_window_needs_them(site, retention_days, kept_days):
    site.configure(RETENTION_DAYS=retention_days)
    past = Past(site)
    past.job("ana", "welcome", 10 * MINUTE, waited=1, sent=2)
    past.write()

    def steps_kept(**duration):
        site.travel(**duration)
        roll_up_everything(site)
        return {seconds for (seconds,) in site.rows(select(Rollup.step_seconds))}

    assert steps_kept(seconds=0) == {2 * MINUTE, HOUR, 6 * HOUR, DAY}
    assert steps_kept(days=kept_days - 1) == {HOUR, 6 * HOUR, DAY}
    assert steps_kept(days=1) == set()


@pytest.mark.parametrize("exact_up_to", [0, 5_000])
def test_a_sources_figures_are_its_own_before_and_after_the_rollup(site, monkeypatch, exact_up_to):
    monkeypatch.setattr(history, "EXACT_UP_TO", exact_up_to)
    past = Past(site)
    past.job("ana", "welcome", 5 * HOUR, waited=1, sent=2, source="shop two", delivery="bounced")
    past.job("ben", "reset", 20, source="shop two", user_id=None)
    past.job("cai", "welcome", 5 * HOUR, waited=9, failed=10, attempts=2, source="shop")
    past.job("dee", "welcome", 5 * HOUR, waited=20, sent=30)
    past.skipped("ana", "welcome", 5 * HOUR, 3)
    past.skipped("cai", "welcome", 5 * HOUR, 2)
    past.skipped("dee", "welcome", 5 * HOUR, 1)
    past.write()

    def figures(source):
        with site.transaction() as conn:
            total = history.history(conn, WINDOWS["24h"], past.now, source=source).total
            now = present(conn, runtime().settings, past.now, source=source)
            delivery = deliveries(conn, past.now - timedelta(days=1), past.now, source=source)
        counts = total.created, total.without_context, total.duplicates_avoided, total.exhausted
        queue = now.backlog.due, sum(now.in_review.values())
        return *counts, round(total.queue_time.p95), *queue, delivery.total.sent

    for _ in ("from the jobs", "from the rollups"):
        assert figures("shop two") == (2, 1, 3, 0, 1, 1, 0, 1)
        assert figures("shop") == (1, 0, 0, 1, 9, 0, 1, 0)
        assert figures(None) == (4, 1, 4, 1, 20, 1, 1, 2)
        roll_up_everything(site)
