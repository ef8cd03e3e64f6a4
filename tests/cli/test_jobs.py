import json

import pytest

from tests.support.smtp import ACCEPT_THEN_DROP

JOB_FIELDS = {
    *("id", "user_id", "kind", "to", "template_version", "attempts", "status", "reason"),
    *("last_error", "maybe_sent", "delivery", "dedupe_key", "trigger", "created_at"),
    *("next_attempt_at", "sent_at", "group_id", "subject", "tags", "source", "request_id"),
}


def listed(site, *options):
    return [job["id"] for job in json.loads(site.cli("jobs", "list", "--json", *options).stdout)]


def test_list_filters_and_shows_the_newest_first(site):
    sent = site.send()
    site.deliver()
    reset, other = site.send("reset"), site.send(to="leo@example.com")

    assert listed(site) == [other.id, reset.id, sent.id]
    assert listed(site, "--status", "sent") == [sent.id]
    assert listed(site, "--kind", "reset") == [reset.id]
    assert listed(site, "--to", "Ana <ANA@example.com>", "--limit", "1") == [reset.id]
    assert "leo@example.com" in site.cli("jobs", "list").stdout


def test_show_gives_the_job_object_with_its_events(site):
    job = site.send("reset", trigger="clear\x1b[2J")
    site.deliver()

    shown = json.loads(site.cli("jobs", "show", job.id, "--json").stdout)

    assert set(shown) == JOB_FIELDS | {"events"}
    assert shown["sent_at"].endswith("Z")
    assert [event["type"] for event in shown["events"]] == ["queued", "attempt_started", "sent"]
    text = site.cli("jobs", "show", job.id).stdout
    assert "250 2.0.0 Ok" in text
    assert "clear [2J" in text


def test_requeue_does_what_it_can_warns_and_says_why_it_refused_the_rest(site, smtp):
    smtp.on("dot", ACCEPT_THEN_DROP, times=1)
    unknown, sent = site.send(), site.send(to="leo@example.com")
    site.deliver()

    result = site.cli("jobs", "requeue", "job_nope", sent.id, unknown.id)

    assert result.exit_code == 1
    assert all(words in result.stderr for words in ("no job with the id", "already been sent"))
    assert "may get the mail twice" in result.stdout
    assert site.job(unknown).status == "pending"


def test_cancel_ends_a_waiting_job(site):
    job = site.send()

    assert site.cli("jobs", "cancel", job.id).exit_code == 0

    assert (site.job(job).reason, site.events(job)[-1].actor) == ("by_staff", "cli")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["list", "--to", "ana"], "@"), (["show", "job_\0"], "no job with the id")],
)
def test_bad_input_gets_a_message(site, arguments, words):
    result = site.cli("jobs", *arguments)

    assert result.exit_code != 0
    assert words in result.stderr
