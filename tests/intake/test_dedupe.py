from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from app import KeyConflict, send_email
from app.dispatch.enqueue import submit
from app.intake.email_request import parse_request
from app.outbox.models import SkippedRequest
from tests.support.site import LINK
from tests.support.smtp import ACCEPT_THEN_DROP, Gate
from tests.support.waiting import wait_for

OTHER_LINK = {"link": LINK + "x"}


def skipped(site):
    counts = select(SkippedRequest.reason, func.sum(SkippedRequest.count))
    return dict(site.rows(counts.group_by(SkippedRequest.reason)))


def test_a_repeat_gets_the_same_job_and_is_counted(site):
    first, *repeats = [site.send(dedupe_key="welcome:123") for _ in range(3)]

    assert [(job.id, job.duplicate) for job in repeats] == [(first.id, True)] * 2
    assert skipped(site) == {"duplicate": 2}


def test_without_a_key_the_content_is_the_key_for_a_day(site):
    first = site.send(variables={"name": "Ana", "plan": "pro"})

    assert site.send(to="ANA@example.com", variables={"plan": "pro", "name": "Ana"}).id == first.id
    assert site.send(variables={"name": "Ana María", "plan": "pro"}).id != first.id
    site.travel(hours=24)
    assert not site.send(variables={"name": "Ana", "plan": "pro"}).duplicate


def test_a_held_key_with_other_content_is_a_conflict(site):
    first = site.send(dedupe_key="k")

    with pytest.raises(KeyConflict, match=first.id):
        site.send(to="leo@example.com", dedupe_key="k")

    assert len(site.jobs()) == 1


def test_a_key_is_held_for_the_cooldown_after_the_mail_is_sent(site):
    first = site.send("reset", dedupe_key="k")
    site.deliver()

    site.travel(seconds=30)
    assert site.send("reset", dedupe_key="k").id == first.id
    site.travel(seconds=31)
    assert not site.send("reset", dedupe_key="k").duplicate


def test_a_failed_job_frees_its_key_unless_its_kind_is_once(site, smtp):
    smtp.on("dot", "552 5.3.4 Message too big")
    site.send("reset", dedupe_key="reset")
    site.send("welcome", dedupe_key="once")
    site.deliver()
    site.travel(days=300)

    assert not site.send("reset", dedupe_key="reset").duplicate
    held = site.send("welcome", dedupe_key="once")
    assert (held.duplicate, held.status) == (True, "failed")


@pytest.mark.parametrize("key_was_used_before", [False, True])
def test_concurrent_requests_with_one_key_make_one_job(site, key_was_used_before):
    assert site.app
    if key_was_used_before:
        site.send("reset", dedupe_key="k")
        site.deliver()
        site.travel(minutes=2)

    with ThreadPoolExecutor(8) as pool:
        jobs = list(pool.map(lambda _: site.send("reset", dedupe_key="k"), range(24)))

    assert {job.id for job in jobs} == {job.id for job in site.jobs(status="pending")}
    assert sum(not job.duplicate for job in jobs) == 1
    assert skipped(site) == {"duplicate": 23}


def test_replace_supersedes_an_unsent_holder(site, smtp):
    old = site.send("reset", dedupe_key="k")

    site.send("reset", dedupe_key="k", secrets=OTHER_LINK, replace=True)
    site.deliver()

    assert (site.job(old).status, site.job(old).reason) == ("cancelled", "superseded")
    assert [mail.link for mail in smtp.received] == [OTHER_LINK["link"]]


def test_a_retried_replace_is_a_repeat(site):
    first = site.send("reset", dedupe_key="k", replace=True)
    site.deliver()

    assert site.send("reset", dedupe_key="k", replace=True).id == first.id


@pytest.mark.parametrize(
    ("answer", "is_repeat"), [(ACCEPT_THEN_DROP, True), ("552 5.3.4 Too big", False)], ids=str
)
def test_replace_sends_a_failed_mail_again_only_if_it_never_left(site, smtp, answer, is_repeat):
    smtp.on("dot", answer, times=1)
    site.send("payment_notice", dedupe_key="k", replace=True)
    site.deliver()

    again = site.send("payment_notice", dedupe_key="k", replace=True)
    site.deliver()

    assert (again.duplicate, len(smtp.received)) == (is_repeat, 1)


@pytest.mark.parametrize(
    ("reply", "status"), [(None, "sent"), ("451 4.3.0 Try later", "cancelled")]
)
def test_a_holder_replaced_during_its_handing_over_is_never_retried(site, smtp, reply, status):
    gate = smtp.on("dot", Gate(), times=1)
    old = site.send("reset", dedupe_key="k")

    with ThreadPoolExecutor(1) as pool:
        delivering = pool.submit(site.deliver)
        wait_for(gate.reached.is_set)
        site.send("reset", dedupe_key="k", secrets=OTHER_LINK, replace=True)
        gate.open(reply)
        delivering.result()

    assert site.job(old).status == status


def test_a_persons_resend_hurries_a_waiting_retry_once_per_cooldown(site, smtp):
    def ask(link):
        fields = {"kind": "reset", "to": "ana@example.com", "secrets": {"link": link}}
        with site.transaction():
            job = submit(parse_request(fields | {"dedupe_key": "k"}), by_person=True)
        site.deliver()
        return site.job(job).attempts

    site.configure(RETRY_INTERVALS="600,600,600")
    smtp.on("dot", "451 4.3.0 Try later")

    assert [ask(LINK + str(number)) for number in range(3)] == [1, 2, 2]
    site.travel(seconds=61)
    assert ask(LINK) == 3


def test_four_clicks_send_the_first_link_at_once_and_the_newest_after_the_cooldown(site, smtp):
    for click in range(4):
        link = {"link": f"{LINK}{click}"}
        site.send("reset", dedupe_key="k", secrets=link, replace="after_cooldown")
        site.deliver()
        site.travel(seconds=1)
    assert len(smtp.received) == 1

    site.travel(seconds=57)
    site.deliver()

    assert [mail.link for mail in smtp.received] == [f"{LINK}0", f"{LINK}3"]


def test_a_conflict_is_recorded_although_its_caller_rolls_back(site):
    site.send(dedupe_key="k")

    with pytest.raises(KeyConflict):
        site.send(to="leo@example.com", dedupe_key="k")

    assert skipped(site) == {"key_conflict": 1}


def test_a_conflict_leaves_no_key_of_its_other_recipients_behind(site):
    site.send(None, subject="One", text="a", dedupe_key="k")
    two = ["leo@example.com", "mia@example.com"]
    with site.transaction():
        with pytest.raises(KeyConflict):
            send_email(to=two, subject="Two", text="b", dedupe_key="k")
        send_email("welcome", "zoe@example.com")

    assert [job.recipient for job in site.jobs()] == ["ana@example.com", "zoe@example.com"]
