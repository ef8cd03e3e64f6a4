import re
from datetime import UTC, datetime, timedelta

import pytest

from app.base.vocabulary import SkipReason, SuppressionReason
from app.dashboard.support import listing, matching
from app.monitoring.definitions import FIGURES
from app.outbox.recipients import record_skipped
from app.outbox.suppressions import suppress
from tests.accounts.visitor import Visitor
from tests.dashboard.support.pages import change, listed, next_page, offered, search
from tests.support.staff import staff_client, text_of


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


def test_ready_made_mail_is_found_by_the_message_id_that_its_mailer_wrote(site, viewer):
    own = "179851.42.AbC@web-1.example.com"
    job = site.send(None, subject="Hi", text="Hi", headers={"Message-ID": f"<{own}>"})
    site.send(None, subject="Hi", text="Hi")

    for text in (own, f"<{own}>", f"Message-ID: <{own}>"):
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
    monkeypatch.setattr(listing, "STRETCH", 2)
    names = ["ana1", "ana2", "leo1", "leo2", "ana3"]
    ids = [site.send(to=f"{name}@example.com").id for name in names]

    first = search(viewer, "ana")

    assert "There may be older mail" in text_of(first)
    assert every_page(viewer, first) == [[ids[4]], [ids[1]], [ids[0]]]


def test_a_bad_search_is_refused_with_its_cause(viewer):
    for query, cause in [
        ({"q": "ana\0"}, "unreadable character (U+0000)"),
        ({"q": "a" * 60_001}, "longer than 60,000 characters"),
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


TICKET = """From: Ana García <{who}>
To: Help <help@acuse.example.com>
Message-ID: <CAF=x1@mail.gmail.com>
References: <abc@mail.gmail.com>
 <def@outlook.com>

Hello, nothing has come. [cid:image001.png@01DA1234.example]

> From: Acuse <mail@acuse.example.com>
> To: "{who}" <mailto:{who}>
> Cc: team@partner.test
{padding}
--
Ana"""


def summary(page):
    """A ticket's addresses and ids in their order, each with its answer."""
    table = re.search(r'id="summary".*?</section>', page.text, re.DOTALL)[0]
    rows = [re.sub(r"<[^>]+>", " ", row).split() for row in table.split("<tr>")[1:]]
    return {row[0]: " ".join(row[1:]) for row in rows}


def results(page):
    return re.search(r"<main.*</main>", page.text, re.DOTALL)[0]


def test_a_ticket_gives_the_page_of_the_address_in_it(site, viewer):
    site.send()
    site.send(to="diana@example.com")
    with site.transaction() as conn:
        suppress(conn, "stopped@example.com", SuppressionReason.IMPORTED, actor="cli")

    for who in ["ana@example.com", "stopped@example.com", "nobody@example.com"]:
        alone = results(search(viewer, who))
        for text in [
            f"Ana <{who.upper()}> never got her mail",
            f"please reach me at {who}",
            f"Email:{who} never got",
            f"{who}'s mail never came",
            f"it is...'{who}'. Or *{who}*, yes",
            f"see https://shop.example/users?email={who}&tab=2",
            "I am " + who.replace("@", "\u200b＠"),
            f"Hello, I am {who}.\n" + "> Lorem ipsum.\n" * 500,
        ]:
            assert results(search(viewer, text)) == alone, text
            pasted = viewer.act("/ops/search", q=text)
            assert (pasted.request.args["q"], results(pasted)) == (who, alone), text


@pytest.mark.parametrize("line_end", ["\n", " "])
def test_a_ticket_lists_every_address_with_its_author_first(site, line_end):
    site.configure(MAIL_REPLY_TO="acme.help@gmail.com")
    viewer = staff_client(site, "viewer")
    partner = site.send(to="team@partner.test")
    for number in range(8):
        site.send(to="help@acuse.example.com", dedupe_key=f"alert-{number}")
    ticket = TICKET.format(who="ana@gmail.com", padding="> Lorem ipsum.\n" * 500)

    page = viewer.act("/ops/search", q=ticket.replace("\n", line_end))

    answers = summary(page)
    assert [*answers] == [
        "ana@gmail.com",
        "help@acuse.example.com",
        "team@partner.test",
        "mail@acuse.example.com",
    ]
    assert answers["ana@gmail.com"] == "No mail is on record for this address."
    assert "This mail is waiting" in answers["team@partner.test"]
    assert "Your own sender" in answers["mail@acuse.example.com"]
    assert (len(listed(page)), listed(page)[-1]) == (6, partner.id)


@pytest.mark.backend("sqlite")
def test_the_likely_author_is_found_wherever_the_ticket_names_them(viewer):
    for text in [
        "To: Help <help@example.org>, Leo <leo@example.org> From: Ana <ana@example.com>",
        "Assigned to agent@example.org\nDe: Ana <ana@example.com>\nPara: help@example.org",
        "Cc: leo@example.org; mia@example.org\n\nI am ana@example.com.\n> From: x@example.org",
        "To: help@example.org\nNothing came.\n> To: ana@example.com\n> Cc: leo@example.org",
        "mail@acuse.example.com never wrote to ana@example.com",
    ]:
        assert next(iter(summary(viewer.act("/ops/search", q=text)))) == "ana@example.com", text


@pytest.mark.parametrize("typed", ["ana@gmail,com", "ana@gmail"])
def test_a_ticket_lists_an_address_that_no_mail_can_go_to(site, viewer, typed):
    site.send(to="team@partner.test")

    page = viewer.act("/ops/search", q=f"I signed up as {typed}. Cc: team@partner.test")

    assert [*summary(page)] == [typed, "team@partner.test"]


def test_a_ticket_gives_each_of_its_addresses_and_job_ids(site):
    site.configure(MAIL_SENDER_DOMAINS="shop.example")
    viewer = staff_client(site, "viewer")
    mail = {"subject": "Hi", "text": "Hi", "from": "billing@shop.example"}
    ana, leo = site.send(None, **mail), site.send(to="leo@example.com")
    text = f"new@example.org wrote to billing@shop.example on {leo.id.upper()}, cc ana@example.com"

    page = search(viewer, text)

    assert listed(page) == [ana.id, leo.id]
    assert [*summary(page)] == ["new@example.org", ana.to, leo.id, "billing@shop.example"]
    many = [f"user{n}@example.org" for n in range(60)]
    assert listed(search(viewer, " ".join([*many[:49], ana.to]))) == [ana.id]
    assert "more than these 50" in search(viewer, " ".join(many)).text


def test_a_slip_before_the_at_is_offered_beside_the_right_address(site, viewer):
    for address in ("mraia@example.com", "maria@example.com"):
        site.send(to=address)

    assert offered(search(viewer, "maria@example.com")) == ["mraia@example.com"]
    assert offered(viewer.get("/ops/address?email=maria@example.com")) == ["mraia@example.com"]


def test_a_mail_is_found_by_its_context(site, viewer):
    job = site.send(
        None, "Zoë Núñez <z1@example.com>", subject="Hi", text="Hi", tags={"plan": "pro"}
    )
    other = site.send(to="leo@example.com")
    change(site, job, source="Shop", request_id="7f3a-0C", locale="pt-BR")

    for text in ("zoe nunez", "Shop", "X-Request-ID: 7f3a-0C", "pt", "pt_br", "plan:pro", "pro"):
        assert listed(search(viewer, text)) == [job.id], text
    assert listed(search(viewer, source="Shop")) == [job.id]
    assert listed(search(viewer, "en")) == [other.id]
    options = re.findall(r'name="(?:kind|source)">(.*?)</select>', search(viewer).text, re.DOTALL)
    assert re.findall(r'value="(\w+)"', "".join(options)) == ["message", "welcome", "Shop"]


def test_a_near_match_is_marked_as_possibly_another_person(site, viewer):
    for address in ["robert@example.com", "john@gmail.com", "john@mail.com"]:
        site.send(to=address)

    for page, other in [
        (search(viewer, "roberta@example.com"), "robert@example.com"),
        (search(viewer, "john@mail.com"), "john@gmail.com"),
        (viewer.get("/ops/address?email=john@mail.com"), "john@gmail.com"),
    ]:
        assert offered(page) == [other]
        assert "may belong to another person" in page.text
        assert "same person" not in page.text
    assert listed(search(viewer, "roberta@example.com")) == []


def test_names_and_subjects_are_searched_and_subjects_listed(site, viewer):
    greeted = site.send(to="a1@example.com", variables={"name": "Ángel Núñez"})
    own = site.send("message", "a2@example.com", subject="Счёт <b>(100%)</b> a1", text="Hi")
    Visitor(site).sign_up("a3@example.com", name="Zoe O'Neil")
    signup = site.jobs()[-1]
    older = site.send("marketing", "a4@example.com")
    change(site, older, subject=None)

    for text, job in {
        "Ángel Núñez": greeted,
        "nunez ANGEL": greeted,
        "A\u0301ngel": greeted,
        "СЧЁТ (100%) a1": own,
        "zoe o'neil": signup,
        "news": older,
    }.items():
        assert listed(search(viewer, text)) == [job.id], text
    assert listed(search(viewer, "a1")) == [greeted.id]
    assert listed(search(viewer, "a1", match="words")) == [own.id]
    assert "Nothing on record matches" in search(viewer, "Ángel [.*]+ \\w").text
    assert "Счёт &lt;b&gt;(100%)" in search(viewer).text


def test_a_domain_is_found_and_shown_as_people_type_it(site, support):
    job = site.send(to="mei@bücher.example")
    support.act("/ops/suppressions/add", address=job.to)

    for text in ["bücher.example", "@BÜCHER.example", "bücher", "mei@bu\u0308cher"]:
        assert listed(search(support, text)) == [job.id], text
        page = support.get("/ops/suppressions", query_string={"q": text})
        assert "mei@bücher.example" in text_of(page), text
    assert "addresses at bücher.example" in text_of(search(support, "bücher.example"))


def test_the_list_behind_a_figure_shows_it_and_is_sorted_by_it(site, viewer, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    contexts = [{"user_id": "7"}, {}, {"trigger": "signup"}]
    jobs = [site.send(to=f"a{n}@example.com", **context) for n, context in enumerate(contexts)]
    for n in (0, 0, 1, 1, 1, 2):
        site.send(to=f"a{n}@example.com")
    site.deliver()
    for job, size in zip(jobs, (3, 9, 2), strict=True):
        start = site.job(job).first_attempt_at
        change(site, job, attempts=size, due_at=start - timedelta(seconds=size))

    def measured(**query):
        pages = [search(viewer, **query)]
        pages.append(viewer.get(next_page(pages[0])))
        return [one for page in pages for one in re.findall(r'"measure [^>]*>([^<]+)', page.text)]

    for figure, most_first in {
        "queue_time": ["9 s", "3 s", "2 s"],
        "retry_rate": ["9", "3", "2"],
        "duplicates_avoided": ["3", "2", "1"],
        "without_context": ["User id and trigger", "User id", "Trigger"],
    }.items():
        assert measured(figure=figure, sort="most") == most_first
        assert measured(figure=figure, sort="least") == most_first[::-1]
    assert measured(figure="queue_time") == ["2 s", "9 s", "3 s"]
    site.send(to="late@example.com")
    site.travel(minutes=5)
    assert re.search("Waiting for.*5 min", text_of(search(viewer, figure="backlog", sort="most")))
