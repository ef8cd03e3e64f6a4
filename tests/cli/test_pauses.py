import pytest

from tests.support.staff import audit_trail, staff_client, text_of

pytestmark = pytest.mark.backend("sqlite")


def test_a_kind_and_everything_are_paused_and_resumed_apart(site):
    site.send("welcome"), site.send("reset")
    for arguments in (["--kind", " Reset"], [], []):
        assert site.cli("pause", *arguments).exit_code == 0
    site.deliver()
    assert site.jobs(status="sent") == []

    assert "Still paused: reset." in site.cli("resume").output
    site.deliver()

    assert [job.kind for job in site.jobs(status="sent")] == ["welcome"]
    assert site.cli("resume").output.startswith("There was no pause on all mail.")
    assert [entry[1:] for entry in audit_trail(site)] == [
        ("pause", "reset"),
        ("pause", "all mail"),
        ("resume", "all mail"),
    ]


def test_a_mistyped_kind_is_refused_with_the_choices(site):
    result = site.cli("pause", "--kind", "welcom")

    assert (result.exit_code, "welcome" in result.output) == (2, True)


def test_after_a_restore_a_job_says_why_it_is_in_review(site):
    job = site.send()

    assert "In review as possibly sent: 1." in site.cli("db", "restored").output

    page = text_of(staff_client(site).get(f"/ops/jobs/{job.id}"))
    assert "restored from a backup" in page
    assert "no answer came" not in page


def test_the_version_needs_no_settings(site):
    assert site.cli("--version").output.startswith("acuse 0.")


def test_no_page_tells_of_a_restored_mail_what_is_not_on_record(site, smtp):
    job, support = site.send(), staff_client(site, "support")
    site.cli("db", "restored")

    for path in ("/ops/review", "/ops/review/count?action=requeue", f"/ops/jobs/{job.id}"):
        page = text_of(support.get(path))
        assert "probably" in page
        for untrue in ("no answer came", "got no answer", "never tried", "We sent an email"):
            assert untrue not in page, path

    site.cli("jobs", "requeue", job.id)
    site.deliver()
    page = text_of(support.get(f"/ops/address?email={job.to}"))
    assert "probably been sent before our records were restored" in page
