from datetime import UTC, datetime

import pytest

from app.dashboard.support import listing, matching
from app.monitoring.definitions import FIGURES
from app.outbox.recipients import record_skipped
from app.outbox.suppressions import suppress
from app.vocabulary import SkipReason, SuppressionReason
from tests.dashboard.support.pages import change, listed, next_page, offered, search
from tests.support.staff import text_of


def every_page(client, first):
    pages = [first]
    while url := next_page(pages[-1]):
        pages.append(client.get(url))
    return [listed(page) for page in pages]


def test_an_address_is_found_however_it_was_pasted(site, viewer):
    job = site.send(to="ana@example.com")
    site.send(to="diana@example.com")

    for pasted in [
        "ana@example.com",
        " ANA@Example.COM\u00a0\n",
        "Ana García <ana@example.com>",
        "To: ana@example.com",
        "mailto:ana@example.com?subject=Hi",
        "\u200bana＠example.com.",
    ]:
        assert listed(search(viewer, pasted)) == [job.id], pasted


def test_a_job_is_found_by_each_of_its_identifiers(site, viewer):
    job = site.send(user_id="User 7", dedupe_key="welcome:User-7")
    site.send(to="leo@example.com", user_id="User 70")
    change(site, job, provider_message_id="0100AbC-77")

    for text in [
        job.id,
        job.id.upper(),
        f"{site.url}/ops/jobs/{job.id}",
        f"<{job.id}@acuse.example.com>",
        f"{job.id}@acuse.example.com",
        f"Message-ID: <{job.id}@acuse.example.com>",
        "0100AbC-77",
        "<0100AbC-77@email.amazonses.com>",
        "User 7",
        "welcome:User-7",
    ]:
        assert listed(search(viewer, text)) == [job.id], text


def test_an_unknown_address_is_not_taken_for_an_identifier(site, viewer):
    change(site, site.send(to="leo@example.com"), provider_message_id="1234")

    assert listed(search(viewer, "1234.ana")) == []


def test_a_domain_finds_its_own_addresses_only(site, viewer):
    job = site.send(to="ana@mail.com")
    site.send(to="leo@gmail.com")
    idn = site.send(to="mei@bücher.de")

    for text in ["mail.com", "@mail.com", "@MAIL.com", "*@mail.com"]:
        assert listed(search(viewer, text)) == [job.id], text
    assert listed(search(viewer, "bücher.de")) == [idn.id]
    assert len(listed(search(viewer, "mail.com", match="part"))) == 2


def test_a_part_is_text_even_when_it_looks_like_a_wildcard(site, viewer):
    jobs = {name: site.send(to=f"{name}@example.com").id for name in ["a_b", "axb", "a%b", "a/b"]}

    for text, name in [("a_b", "a_b"), ("%", "a%b"), ("A/", "a/b"), ("xb@exa", "axb")]:
        assert listed(search(viewer, text)) == [jobs[name]], text
    assert listed(search(viewer, "\\")) == []


def test_an_address_with_no_mail_is_found_by_its_requests_or_its_suppression(site, viewer):
    with site.transaction() as conn:
        record_skipped(conn, "asked@example.com", "reset", SkipReason.NO_ACCOUNT, trigger="forgot")
        suppress(conn, "stopped@example.com", SuppressionReason.IMPORTED, actor="cli")

    assert "had no account" in text_of(search(viewer, "asked@example.com"))
    assert "This address is suppressed" in text_of(search(viewer, "stopped@example.com"))
    assert offered(search(viewer, "example.com")) == ["asked@example.com", "stopped@example.com"]
    assert offered(search(viewer, "stopp")) == ["stopped@example.com"]


def test_near_matches_are_suggested(site, viewer):
    for address in [
        "ana@gmial.com",
        "leo@gmail.com",
        "sam@tempmail.com",
        "ana+shop@example.com",
        "marta.garcia@example.org",
    ]:
        site.send(to=address)

    for text, meant in {
        "ana@gmail.com": "ana@gmial.com",
        "Ana García <ANA@gmail.com>": "ana@gmial.com",
        "To: Ana <ana@gmail.com>": "ana@gmial.com",
        "ana@gmail.com (Ana)": "ana@gmial.com",
        "Write to Leo <leo@gmial.com>, or to <x@example.net>": "leo@gmail.com",
        "leo@gmial.com": "leo@gmail.com",
        "leo@gmail.con": "leo@gmail.com",
        "leo@gmial": "leo@gmail.com",
        "leo at gmail dot com": "leo@gmail.com",
        "leo gmail com": "leo@gmail.com",
        "Hello, I am leo@gmial.com and nothing came": "leo@gmail.com",
        "tamp mail com": "@tempmail.com",
        "tampmail": "@tempmail.com",
        "@demp-mail.com": "@tempmail.com",
        "ana shop@": "ana+shop@example.com",
        "ana shop@example.com": "ana+shop@example.com",
        "ana@example.com": "ana+shop@example.com",
        "martagarcia@example.org": "marta.garcia@example.org",
        "amrta.garcia@example.org": "marta.garcia@example.org",
        "marta.garica": "marta.garcia@example.org",
        "Marta García": "marta.garcia@example.org",
    }.items():
        assert offered(search(viewer, text))[:1] == [meant], text
    for text in ["noor@gmail.com", "leo@outlook.com", "nothing like it"]:
        assert offered(search(viewer, text)) == [], text


@pytest.mark.backend("sqlite")
def test_a_mistyped_address_is_offered_beside_other_matches(site, viewer):
    for address in ["diana@gmail.com", "ana@gmial.com", "leo@gmail.com", "leo@gmial.com"]:
        site.send(to=address)

    only_inside_another = search(viewer, "ana@gmail.com")

    assert offered(only_inside_another)[0] == "ana@gmial.com"
    assert "No mail is on record for exactly ana@gmail.com" in text_of(only_inside_another)
    assert offered(search(viewer, "leo@gmail.com")) == ["leo@gmial.com"]


def test_filters_narrow_the_list(site, smtp, viewer):
    smtp.on("rcpt", "550 5.1.1 No such user", to="gone@example.com")
    sent, failed = site.send(), site.send("reset", "gone@example.com")
    site.deliver()
    pending = site.send("reset", user_id="7", trigger="forgot")
    change(site, sent, created_at=datetime(2024, 3, 9, 23, 30, tzinfo=UTC))

    for filters, jobs in [
        ({}, [pending, failed, sent]),
        ({"status": "failed"}, [failed]),
        ({"status": "pending"}, [pending]),
        ({"reason": "bad_address"}, [failed]),
        ({"kind": "reset"}, [pending, failed]),
        ({"kind": "reset", "version": "2"}, [pending, failed]),
        ({"version": "1"}, [sent]),
        ({"kind": "reset", "status": "pending"}, [pending]),
        ({"kind": "reset", "q": "ana@"}, [pending]),
        ({"kind": "removed_long_ago"}, []),
        ({"from": "2024-03-09", "to": "2024-03-09"}, [sent]),
        ({"from": "2024-03-10"}, [pending, failed]),
        ({"to": "2024-03-09T23:30:00Z"}, []),
        ({"from": "2024-03-10T01:00:00 02:00", "to": "2024-03-10T02:00+02:00"}, [sent]),
        ({"figure": "without_context"}, [failed, sent]),
        ({"figure": "backlog"}, [pending]),
        ({"figure": "sent", "from": "2024-04-01"}, [sent]),
    ]:
        assert listed(search(viewer, **filters)) == [job.id for job in jobs], filters
    for figure in FIGURES:
        assert FIGURES[figure].label in text_of(search(viewer, figure=figure))


def test_paging_shows_each_job_once_while_more_arrive(site, viewer, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    jobs = [site.send(to=f"ana{n}@example.com") for n in range(3)]
    site.deliver()
    jobs += [site.send(to=f"ana{n}@example.com") for n in range(3, 5)]
    for job in jobs:
        change(site, job, created_at=datetime(2024, 1, 1, tzinfo=UTC))
    firsts = [search(viewer), search(viewer, "ana"), search(viewer, kind="welcome")]
    site.send(to="ana9@example.com")

    ids = sorted((job.id for job in jobs), reverse=True)
    for first in firsts:
        assert every_page(viewer, first) == [ids[:2], ids[2:4], ids[4:]]


def test_a_very_common_part_is_searched_a_stretch_at_a_time(site, viewer, monkeypatch):
    monkeypatch.setattr(matching, "FEW_ADDRESSES", 1)
    monkeypatch.setattr(listing, "STRETCH", 1)
    monkeypatch.setattr(listing, "STRETCHES_PER_PAGE", 2)
    names = ["ana1", "ana2", "leo1", "leo2", "ana3"]
    ids = [site.send(to=f"{name}@example.com").id for name in names]

    first = search(viewer, "ana")

    assert "There may be older mail" in text_of(first)
    assert every_page(viewer, first) == [[ids[4]], [ids[1]], [ids[0]]]


def test_a_bad_search_is_refused_with_its_cause(viewer):
    for query, cause in [
        ({"q": "ana\0"}, "unreadable character (U+0000)"),
        ({"q": "a" * 60_001}, "longer than 60000 characters"),
        ({"status": "lost"}, "“status” must be one of: pending"),
        ({"reason": "luck"}, "“reason” must be one of"),
        ({"figure": "luck"}, "“figure” must be one of"),
        ({"from": "yesterday"}, "must look like 2027-01-31"),
        ({"to": "9999-12-31"}, "years 2000 to 2199"),
        ({"from": "2025-02-02", "to": "2025-02-01"}, "must come before"),
        ({"cursor": "9" * 40 + ".x"}, "link to a later page is broken"),
        ({"cursor": "1.\0"}, "link to a later page is broken"),
    ]:
        response = search(viewer, **query)
        assert (response.status_code, cause in text_of(response)) == (400, True), query


def test_odd_text_is_only_a_search_that_finds_nothing(site, viewer):
    site.send()

    for text in [
        "<>",
        "\u200b",
        "@@",
        "' OR 1=1 --",
        "😀 @ .",
        "a b " * 200,
        "@ x",
        "<b>x</b>",
        "ß@ß",
    ]:
        response = search(viewer, text)
        assert (response.status_code, listed(response)) == (200, []), text
        assert "<b>" not in response.text
    assert listed(search(viewer, kind="a\0")) == []
    assert search(viewer, cursor="9" * 17 + ".x").status_code == 200
