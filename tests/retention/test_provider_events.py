from app.addresses.normal_form import address_hash
from app.base.vocabulary import Scope
from app.outbox.suppressions import lift
from app.retention import pruning
from app.retention.erasure import erase
from app.runtime.installation import runtime
from tests.feedback.state import everything_stored, stops
from tests.providers.webhooks import connect


def test_erasure_blanks_events_and_a_repeat_does_not_bring_them_back(site):
    postmark = connect(site, "postmark")
    bounce = postmark.tell("hard")
    postmark.tell("soft", to="forward@example.net", text="552 Full (from ANA@example.com)")
    postmark.tell("soft", to="bo@example.com")

    with site.transaction() as conn:
        erase(conn, "ana@example.com", actor="cli")
        lift(conn, address_hash("ana@example.com"), Scope.ALL)
    postmark.repeat(bounce)

    stored = everything_stored(site).lower()
    assert "ana@example.com" not in stored
    assert "bo@example.com" in stored


def test_pruning_goes_in_batches_and_spares_new_events_and_suppressions(site, monkeypatch):
    mailgun = connect(site, "mailgun")
    mailgun.tell("hard")
    mailgun.tell("soft", to="old@example.com")
    site.travel(days=10)
    mailgun.tell("soft", to="new@example.com")

    monkeypatch.setattr(pruning, "BATCH", 1)
    settings = runtime(site.configure(RETENTION_DAYS=5).app).settings

    assert [pruning.prune(site.engine, settings) for _ in range(3)] == [True, True, False]

    stored = everything_stored(site)
    assert ("old@example.com" in stored, "new@example.com" in stored) == (False, True)
    assert stops(site) == {("ana@example.com", "all", "hard_bounce")}
