import re
from html import unescape

import pytest
from sqlalchemy import select, update

from app.addresses.normal_form import address_hash
from app.base import db
from app.dashboard import suppressions_page
from app.outbox.models import Suppression
from tests.support.staff import audit_trail, form_on, staff_client, text_of

one_database = pytest.mark.backend("sqlite")


def add(client, address, **fields):
    return client.act("/ops/suppressions/add", address=address, **fields)


def listed(page):
    return re.findall(r'href="/ops/jobs\?q=[^"]+">([^<]+)<', page.text)


def test_an_added_address_gets_no_mail_until_it_is_lifted(site, support):
    page = add(support, " Ana <ANA@example.com> ", note="<b>Ticket 7</b>")
    assert "&lt;b&gt;Ticket 7" in page.text
    assert "already suppressed" in add(support, "ana@example.com").text
    assert site.send(dedupe_key="1").reason == "suppressed"

    page = support.act("/ops/suppressions/lift", address="Ana@example.com")
    assert "Lifted the suppression of ana@example.com. The mail provider keeps" in page.text
    assert site.send(dedupe_key="2").status == "pending"
    assert "already been" in support.act("/ops/suppressions/lift", address="ana@example.com").text
    assert [entry[1:] for entry in audit_trail(site)] == [
        ("suppress", "ana@example.com"),
        ("lift_suppression", "ana@example.com"),
    ]


@one_database
def test_lifting_one_scope_leaves_the_other_and_says_so(site, support):
    for scope in ("all", "marketing"):
        add(support, "ana@example.com", scope=scope)
    page = support.act("/ops/suppressions/lift", address="ana@example.com", scope="all")
    assert "still has another suppression" in page.text
    assert site.rows(select(Suppression.scope)) == [("marketing",)]


def test_lift_on_an_older_page_leaves_a_newer_suppression(site, smtp, support):
    lift = form_on(add(support, "ana@example.com"), "/ops/suppressions/lift")
    assert "Lifted the suppression" in support.act("/ops/suppressions/lift", **lift).text
    smtp.on("rcpt", "550 5.1.1 No such user")
    site.send()
    site.deliver()

    assert (
        "Nothing was lifted. It has changed" in support.act("/ops/suppressions/lift", **lift).text
    )
    assert site.rows(select(Suppression.reason)) == [("bad_address",)]


@one_database
def test_marketing_only_promises_other_mail_only_where_that_is_not_stopped(support):
    assert "still gets account" in add(support, "bo@example.com", scope="marketing").text
    add(support, "ana@example.com")

    for page in [
        add(support, "ana@example.com", scope="marketing"),
        support.get("/ops/jobs?q=ana@example.com"),
        support.get("/ops/address?email=ana@example.com"),
    ]:
        assert "No mail of any kind" in page.text
        assert "still gets" not in page.text


@one_database
def test_an_emptied_last_page_leads_back(support, monkeypatch):
    monkeypatch.setattr(suppressions_page, "PAGE", 1)
    add(support, "a@example.com")
    first = add(support, "b@example.com")
    last = support.get(unescape(re.search(r'rel="next" href="([^"]+)"', first.text)[1]))

    after = support.act("/ops/suppressions/lift", **form_on(last, "/ops/suppressions/lift"))

    assert listed(after) == ["b@example.com"]


@one_database
def test_a_bad_address_is_refused_with_its_cause_and_what_was_typed(support):
    page = add(support, "ana.example.com", note="Ticket 7")
    assert page.status_code == 422
    assert "The address has no @." in page.text
    assert 'value="ana.example.com"' in page.text
    assert 'value="Ticket 7"' in page.text


def test_the_list_is_searched_by_part_and_by_a_pasted_address(support):
    for address in ("a_b@one.example.com", "axb@two.example.com"):
        add(support, address)

    def found(text):
        return listed(support.get("/ops/suppressions", query_string={"q": text}))

    assert found("TWO.example") == found("mailto:axb@two.example.com") == ["axb@two.example.com"]
    assert found("a_b") == ["a_b@one.example.com"]
    assert found("%") == []


@one_database
def test_an_erased_address_can_still_be_found_and_lifted(site, support):
    add(support, "ana@example.com")
    with site.transaction() as conn:
        conn.execute(update(Suppression).values(address=None))
    assert "An erased address" in text_of(support.get("/ops/suppressions?q=ana@example.com"))
    support.act("/ops/suppressions/lift", address_hash=address_hash("ana@example.com"))
    assert site.rows(select(Suppression)) == []


def test_paging_shows_each_suppression_once_when_their_times_are_equal(site, support, monkeypatch):
    monkeypatch.setattr(suppressions_page, "PAGE", 1)
    entries = [("a@example.com", "all"), ("a@example.com", "marketing"), ("b@example.com", "all")]
    for address, scope in entries:
        add(support, address, scope=scope)
    with site.transaction() as conn:
        conn.execute(update(Suppression).values(created_at=db.now(conn)))
    seen, url = [], "/ops/suppressions"
    while url:
        page = support.get(url)
        seen += listed(page)
        url = (found := re.search(r'rel="next" href="([^"]+)"', page.text)) and unescape(found[1])
    assert sorted(seen) == [address for address, _ in entries]


def test_a_link_in_a_note_is_cut_before_it_is_stored(site):
    admin, note = staff_client(site), "Complained of https://shop.example.com/reset/Zk3vQ9pL"
    admin.act("/ops/suppressions/add", address="ana@example.com", note=note)

    for path in ("/ops/suppressions", "/ops/audit"):
        assert "Complained of https://shop.example.com/[hidden]" in admin.get(path).text
