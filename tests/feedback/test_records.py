from datetime import timedelta

from app import db
from app.addresses.normal_form import address_hash
from app.feedback.records import erase_feedback, prune_feedback
from app.outbox.suppressions import lift
from tests.feedback.state import everything_stored, stops
from tests.providers.webhooks import connect


def test_erasure_blanks_events_and_a_repeat_does_not_bring_them_back(site):
    postmark = connect(site, "postmark")
    bounce = postmark.tell("hard")
    postmark.tell("soft", to="forward@example.net", text="552 Full (from ANA@example.com)")
    postmark.tell("soft", to="bo@example.com")

    with site.transaction() as conn:
        assert erase_feedback(conn, "ana@example.com") == 2
        lift(conn, address_hash("ana@example.com"))
    postmark.repeat(bounce)

    stored = everything_stored(site).lower()
    assert "ana@example.com" not in stored
    assert "bo@example.com" in stored


def test_pruning_goes_in_batches_and_spares_new_events_and_suppressions(site):
    mailgun = connect(site, "mailgun")
    mailgun.tell("hard")
    mailgun.tell("soft", to="old@example.com")
    site.travel(days=10)
    mailgun.tell("soft", to="new@example.com")

    with site.transaction() as conn:
        before = db.now(conn) - timedelta(days=5)
        # Two events and their two signatures.
        assert [prune_feedback(conn, before, 3) for _ in range(3)] == [3, 1, 0]

    stored = everything_stored(site)
    assert ("old@example.com" in stored, "new@example.com" in stored) == (False, True)
    assert stops(site) == {("ana@example.com", "all", "hard_bounce")}
