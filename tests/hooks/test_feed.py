import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from app.base import db
from app.base.vocabulary import EventType
from app.hooks import feed
from app.hooks.models import FeedHead, Span, Webhook
from app.outbox.events import NewEvent, append
from app.retention.pruning import prune
from app.runtime.installation import runtime
from tests.api.calls import client_with, error_of, key_for
from tests.support.staff import failed

EVENTS = "/api/v1/events"


class Reader:
    def __init__(self, site, name="shop"):
        self.client, self.cursor = client_with(site, key_for(site, "send", name)), ""

    def page(self, limit=100):
        reply = self.client.get(EVENTS, query_string={"cursor": self.cursor, "limit": limit})
        self.cursor = reply.json["next_cursor"]
        return reply.json["events"]

    def news(self, limit=100):
        """The replies of the bounces that it has not read before."""
        events = [event for page in iter(lambda: self.page(limit), []) for event in page]
        return [e["data"]["bounce"]["message"].split()[-1] for e in events if "bounce" in e["data"]]


@pytest.fixture
def reader(site):
    return Reader(site)


def write(conn, job, *marks):
    now = db.now(conn)
    append(conn, [NewEvent(job.id, now, EventType.BOUNCED, "test", reply=mark) for mark in marks])


def commit(site, job, *marks):
    with site.transaction() as conn:
        write(conn, job, *marks)


def prune_everything(site):
    site.travel(days=401)
    while prune(site.engine, runtime(site.app).settings):
        pass


def test_an_empty_feed_gives_a_cursor_that_reads_what_comes_next(site, smtp, reader):
    assert reader.page() == []
    assert reader.cursor

    sent = site.send("payment_notice", tags={"order": "<b>42</b> ñ"})
    site.deliver()
    failed(site, smtp, to="bo@example.com")
    site.cli("jobs", "cancel", site.send(to="cy@example.com").id)

    first, *others = reader.page(limit=2) + reader.page(limit=2)
    job = reader.client.get(f"/api/v1/emails/{sent.id}").json
    assert (first["type"], first["created_at"]) == ("email.sent", job.pop("events")[-1]["at"])
    assert first["data"] == {
        "email_id": sent.id,
        "created_at": job["created_at"],
        "to": ["ana@example.com"],
        "from": "Acuse <mail@acuse.example.com>",
        "subject": smtp.received[0].message["Subject"],
        "headers": [],
        "tags": {"order": "<b>42</b> ñ"},
        "job": job,
    }
    assert [event["type"] for event in others] == ["email.failed", "email.cancelled"]
    assert others[0]["data"]["failed"] == {"reason": "rejected"}
    assert reader.page() == []
    assert site.rows(select(Webhook)) == []


@pytest.mark.backend("sqlite")
def test_an_event_holds_no_link(site, smtp, reader):
    failed(site, smtp, "reset", reply="554 5.7.1 Refused: https://shop.example.com/verify/Zk3vQ9pL")

    assert "/verify" not in str(reader.page()[0])


@pytest.mark.backend("sqlite")
@pytest.mark.parametrize("cursor", ["7", "p-1", "p٣", "p" + "9" * 30, "p999"])
def test_a_cursor_that_the_feed_never_gave_is_refused(reader, cursor):
    reply = reader.client.get(EVENTS, query_string={"cursor": cursor})

    assert error_of(reply) == (422, "invalid_field", "cursor")


def test_an_open_transaction_holds_no_reader_up_and_is_read_when_it_commits(site, reader):
    job = site.send()
    # A key's first use is written down.
    reader.news()
    commit(site, job, "first")
    with site.engine.begin() as conn:
        write(conn, job, "late")
        assert reader.news() == ["first"]

    assert reader.news() == ["late"]


@pytest.mark.backend("postgresql")
def test_late_commits_are_read_once_and_rollbacks_are_forgotten(site, reader):
    job = site.send()
    with site.engine.connect() as late, site.engine.connect() as undone:
        write(late, job, "late-1")
        write(undone, job, "undone")
        write(late, job, "late-2")
        commit(site, job, "prompt-1")
        assert reader.news() == ["prompt-1"]
        commit(site, job, "prompt-2")
        assert reader.news() == ["prompt-2"]
        late.commit()
        assert reader.news(limit=1) == ["late-1", "late-2"]
        undone.rollback()

    assert reader.news() == []
    assert site.rows(select(FeedHead.gaps)) == [([],)]
    reader.cursor = ""
    assert reader.news() == ["prompt-1", "prompt-2", "late-1", "late-2"]


def test_a_cursor_outlives_the_pruning_of_the_newest_events(site, reader):
    """SQLite then gives their ids out again."""
    kept = site.send(to="kept@example.com")
    site.cli("pause", "--kind", "welcome")
    commit(site, kept, "kept")
    for round in "123":
        job = site.send("payment_notice", f"user{round}@example.com")
        site.deliver()
        commit(site, job, round)
        assert reader.news()[-1:] == [round]
        prune_everything(site)
        assert site.jobs(id=job.id) == []
        assert reader.news() == []

    commit(site, kept, "new")
    assert reader.news() == ["new"]
    reader.cursor = ""
    assert reader.news() == ["kept", "new"]
    assert site.rows(select(func.count(Span.position)))[0][0] <= 3


def test_after_a_restore_a_cursor_from_beyond_the_backup_skips_nothing(site, reader):
    job = site.send()
    commit(site, job, "backed-up")
    behind = Reader(site, "behind")
    reader.news()
    # It had read two more events, which the backup lacks.
    reader.cursor = f"p{int(reader.cursor[1:]) + 2}"

    site.cli("db", "restored")
    assert [event["type"] for event in reader.page()] == ["email.failed"]
    commit(site, job, "new")
    site.cli("db", "restored")
    commit(site, job, "newer")

    assert reader.news() == ["new", "newer"]
    assert behind.news(limit=1) == ["backed-up", "new", "newer"]


@pytest.mark.backend("sqlite")
def test_the_app_hears_that_an_unsubscribe_was_undone(site, smtp, reader):
    site.send("marketing")
    site.deliver()
    link = smtp.received[0].message["List-Unsubscribe"].strip("<> ")
    for form in ({}, {"undo": 1}):
        site.app.test_client().post(link, data=form)

    types = [event["type"] for event in reader.page()]
    assert types == ["email.sent", "email.unsubscribed", "email.resubscribed"]


@pytest.mark.backend("sqlite")
@pytest.mark.parametrize("code", ["481516", "481 516", "K7F-2PQ9", "8421"])
def test_an_event_holds_no_code_from_a_private_mails_subject(site, smtp, reader, code):
    site.send("reset", secrets={}, subject=f"{code} is your code for 10 minutes", text=code)
    site.send("message", subject=f"Order {code}", text="Thanks")
    site.deliver()

    subjects = {event["data"]["subject"] for event in reader.page()}
    assert subjects == {"[hidden] is your code for 10 minutes", f"Order {code}"}
    assert all(code in mail.message["Subject"] for mail in smtp.received)


def test_readers_get_every_event_once_among_many_writers_and_a_pruning(site, monkeypatch):
    monkeypatch.setattr(feed, "_SPANS_A_QUERY", 3)
    site.send(to="old@example.com")
    site.deliver()
    site.travel(days=401)
    job, readers, is_written = site.send(), [Reader(site), Reader(site, "other")], threading.Event()

    def writer(name):
        chance, committed = random.Random(name), []
        for number in range(40):
            with site.engine.connect() as conn:
                write(conn, job, mark := f"{name}-{number}")
                is_written.wait(chance.choice([0, 0, 0.005]))
                if chance.random() < 0.8:
                    conn.commit()
                    committed.append(mark)
        return committed

    def follow(reader, limit):
        read = []
        while not is_written.is_set():
            read += reader.news(limit)
        return read + reader.news(limit)

    with ThreadPoolExecutor(6) as pool:
        following = [pool.submit(follow, *each) for each in zip(readers, (7, 100), strict=True)]
        pruning = pool.submit(prune, site.engine, runtime(site.app).settings)
        try:
            committed = [mark for marks in pool.map(writer, "abc") for mark in marks]
            pruning.result()
        finally:
            is_written.set()
        first, second = (each.result() for each in following)

    assert first == second
    assert sorted(first) == sorted(committed)
    assert site.jobs(recipient="old@example.com") == []
