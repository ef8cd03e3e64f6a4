from sqlalchemy import select

from app.outbox.audit_log import AuditEntry
from tests.api.calls import EMAILS, ERASURES, SUPPRESSIONS, error_of, welcome


def audited(site):
    columns = (AuditEntry.actor, AuditEntry.action, AuditEntry.target, AuditEntry.detail)
    return site.rows(select(*columns).order_by(AuditEntry.id))


def test_an_address_is_suppressed_looked_up_and_lifted(site, admin):
    address = "ana+a/b@example.com"
    added = admin.post(SUPPRESSIONS, json={"address": "ANA+a/b@example.com", "note": "Asked"})
    again = admin.post(SUPPRESSIONS, json={"address": address, "note": "Twice"})
    admin.post(SUPPRESSIONS, json={"address": "bo@example.com"})

    assert (added.status_code, again.status_code, again.json) == (201, 200, added.json)
    assert [added.json[name] for name in ("address", "scope", "detail")] == [
        address,
        "all",
        "Asked",
    ]
    found = admin.get(SUPPRESSIONS, query_string={"address": address}).json
    assert found == {"suppressions": [added.json], "next_cursor": None}
    assert admin.post(EMAILS, json=welcome(address)).json["reason"] == "suppressed"

    assert admin.delete(f"{SUPPRESSIONS}/{address}").json == {"lifted": [added.json]}

    assert admin.post(EMAILS, json=welcome(address, dedupe_key="k")).json["status"] == "pending"
    assert error_of(admin.delete(f"{SUPPRESSIONS}/{address}")) == (404, "not_found", None)
    assert audited(site) == [
        ("api:office", "suppress", address, "all: Asked"),
        ("api:office", "suppress", "bo@example.com", "all"),
        ("api:office", "lift_suppression", address, "all; was manual"),
    ]


def test_pages_hold_each_suppression_once_and_one_scope_is_lifted_alone(admin):
    wanted = [(f"{name}@example.com", scope) for name in "ab" for scope in ("all", "marketing")]
    for address, scope in wanted:
        admin.post(SUPPRESSIONS, json={"address": address, "scope": scope})
    admin.delete(f"{SUPPRESSIONS}/b@example.com?scope=marketing")

    first = admin.get(f"{SUPPRESSIONS}?limit=2").json
    last = admin.get(f"{SUPPRESSIONS}?limit=2&cursor={first['next_cursor']}").json

    listed = [
        (row["address"], row["scope"]) for row in first["suppressions"] + last["suppressions"]
    ]
    assert (listed, last["next_cursor"]) == (wanted[:3][::-1], None)


def test_an_erasure_is_audited_without_the_address_and_keeps_the_suppression(site, admin):
    job = site.send()
    admin.post(SUPPRESSIONS, json={"address": "ana@example.com", "scope": "marketing"})

    done = admin.post(ERASURES, json={"address": "Ana@Example.com"}).json

    assert (done["jobs"], done["cancelled"], done["suppressions_kept"]) == (1, 1, 1)
    assert (site.job(job).recipient, site.job(job).reason) == ("", "erased")
    assert audited(site)[-1][:2] == ("api:office", "erase")
    assert "ana@" not in str(audited(site))
    (kept,) = admin.get(f"{SUPPRESSIONS}?address=ana@example.com").json["suppressions"]
    assert (kept["address"], kept["scope"]) == (None, "marketing")


def test_cancels_and_requeues_are_audited(site, api, smtp):
    smtp.on("dot", "552 5.3.4 Message too large")
    job = site.send()
    site.deliver()

    for action in ("requeue", "cancel", "cancel"):
        api.post(f"{EMAILS}/{job.id}/{action}")

    assert audited(site) == [("api:shop", action, job.id, None) for action in ("requeue", "cancel")]


def test_bad_fields_are_named_and_change_nothing(site, admin):
    ana = {"address": "ana@example.com"}
    for reply, field in [
        (admin.post(SUPPRESSIONS, json={"address": "ana"}), "address"),
        (admin.post(SUPPRESSIONS, json={"address": "\ud800@example.com"}), "address"),
        (admin.post(SUPPRESSIONS, json=ana | {"scope": "some"}), "scope"),
        (admin.post(SUPPRESSIONS, json=ana | {"note": "\0"}), "note"),
        (admin.post(ERASURES, json={"email": "ana@example.com"}), "email"),
        (admin.delete(f"{SUPPRESSIONS}/%00"), "address"),
        (admin.delete(f"{SUPPRESSIONS}/ana@example.com?scope=some"), "scope"),
    ]:
        assert error_of(reply)[::2] == (422, field)
    assert audited(site) == []
