"""The definitions, against figures worked out from `worked_history`."""

from datetime import timedelta

import pytest
from sqlalchemy import select

from app.base.vocabulary import Ending, Stage
from app.dispatch import breaker, heartbeats
from app.monitoring.definitions import jobs_behind
from app.monitoring.history import Figures, history
from app.monitoring.present import Backlog, present
from app.monitoring.tallies import Percentiles
from app.monitoring.windows import DAY as DAY_WINDOW
from app.outbox.models import Job
from app.providers.interface import Outcome
from app.runtime.installation import runtime
from tests.monitoring.past import DAY, Past, histories, roll_up_everything, worked_history

WORKED_OUT = {
    "1h": Figures(
        created=6,
        sent=5,
        queue_time=Percentiles(5, 2, 9),  # 0.1, 0.3, 2, 4, 9
        time_to_sent=Percentiles(5, 10, 16200),  # 0.5, 3, 10, 62, 16200
        retried=2,
        retry_rate=2 / 5,
        duplicates_avoided=3,
        without_context=2,
        exhausted=1,
    ),
    "24h": Figures(
        created=8,
        sent=5,
        queue_time=Percentiles(7, 1, 9),  # and 0.2, 1
        time_to_sent=Percentiles(5, 10, 16200),
        retried=3,
        retry_rate=3 / 7,
        duplicates_avoided=5,
        without_context=2,
        exhausted=1,
    ),
    "7d": Figures(
        created=11,
        sent=5,
        queue_time=Percentiles(8, 1, 30),  # and 30
        time_to_sent=Percentiles(5, 10, 16200),
        retried=4,
        retry_rate=4 / 8,
        duplicates_avoided=5,
        without_context=3,
        exhausted=2,
    ),
    "30d": Figures(
        created=12,
        sent=6,
        queue_time=Percentiles(9, 2, 600),  # and 600
        time_to_sent=Percentiles(6, 10, 16200),  # and 601
        retried=4,
        retry_rate=4 / 9,
        duplicates_avoided=6,
        without_context=3,
        exhausted=2,
    ),
}


def the_present(site, now):
    with site.transaction() as conn:
        return present(conn, runtime().settings, now)


def test_each_window_has_the_figures_worked_out_before_and_after_rolling_up(site):
    now = worked_history(site).now

    before = histories(site, now)
    roll_up_everything(site)

    assert {name: each.total for name, each in before.items()} == WORKED_OUT
    assert histories(site, now) == before


def test_a_kind_has_figures_of_its_own(site):
    now = worked_history(site).now
    welcome = Figures(4, 2, Percentiles(4, 1, 4), Percentiles(2, 3, 16200), 2, 0.5, 0, 1, 1)

    with site.transaction() as conn:
        everything, one = history(conn, DAY_WINDOW, now), history(conn, DAY_WINDOW, now, "welcome")

    assert everything.kinds["welcome"] == one.total == welcome
    assert everything.kinds["payment_notice"] == Figures(duplicates_avoided=2)
    assert sum(step.figures.created for step in one.steps) == 4


def test_each_step_counts_exactly_the_jobs_behind_it(site):
    now = worked_history(site).now
    roll_up_everything(site)
    ended = [job.sent_at for job in site.jobs(status="sent")]

    for each in histories(site, now).values():
        assert (each.steps[0].since, each.steps[-1].until) == (each.since, now)
        for step in each.steps:
            assert step.figures.sent == sum(step.since <= at < step.until for at in ended)


def test_the_jobs_behind_a_figure_are_the_ones_it_counted(site):
    now = worked_history(site).now
    expected = {
        "created": "ana ben cai dee eli fay",
        "sent": "ana ben cai gus hal",
        "time_to_sent": "ana ben cai gus hal",
        "queue_time": "ana ben cai dee gus",
        "retry_rate": "ben dee",
        "duplicates_avoided": "ana",
        "without_context": "cai fay",
        "exhausted": "dee",
        "backlog": "eli jon",
        "backlog_critical": "eli",
        "backlog_default": "",
        "backlog_bulk": "jon",
        "not_due_yet": "fay",
    }

    def names(figure):
        behind = jobs_behind(figure, now - timedelta(hours=1), now)
        return " ".join(id[4:] for (id,) in site.rows(select(Job.id).where(behind).order_by("id")))

    assert {figure: names(figure) for figure in expected} == expected


def test_a_window_holds_its_first_microsecond_and_no_earlier_one(site):
    past = Past(site)
    past.job("in", "welcome", DAY, waited=0, sent=0.000999)
    past.job("out", "welcome", DAY + 0.000001, waited=0, sent=0)
    past.write()

    total = histories(site, past.now)["24h"].total

    assert (total.created, total.time_to_sent) == (1, Percentiles(1, 0, 0))


def test_with_no_mail_there_is_no_rate_and_no_percentile(site):
    total = histories(site)["30d"].total

    assert (total.created, total.retry_rate, total.queue_time.p50) == (0, None, None)


def test_the_backlog_is_what_is_due_however_old(site):
    now = the_present(site, worked_history(site).now)

    assert now.backlog == Backlog(2, 3 * DAY)
    assert now.backlog_by_priority == {
        "critical": Backlog(1, 90),
        "default": Backlog(0, None),
        "bulk": Backlog(1, 3 * DAY),
    }
    assert now.backlog_by_kind == {"marketing": Backlog(1, 3 * DAY), "reset": Backlog(1, 90)}
    assert (now.not_due_yet, now.in_review) == (1, {"exhausted": 3, "bad_address": 1})


@pytest.mark.backend("sqlite")
@pytest.mark.parametrize(
    ("ending", "stage", "state"),
    [
        (Ending.ACCEPTED, None, "working"),
        (Ending.PROVIDER, None, "faltering"),
        (Ending.THROTTLED, None, "throttled"),
        (Ending.PROVIDER, Stage.CONNECT, "blocked"),
    ],
)
def test_a_providers_state_follows_its_breaker(site, ending, stage, state):
    with site.transaction() as conn:
        contact = breaker.Contact(
            "primary", False, Outcome(ending, stage=stage, answered=True), "job_1"
        )
        breaker.record(conn, contact, runtime().settings.providers)

    assert [each.state for each in the_present(site, Past(site).now).providers] == [state]


@pytest.mark.backend("sqlite")
def test_a_silent_worker_is_not_counted(site):
    for name in ("silent", "alive"):
        site.travel(minutes=5)
        with site.transaction() as conn:
            heartbeats.beat(conn, name, threads=4, in_hand=1, reaches_redis=True)

    assert [worker.name for worker in the_present(site, Past(site).now).workers] == ["alive"]
