import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import limits
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import select, update

from app.base.resources import BUILT_IN_KINDS
from app.base.settings import ProviderSettings
from app.dispatch import actions, due, pauses
from app.dispatch.claims import Claims
from app.dispatch.models import ProviderState
from app.dispatch.pacing import Slots
from app.outbox import leases
from app.outbox.models import Job
from app.runtime.installation import runtime


def grant(site, wanted):
    with site.transaction() as conn:
        return Claims(runtime(), "worker:test").grant(conn, wanted)


def granted(site, wanted=10):
    return [assignment.job.id for assignment in grant(site, wanted).assignments]


def test_mail_goes_by_priority_and_then_by_age(site, smtp):
    kinds = ["marketing", "welcome", "payment_notice", "reset", "verification"]
    ids = {kind: site.send(kind).id for kind in kinds}

    site.deliver()

    order = ["reset", "verification", "welcome", "payment_notice", "marketing"]
    assert [mail.job_id for mail in smtp.received] == [ids[kind] for kind in order]


def test_concurrent_claims_never_share_a_job(site):
    jobs = [site.send(to=f"user{number}@example.com") for number in range(30)]

    with ThreadPoolExecutor(4) as pool:
        claimed = [id for ids in pool.map(lambda _: granted(site, 3), range(16)) for id in ids]

    assert sorted(claimed) == sorted(job.id for job in jobs)


def test_scheduled_mail_waits_for_its_time_or_for_send_now(site):
    in_an_hour = datetime.now(UTC) + timedelta(hours=1)
    first, second = site.send(send_at=in_an_hour), site.send("reset", send_at=in_an_hour)
    assert granted(site) == []

    with site.transaction():
        actions.send_now(first.id, actor="cli")
    assert granted(site) == [first.id]
    assert site.job(first).due_at <= site.job(first).first_attempt_at
    site.travel(hours=1)
    assert granted(site) == [second.id]


def test_a_pause_holds_one_kind_or_everything(site):
    welcome, marketing = site.send("welcome"), site.send("marketing")
    with site.transaction() as conn:
        pauses.pause(conn, "welcome", actor="cli")
        pauses.pause(conn, pauses.EVERYTHING, actor="cli")
    assert granted(site) == []

    for kind, job in [(pauses.EVERYTHING, marketing), ("welcome", welcome)]:
        with site.transaction() as conn:
            pauses.resume(conn, kind, actor="test")
        assert granted(site) == [job.id]


@pytest.mark.parametrize("change", [{"kind": "newer_kind"}, {"template_version": 2}])
def test_a_worker_leaves_a_kind_or_version_it_does_not_know_for_a_while(site, smtp, change):
    newer = site.send()
    with site.transaction() as conn:
        conn.execute(update(Job).values(change))
    known = site.send(to="leo@example.com")

    site.deliver()
    assert ([mail.job_id for mail in smtp.received], site.job(newer).attempts) == ([known.id], 0)
    site.travel(minutes=11)
    site.deliver()
    assert site.job(newer).reason == "render_error"


def test_under_a_rate_limit_the_next_slot_goes_to_the_most_urgent_mail(site):
    site.configure(MAIL_RATE_LIMIT="6/hour")
    bulk = [site.send("marketing", f"user{number}@example.com") for number in range(3)]
    assert granted(site) == [bulk[0].id]
    reset = site.send("reset")

    refused = grant(site, 5)
    assert refused.assignments == []
    assert 540 < refused.ask_again_in < 601
    site.travel(seconds=601)
    assert granted(site) == [reset.id]


def test_the_slot_after_a_slow_claim_is_counted_from_its_end(site, monkeypatch):
    def claim_slowly(*given, **named):
        time.sleep(0.2)
        return claim(*given, **named)

    claim = leases.claim
    monkeypatch.setattr(leases, "claim", claim_slowly)
    site.configure(MAIL_RATE_LIMIT="1/second")
    job = site.send()

    assert granted(site) == [job.id]

    ((next_slot_at,),) = site.rows(select(ProviderState.next_slot_at))
    assert next_slot_at - site.events(job)[-1].at >= timedelta(seconds=1)


@given(st.integers(1, 300), st.lists(st.integers(0, 120), min_size=1, max_size=150))
def test_no_second_holds_more_mail_than_the_rate_allows(amount, pauses_ms):
    provider = ProviderSettings("primary", "MAIL_", rate_limit=limits.parse(f"{amount}/second"))
    now, next_slot_at, sent = datetime(2027, 1, 1, tzinfo=UTC), None, []
    for pause in pauses_ms:
        now += timedelta(milliseconds=pause)
        slots = Slots.of(provider, next_slot_at, now)
        if count := slots.open_at(now):
            next_slot_at = slots.after(count)
            sent += [now] * count

    assert sent
    second = timedelta(seconds=1)
    assert all(later - first >= second for first, later in zip(sent, sent[amount:], strict=False))


def test_no_thread_is_woken_for_large_mail_that_a_worker_would_not_take(site, monkeypatch):
    monkeypatch.setattr(due, "MOST_BYTES_IN_HAND", 2 * due.LARGE_MESSAGE)
    file = {"filename": "a.bin", "content": bytes(due.LARGE_MESSAGE)}
    large = [site.send(to=f"p{n}@example.com", attachments=[file]) for n in range(4)]
    small = site.send()

    with site.transaction() as conn:
        waiting = Claims(runtime(), "worker:test").waiting(conn, 8)

    assert [one.dedupe_key for one in waiting] == [job.dedupe_key for job in (*large[:2], small)]


def test_the_sweeper_sees_mail_of_a_kind_that_was_added_after_the_last_claim(site):
    folder = site.folder / "emails"
    folder.mkdir()
    claims = Claims(runtime(site.configure(EMAIL_TEMPLATES_DIR=folder).app), "worker:test")
    shutil.copytree(BUILT_IN_KINDS / "welcome", folder / "later")
    job = site.send("later")

    with site.transaction() as conn:
        assert claims.waiting(conn, 8) == [("later", job.dedupe_key)]
