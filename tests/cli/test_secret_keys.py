"""A change of SECRET_KEY, as docs/operations.md gives it."""

from app.hooks import endpoints
from app.retention.pruning import prune
from app.runtime.installation import runtime

OLD, NEW, UNUSED = "a-key-for-tests-long-enough", "the-new-key-long-enough", "one-never-used"


def about_keys(site):
    return [line[17:] for line in site.cli("doctor").output.splitlines() if line[6:13] == "Secrets"]


def test_the_doctor_says_what_needs_each_old_key_until_nothing_does(site, smtp):
    site.configure(WEBHOOKS_ALLOW_PRIVATE="true")
    site.send("reset")
    site.send(None, subject="Hello", text="Hello")
    assert site.cli("webhook", "add", "http://127.0.0.1:9/hook").exit_code == 0
    assert about_keys(site) == []

    site.configure(SECRET_KEY=NEW, SECRET_KEY_FALLBACKS=f"{UNUSED},{OLD}")
    site.send("reset", "bo@example.com")
    assert about_keys(site) == [
        "Key 1 of SECRET_KEY_FALLBACKS can go: no stored data needs it.",
        "Key 2 of SECRET_KEY_FALLBACKS is still needed. "
        "Waiting or failed mails: 2. Stored messages: 1. Webhook endpoints: 1.",
    ]

    site.deliver()
    with site.transaction() as conn:
        endpoints.take_leases(conn, runtime().outbox.vault, "a worker", 30)
    assert len(smtp.received) == 3
    assert about_keys(site)[1].endswith("is still needed. Stored messages: 1.")

    site.travel(days=8)
    while prune(site.engine, runtime(site.app).settings):
        pass
    assert about_keys(site)[1] == "Key 2 of SECRET_KEY_FALLBACKS can go: no stored data needs it."


def test_an_old_key_with_a_comma_is_needed_whole(site):
    site.configure(SECRET_KEY="first half,second half").send("reset")

    site.configure(SECRET_KEY=NEW, SECRET_KEY_FALLBACKS="first half,second half")

    assert ["still needed" in line for line in about_keys(site)] == [True, True]
