from concurrent.futures import ThreadPoolExecutor

import pytest

from app.outbox import audit_log
from app.outbox.refusals import PROBABLY_SENT_WARNING
from tests.support.site import LINK
from tests.support.smtp import ACCEPT_THEN_DROP
from tests.support.staff import TOO_LARGE, audit_trail, failed, form_on, staff_client, text_of

SUPPORT = "staff:support@staff.example.com"
one_database = pytest.mark.backend("sqlite")


def press(client, job, action, **fields):
    return text_of(client.act(f"/ops/jobs/{job.id}/{action}", **{"next": "/ops/review"} | fields))


def press_together(site, job, action):
    clients = [staff_client(site, "support") for _ in range(4)]
    with ThreadPoolExecutor(len(clients)) as pool:
        return list(pool.map(lambda client: press(client, job, action), clients))


def sent(site, *arguments, **fields):
    job = site.send(*arguments, **fields)
    site.deliver()
    return job


def test_one_click_requeues_an_exhausted_job_and_keeps_its_history(site, smtp, support):
    job = failed(site, smtp, reply="451 4.3.0 Try later")
    history = site.events(job)
    answer = support.post(f"/ops/jobs/{job.id}/requeue", data={"csrf_token": support.csrf_token})
    assert (answer.status_code, answer.location) == (303, f"/ops/jobs/{job.id}")
    assert site.job(job).retries_used == 0
    site.deliver()
    assert (site.job(job).status, site.job(job).attempts) == ("sent", 5)
    assert site.events(job)[: len(history)] == history
    assert audit_trail(site) == [(SUPPORT, "requeue", job.id)]


def test_a_requeue_pressed_by_several_people_at_once_sends_once(site, smtp):
    job = failed(site, smtp)
    pages = press_together(site, job, "requeue")
    assert sum("Requeued the welcome mail" in page for page in pages) == 1
    assert sum("already waiting to be sent" in page for page in pages) == 3
    site.deliver()
    assert len(smtp.received) == len(audit_trail(site)) == 1


@one_database
def test_an_action_whose_audit_entry_fails_is_not_done(site, smtp, support, monkeypatch):
    job = failed(site, smtp)
    monkeypatch.setattr(audit_log, "record", lambda *_: 1 / 0)
    assert support.act(f"/ops/jobs/{job.id}/requeue").status_code == 500
    assert site.job(job).status == "failed"


@one_database
def test_an_unknown_outcome_warns_beside_the_button_and_in_the_result(site, smtp, support):
    job = failed(site, smtp, reply=ACCEPT_THEN_DROP)
    assert PROBABLY_SENT_WARNING in text_of(support.get("/ops/review"))
    assert f"to ana@example.com. {PROBABLY_SENT_WARNING}" in press(support, job, "requeue")
    assert site.job(job).status == "pending"


@one_database
def test_a_requeue_says_why_it_is_refused(site, smtp, support):
    gone = failed(site, smtp, to="gone@example.com", step="rcpt", reply="550 5.1.1 No such user")
    older = failed(site, smtp, "reset", dedupe_key="reset:1")
    newer = site.send("reset", dedupe_key="reset:1", secrets={"link": LINK + "2"})
    assert "Not requeued. This address is suppressed" in press(support, gone, "requeue")
    assert f"Not requeued. A newer mail ({newer.id})" in press(support, older, "requeue")
    assert site.job(gone).status == site.job(older).status == "failed"
    assert audit_trail(site) == []
    assert support.act("/ops/jobs/job_none/requeue").status_code == 404


@one_database
def test_dismissing_on_an_old_page_leaves_a_requeued_job_alone(site, smtp, support):
    job, other = failed(site, smtp), failed(site, smtp, to="bo@example.com")
    press(support, job, "requeue")
    assert "already waiting" in press(support, job, "cancel", seen_as="failed")
    assert "Dismissed the welcome mail" in press(support, other, "cancel", seen_as="failed")
    assert (site.job(job).status, site.job(other).reason) == ("pending", "by_staff")


@one_database
def test_cancel_on_a_mail_that_has_failed_meanwhile_leaves_it_for_review(site, smtp, support):
    job = site.send()
    cancel = form_on(support.get("/ops/sending"), f"/ops/jobs/{job.id}/cancel")
    smtp.on("dot", TOO_LARGE)
    site.deliver()

    assert "has changed since your page showed it" in press(support, job, "cancel", **cancel)
    assert site.job(job).status == "failed"
    dismiss = form_on(support.get("/ops/review"), f"/ops/jobs/{job.id}/cancel")
    assert "Dismissed the welcome mail" in press(support, job, "cancel", **dismiss)


@one_database
def test_a_pending_job_can_be_sent_now_or_cancelled(site, smtp, support):
    later = {"send_at": "2190-01-01T00:00:00Z"}
    hurried, dropped = site.send(**later), site.send(to="bo@example.com", **later)
    assert f"/ops/jobs/{hurried.id}/send-now" in support.get("/ops/sending").text
    press(support, hurried, "send-now")
    press(support, dropped, "cancel")
    site.deliver()
    assert (site.job(hurried).status, site.job(dropped).status) == ("sent", "cancelled")
    assert [action for _, action, _ in audit_trail(site)] == ["send_now", "cancel"]


@one_database
def test_a_requeue_is_refused_once_the_mail_may_have_arrived_unseen(site, smtp, support):
    job = failed(site, smtp)
    requeue = form_on(support.get("/ops/review"), f"/ops/jobs/{job.id}/requeue")
    press(support, job, "requeue", **requeue)
    smtp.on("dot", ACCEPT_THEN_DROP)
    site.deliver()

    assert "Not requeued. It has changed" in press(support, job, "requeue", **requeue)
    assert site.job(job).reason == "unknown_outcome"


@one_database
def test_send_now_to_a_suppressed_address_is_neither_offered_nor_done(site, support):
    job = site.send(send_at="2190-01-01T00:00:00Z")
    support.act("/ops/suppressions/add", address=job.to)

    assert "send-now" not in support.get("/ops/sending").text
    assert "Nothing was changed. This address is suppressed" in press(support, job, "send-now")
    assert site.job(job).next_attempt_at.year == 2190


def test_a_copy_is_a_new_linked_job_and_a_double_click_makes_one(site, smtp, support):
    job = sent(site, "payment_notice", user_id="7", locale="es")
    press_together(site, job, "copy")
    site.deliver()
    assert "A copy was just made" in press(support, job, "copy")
    (copy,) = site.jobs(copy_of=job.id)
    assert (copy.status, copy.user_id, copy.locale) == ("sent", "7", "es")
    first, second = smtp.received
    assert first.text == second.text
    assert copy.message_id != site.job(job).message_id
    assert audit_trail(site) == [(SUPPORT, "send_copy", job.id)]

    site.travel(seconds=61)
    press(support, job, "copy")
    assert len(site.jobs(copy_of=job.id)) == 2


@one_database
def test_a_waiting_secret_or_suppressed_mail_cannot_be_copied(site, support):
    with_link, stopped = sent(site, "reset"), sent(site, to="bo@example.com")
    support.act("/ops/suppressions/add", address="bo@example.com")
    assert "held a secret link" in press(support, with_link, "copy")
    assert "is suppressed" in press(support, stopped, "copy")
    assert "Only a mail that has been sent" in press(support, site.send(), "copy")
    assert len(site.jobs()) == 3


@one_database
def test_htmx_is_told_to_navigate_when_an_action_leads_to_another_page(site, support):
    job = sent(site)
    headers = {"HX-Request": "true", "HX-Current-URL": f"{site.url}/ops/jobs/{job.id}"}
    form = {"csrf_token": support.csrf_token}
    answer = support.post(f"/ops/jobs/{job.id}/copy", data=form, headers=headers)
    assert answer.headers["HX-Redirect"] == f"/ops/jobs/{site.jobs(copy_of=job.id)[0].id}"
