"""Every requeue goes by the same rule: see `app.outbox.newer`."""

import pytest

from tests.dashboard.test_review import confirm, count
from tests.support.staff import failed, form_on, text_of

TRY_LATER = "451 4.3.0 Try later"
RESET = {"kind": None, "subject": "Reset your password"}


def requeue_url(job):
    return f"/ops/jobs/{job.id}/requeue"


@pytest.fixture
def old(site, smtp):
    return failed(site, smtp, reply=TRY_LATER, text="The old link", **RESET)


def test_no_page_and_no_requeue_sends_a_mail_that_a_newer_one_stands_in_for(site, old, support):
    form = form_on(support.get("/ops/"), requeue_url(old))
    new = site.send(text="The new link", **RESET)
    site.deliver()

    for page in (support.get("/ops/"), support.get("/ops/review")):
        assert requeue_url(old) not in page.text
        assert f'href="/ops/jobs/{new.id}">See the newer mail' in page.text
    assert "Not requeued. A newer mail" in support.act(requeue_url(old), **form).text
    assert "1 mail. A newer mail stands in" in text_of(counted := count(support))
    assert "Requeued 0 of 1 mail" in confirm(support, counted).text
    by_command = site.cli("jobs", "requeue", old.id)
    assert (by_command.exit_code, new.id in by_command.stderr) == (1, True)
    key = site.cli("api-key", "create", "shop").stdout.strip()
    headers = {"Authorization": f"Bearer {key}"}
    by_api = site.app.test_client().post(f"/api/v1/emails/{old.id}/requeue", headers=headers)
    assert (by_api.status_code, "superseded" in by_api.text) == (409, True)
    assert site.job(old).status == "failed"

    anyway = form_on(support.get(f"/ops/jobs/{old.id}"), requeue_url(old))
    assert "Requeued the reset mail" in support.act(requeue_url(old), **anyway).text


def test_of_two_that_failed_only_the_newer_is_requeued(site, smtp, old, support):
    new = failed(site, smtp, reply=TRY_LATER, text="The new link", **RESET)
    others = failed(site, smtp, to="leo@example.com", text="Leo's link", **RESET)

    confirm(support, count(support))

    assert [site.job(job).status for job in (old, new, others)] == ["failed", "pending", "pending"]


def test_a_newer_mail_that_was_cancelled_stands_in_for_nothing(site, old, support):
    site.cli("jobs", "cancel", site.send(text="The new link", **RESET).id)

    form = form_on(support.get("/ops/"), requeue_url(old))

    assert "Requeued the reset mail" in support.act(requeue_url(old), **form).text


def test_an_equal_subject_earns_a_caution_and_stays_one_click(site, smtp, support):
    receipt = {"kind": None, "subject": "Your receipt"}
    first = failed(site, smtp, reply=TRY_LATER, text="One", **receipt)
    site.send(text="Two", **receipt)

    for page in (support.get("/ops/"), support.get("/ops/review")):
        assert ("has the same subject" in page.text, requeue_url(first) in page.text) == (
            True,
            True,
        )
    assert "1 mail. A newer mail to this person has the same subject" in text_of(count(support))
    assert "requeued. A newer mail to this person" in site.cli("jobs", "requeue", first.id).stdout
