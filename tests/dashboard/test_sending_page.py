import pytest

from tests.support.staff import audit_trail, form_on, text_of


def test_a_paused_kind_waits_while_the_others_leave(site, support, viewer):
    support.act("/ops/sending/pause", kind="marketing")
    support.act("/ops/sending/pause", kind="marketing")
    news, welcome = site.send("marketing"), site.send()
    site.deliver()
    assert (site.job(news).status, site.job(welcome).status) == ("pending", "sent")
    notice = "The marketing mail is paused, by support@staff.example.com"
    assert notice in text_of(viewer.get("/ops/templates"))

    assert "is paused" not in support.act("/ops/sending/resume", kind="marketing").text
    site.deliver()
    assert site.job(news).status == "sent"
    assert [action for _, action, _ in audit_trail(site)] == ["pause", "resume"]


@pytest.mark.backend("sqlite")
def test_pausing_everything_outlasts_resuming_one_kind(site, support):
    for kind in ("*", "welcome"):
        support.act("/ops/sending/pause", kind=kind)
    assert "Still paused: all mail" in support.act("/ops/sending/resume", kind="welcome").text
    job = site.send()
    assert "sending is paused" in support.act(f"/ops/jobs/{job.id}/send-now").text
    site.deliver()
    assert site.job(job).status == "pending"


def test_resume_on_an_older_page_leaves_a_newer_pause(support):
    page = support.act("/ops/sending/pause", kind="*")
    assert 'action="/ops/sending/pause"' not in page.text
    resume = form_on(page, "/ops/sending/resume")
    assert "Resumed all mail" in support.act("/ops/sending/resume", **resume).text
    support.act("/ops/sending/pause", kind="*")

    after = text_of(support.act("/ops/sending/resume", **resume))

    assert "It has changed" in after
    assert "All mail is paused" in after


@pytest.mark.backend("sqlite")
def test_a_kind_that_does_not_exist_cannot_be_paused(support):
    refused = support.act("/ops/sending/pause", kind="welcom")
    assert refused.status_code == 400
    assert "There is no kind “welcom”" in refused.text


@pytest.mark.backend("sqlite")
def test_every_page_carries_the_alerts(viewer):
    assert "No worker is running" in viewer.get("/ops/suppressions").text
