import csv
import io
import json
import re
from html import unescape

import pytest
from sqlalchemy import select

from app.outbox.audit_log import AuditEntry
from app.retention import exports
from tests.providers.webhooks import connect
from tests.support.site import LINK
from tests.support.staff import audit_trail, csrf_token_in, failed, form_on, text_of


def rows_of(response):
    assert response.mimetype == "text/csv"
    assert response.data.startswith(b"\xef\xbb\xbf")
    return [*csv.DictReader(io.StringIO(response.data.decode("utf-8-sig")))]


def press(client, page, action):
    shown = client.get(page)
    url = re.search(rf'action="({action}[^"]*)"', shown.text)[1]
    return client.post(unescape(url), data=form_on(shown, url))


def test_a_search_is_exported_whole_in_batches_and_audited(site, support, monkeypatch):
    monkeypatch.setattr(exports, "BATCH", 2)
    wanted = [site.send(to=f"user{number}@example.com").id for number in range(5)]
    site.send("reset"), site.send(to="ana@example.org")

    response = press(support, "/ops/jobs?q=@example.com&kind=welcome", "/ops/jobs/export")

    assert (response.is_streamed, site.engine.pool.checkedout()) == (True, 0)
    assert [row["id"] for row in rows_of(response)] == wanted[::-1]
    assert site.rows(select(AuditEntry.action, AuditEntry.detail)) == [
        ("export_jobs", "q=@example.com kind=welcome")
    ]


def test_an_export_names_the_request_that_made_each_job(site, support):
    site.send(request_id="req-7")

    (row,) = rows_of(press(support, "/ops/jobs", "/ops/jobs/export"))

    assert (row["request_id"], row["source"]) == ("req-7", "")


def test_review_is_exported_with_its_filter(site, smtp, support):
    job = failed(site, smtp)
    failed(site, smtp, "payment_notice"), site.send(to="bo@example.com")

    (row,) = rows_of(press(support, "/ops/review?kind=welcome", "/ops/review/export"))

    assert (row["id"], row["reason"], row["maybe_sent"]) == (job.id, "rejected", "false")


@pytest.mark.backend("sqlite")
def test_no_cell_is_a_formula_and_the_command_gives_the_same_file(site, support):
    site.send(to="+ana@example.com", user_id="=1+1", trigger='é;@SUM("a")', tags={"a": "b"})

    response = press(support, "/ops/jobs", "/ops/jobs/export")

    (row,) = rows_of(response)
    assert (row["to"], row["user_id"]) == ("'+ana@example.com", "'=1+1")
    assert (row["trigger"], row["tags"]) == ('é;\'@SUM("a")', '{"a": "b"}')
    assert site.cli("jobs", "list", "--csv").output == response.data.decode("utf-8-sig")
    assert audit_trail(site)[-1] == ("cli", "export_jobs", "jobs")


def test_a_persons_export_has_all_that_is_theirs_and_no_secret(site, admin):
    connect(site, "postmark").tell("soft")
    site.send("reset", variables={"name": "Ana Gil"})
    site.send("reset", variables={"name": "Ana Gil"})
    site.send(to="bo@example.com")
    site.cli("suppressions", "add", "ana@example.com", "--scope", "marketing", "--note", "Asked")

    response = press(admin, "/ops/address?email=ana@example.com", "/ops/address/export")
    printed = json.loads(site.cli("export", " Ana@Example.com").output)

    held = response.json
    (mail,) = held["emails"]
    assert (mail["variables"], mail["events"][0]["type"]) == ({"name": "Ana Gil"}, "queued")
    assert held["requests_without_email"][0]["reason"] == "duplicate"
    assert held["reports_without_email"][0]["type"] == "bounced"
    assert held["suppressions"][0]["detail"] == "Asked"
    for absent in (LINK, site.jobs(kind="reset")[0].secrets, "bo@"):
        assert absent not in response.text
    assert printed["emails"] == held["emails"]
    assert [entry[1:] for entry in audit_trail(site)[-2:]] == [
        ("export_person", "ana@example.com")
    ] * 2


def test_an_account_is_exported_without_its_hashes(site):
    client = site.app.test_client()
    form = {"csrf_token": csrf_token_in(client.get("/signup"))}
    client.post("/signup", data=form | {"email": "ana@example.com", "name": "Ana Gil"})

    printed = site.cli("export", "ana@example.com").output

    held = json.loads(printed)
    assert (len(held["accounts"]), held["links"][0]["name"]) == (1, "Ana Gil")
    assert "hash" not in printed


def test_only_an_admin_exports_or_erases_a_person(site, admin, support):
    job, page = site.send(), "/ops/address?email=ana@example.com"
    assert "/ops/address/e" not in support.get(page).text
    for action in ("export", "erase"):
        assert support.act(f"/ops/address/{action}", email=job.to).status_code == 403
    press(admin, page, "/ops/address/export")

    result = admin.act("/ops/address/erase", **form_on(admin.get(page), "/ops/address/erase"))

    assert "has been erased" in text_of(result)
    assert site.job(job).reason == "erased"
    assert [entry[1:] for entry in audit_trail(site)] == [
        ("export_person", "[erased]"),
        ("erase", "[erased]"),
    ]
