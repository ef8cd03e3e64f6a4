"""An operator's slips in the template folder, and what callers put in variables."""

import pytest

from app import InvalidEmail
from app.content.kinds import PARTS
from tests.api.calls import client_with, key_for
from tests.support.staff import staff_client

RULES = 'version = 1\nunsubscribable = true\npriority = "bulk"\nsecrets = ["code"]\n'
CURLY = RULES + "description = “Shipped”\n"
ORDER = {"variables": {"order": "42"}, "secrets": {"code": "s3cret-code"}, "locale": "es"}


@pytest.fixture
def write(site, monkeypatch):
    """Writes files of the kind `shipped`, which the running app follows at once."""
    monkeypatch.setattr("app.content.rendering.FRESH_FOR", 0)
    kind = site.folder / "emails/shipped"
    kind.parent.mkdir()
    site.configure(EMAIL_TEMPLATES_DIR=kind.parent)

    def write(rules=RULES, **versions):
        for version, source in versions.items():
            for locale in ("en", "es"):
                (kind / version / locale).mkdir(parents=True, exist_ok=True)
                for part in PARTS:
                    is_chosen = (locale, part) == ("es", "subject.txt")
                    (kind / version / locale / part).write_text(source if is_chosen else "Hi")
        (kind / "kind.toml").write_text(rules + '[sample]\norder = "1"')

    return write


def subjects(smtp):
    return sorted(mail.message["Subject"] for mail in smtp.received)


def alerts(site):
    return {alert["name"] for alert in site.app.test_client().get("/healthz/queue").json["alerts"]}


@pytest.mark.parametrize(
    ("rules", "subject", "place"),
    [(CURLY, "Pedido {{ order }}", "kind.toml"), (RULES, "{{ order }", "es/subject.txt, line 1")],
    ids=["curly quotes", "syntax"],
)
def test_a_broken_kind_harms_only_itself_and_its_requests_are_kept(
    site, smtp, write, rules, subject, place
):
    write(rules, v1=subject)
    release = site.cli("db", "upgrade")
    assert (release.exit_code, place in release.stderr) == (1, True)
    assert "broken_kind" in alerts(site)

    assert place in staff_client(site, "viewer").get("/ops/templates").text

    api = client_with(site, key_for(site, "send"))
    reply = api.post("/api/v1/emails", json={"kind": "shipped", "to": "leo@example.com"} | ORDER)
    kept = reply.json
    assert (reply.status_code, kept["status"], kept["reason"]) == (202, "failed", "render_error")
    assert place in kept["last_error"]
    assert "broken" in kept["warnings"][0]
    reset = site.send("reset")
    site.deliver()
    assert (site.job(reset).status, len(smtp.received)) == ("sent", 1)
    assert site.cli("jobs", "requeue", kept["id"]).exit_code == 1

    write(v1="Pedido {{ order }} {{ code }}")
    assert (
        site.cli("db", "upgrade").exit_code
        == site.cli("jobs", "requeue", kept["id"]).exit_code
        == 0
    )
    site.deliver()
    assert smtp.received[1].message["Subject"] == "Pedido 42 s3cret-code"
    assert smtp.received[1].message["List-Unsubscribe"]
    assert "s3cret" not in site.job(kept["id"]).subject
    assert "broken_kind" not in alerts(site)


def test_a_kept_request_takes_the_version_that_mends_its_kind(site, smtp, write):
    write(v1="{{ order }")
    kept = site.send("shipped", **ORDER)
    write(RULES.replace("1", "2"), v2="Pedido {{ order }}")
    site.cli("jobs", "requeue", kept.id)
    site.deliver()
    assert subjects(smtp) == ["Pedido 42"]


def test_a_kept_request_does_not_swallow_a_later_one(site, smtp, write):
    write(CURLY, v1="Pedido {{ order }}")
    kept = site.send("shipped", dedupe_key="order-42", **ORDER)
    write()
    assert not site.send("shipped", dedupe_key="order-42", **ORDER).duplicate
    assert "has taken this one's place" in site.cli("jobs", "requeue", kept.id).stderr
    site.deliver()
    assert subjects(smtp) == ["Pedido 42"]


def test_a_new_kind_is_taken_and_sent_with_no_restart(site, smtp, write):
    site.deliver()
    write(v1="Pedido {{ order }}")
    site.send("shipped", **ORDER)
    site.deliver()
    assert subjects(smtp) == ["Pedido 42"]


def test_mail_on_a_bad_version_is_listed_and_moved(site, smtp, write):
    write(v1="Malo {{ order }}", v2="Bueno {{ order }} {{ city }}")
    sent = site.send("shipped", **ORDER)
    site.deliver()
    fits = site.send("shipped", **ORDER | {"variables": {"order": "7", "city": "Lima"}})
    lacks = site.send("shipped", "leo@example.com", **ORDER)

    moved = site.cli("kinds", "move", "shipped", "--from", "1", "--to", "2")

    assert (moved.exit_code, moved.stdout) == (1, "Moved to v2: 1. Left on v1: 1.\n")
    assert f"{lacks.id}: Version 2 cannot render it: the variable 'city'" in moved.stderr
    assert site.events(fits)[-1].detail == {"from_version": 1, "version": 2}
    listed = site.cli("jobs", "list", "--template-version", "2").stdout
    assert [line.split()[0] for line in listed.splitlines()] == [fits.id]
    on_first = client_with(site, key_for(site, "send")).get("/api/v1/emails?template_version=1")
    assert [job["id"] for job in on_first.json["emails"]] == [lacks.id, sent.id]
    site.deliver()
    assert subjects(smtp) == ["Bueno 7 Lima", "Malo 42", "Malo 42"]
    assert site.cli("kinds", "move", "shipped", "--from", "1", "--to", "3").exit_code == 2


def test_the_doctor_notices_an_edit_to_a_used_version(site, write):
    write(v1="Borrador")
    write(v1="Pedido {{ order }}")
    site.send("shipped", **ORDER)
    write(v1="Pedido {{ order }}\r\n")
    assert site.cli("doctor").exit_code == 0

    write(v1="Otro {{ order }}")
    found = site.cli("doctor")
    assert (found.exit_code, "shipped/v1/es was edited" in found.output) == (1, True)
    site.cli("kinds", "accept", "shipped")
    assert site.cli("doctor").exit_code == 0


def test_the_doctor_notices_waiting_mail_that_a_new_secret_key_cannot_read(site):
    old_key = site.settings["SECRET_KEY"]
    site.send("welcome")
    site.send("reset")
    site.send(None, subject="Hi", text="Ready-made")

    found = site.configure(SECRET_KEY="another-key-that-is-long-enough").cli("doctor")

    assert (found.exit_code, "another SECRET_KEY: 2," in found.output) == (1, True)
    assert site.configure(SECRET_KEY_FALLBACKS=old_key).cli("doctor").exit_code == 0


def test_a_number_is_mailed_as_it_was_written_and_still_computes(site, smtp, write):
    write(v1="{{ order }} {{ rows[0].n }} {{ paid }} {{ order * 2 }} {{ '%.1f' % order }}")
    variables = '{"order": 19.90, "rows": [{"n": 12345678901234567.890}], "paid": true}'
    body = f'{{"kind": "shipped", "to": "a@example.com", "locale": "es", "variables": {variables}}}'
    api = client_with(site, key_for(site, "send"))
    assert api.post("/api/v1/emails", data=body, mimetype="application/json").status_code == 202
    site.deliver()
    assert subjects(smtp) == ["19.90 12345678901234567.890 true 39.8 19.9"]


@pytest.mark.parametrize("slip", ["invoce_url", "invoiceUrl", "Invoice-URL", "invoice_uri"])
def test_a_slip_for_a_variable_that_is_left_unset_is_refused_by_name(site, slip):
    variables = {"amount": "5 €", "invoice": "7", slip: "https://example.com/7"}

    with pytest.raises(InvalidEmail, match="Did you mean invoice_url") as refused:
        site.send("payment_notice", variables=variables)

    assert (refused.value.field, site.jobs()) == (f"variables.{slip}", [])


def test_any_other_unread_variable_is_a_warning_in_the_reply_and_on_the_timeline(site):
    unread = {"amounts": 2, "invoice_id": 7, "lines": [], "buttons": 1}

    job = site.send("payment_notice", variables={"amount": "5 €", "invoice": "7"} | unread)

    assert [warning.split()[0] for warning in job.warnings] == [f"variables.{n}" for n in unread]
    assert site.events(job)[0].detail == {"warnings": [*job.warnings]}


def test_a_reset_says_when_it_was_asked_for_and_has_a_thread_of_its_own(site, smtp):
    job = site.send("reset")
    site.travel(minutes=5)
    site.deliver()
    message = smtp.received[0].message
    assert message["Subject"].endswith(f"({site.job(job).created_at:%H:%M:%S} UTC)")
    assert message["X-Entity-Ref-ID"] == job.id


def test_a_kept_request_for_later_is_not_sent_early_by_its_requeue(site, smtp, write):
    write(CURLY, v1="Pedido {{ order }}")
    kept = site.send("shipped", send_at="2199-01-01T00:00:00Z", **ORDER)
    write()
    site.cli("jobs", "requeue", kept.id)
    site.deliver()
    assert (site.job(kept).status, site.job(kept).next_attempt_at.year) == ("pending", 2199)
    assert not smtp.received


def test_a_copy_of_a_kept_request_follows_its_kinds_rules(site, smtp, write):
    write(CURLY, v1="Pedido")
    kept, support = site.send("shipped"), staff_client(site, "support")
    site.cli("jobs", "cancel", kept.id)
    support.act(f"/ops/jobs/{kept.id}/copy")
    assert site.jobs()[-1].reason == "render_error"

    write(RULES.replace('"code"', ""))
    site.cli("suppressions", "add", kept.to, "--scope", "marketing")
    support.act(f"/ops/jobs/{kept.id}/copy")
    site.deliver()

    assert (site.jobs()[-1].reason, smtp.received) == ("unsubscribed", [])
