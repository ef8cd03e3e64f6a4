"""What the pages say of ready-made mail: its name, its source and its provider."""

import re
from html import unescape

import pytest

from app.base import db
from app.base.vocabulary import EventType
from app.outbox.events import NewEvent, append
from tests.dashboard.support.pages import change, listed, part, with_a_worker
from tests.support.ports import free_port
from tests.support.staff import staff_client, text_of


def send(site, subject, to="ana@example.com", kind=None, **fields):
    return site.send(kind, to, subject=subject, text="Your password is QWERTY", **fields)


def test_the_rule_on_the_unnamed_page_names_and_opens_such_mail(site, tmp_path):
    site.configure(EMAIL_TEMPLATES_DIR=str(tmp_path))
    viewer = staff_client(site, "viewer")
    send(site, "<b>Hello</b> there")
    for number in range(3):
        send(site, f"Your order {number}17 has shipped")
    assert 'href="/ops/unnamed"' in viewer.get("/ops/").text

    page = viewer.get("/ops/unnamed").text

    assert "<b>" not in page
    rule = unescape(re.search(r'id="rule-1">(.*?)</pre>', page, re.DOTALL)[1])
    assert 'subject = "Your order * has shipped"' in rule
    (tmp_path / "shipped").mkdir()
    (tmp_path / "shipped/kind.toml").write_text(rule.replace("true", "false"))
    site.configure()
    support = staff_client(site, "support")
    jobs = [send(site, f"Your order {number} has shipped") for number in (1, 2)]
    assert (
        "A match rule of the kind shipped named it" in support.get(f"/ops/jobs/{jobs[0].id}").text
    )
    assert "QWERTY" in support.get(f"/ops/jobs/{jobs[0].id}/body").text
    assert "has shipped" not in support.get("/ops/unnamed").text
    assert 'href="/ops/unnamed"' not in support.get("/ops/").text


@pytest.mark.backend("sqlite")
@pytest.mark.parametrize(
    ("subject", "fields", "named"),
    [
        ("Your seat, 482913", {}, "so it is unnamed"),
        ("482913 is your login code", {}, "we guessed its kind: sign_in"),
        ("Our news", {"headers": {"Precedence": "bulk"}}, "we guessed its kind: newsletter"),
    ],
)
def test_mail_that_no_person_named_is_closed_and_says_how_to_open_it(
    site, admin, subject, fields, named
):
    job = send(site, subject, **fields)

    page, body = (admin.get(f"/ops/jobs/{job.id}{path}") for path in ("", "/body"))

    assert named in text_of(page)
    assert re.search(r"To open such mail from now on.*\[\[match\]\]", text_of(page))
    assert not re.search("482913|QWERTY|<iframe", page.text + body.text)


@pytest.mark.backend("sqlite")
def test_the_timeline_has_the_warnings_of_intake(site, viewer):
    mime = b"From: mail@acuse.example.com\r\nSubject: Hi\r\n\r\nHello"
    ready_made = site.send(None, mime=mime, from_="www-data@web-1.localdomain")
    unread = site.send(variables={"shoe_size": 42})

    assert "sender was replaced" in text_of(viewer.get(f"/ops/jobs/{ready_made.id}"))
    assert "variables.shoe_size is not read" in text_of(viewer.get(f"/ops/jobs/{unread.id}"))


def test_the_overview_and_the_lists_behind_it_keep_to_one_source(site, viewer):
    shop, _other = send(site, "One"), send(site, "Two")
    change(site, shop, source="shop")
    chosen = re.search(r'id="source-1"[^>]* href="([^"]+)"', viewer.get("/ops/").text)[1]

    page = viewer.get(chosen)

    assert "of 1 requested" in part(page, "tile-without_context")
    for figure in ("without_context", "backlog_default"):
        link = re.search(rf'id="figure-{figure}"[^>]* href="([^"]+)"', page.text)[1]
        assert listed(viewer.get(unescape(link))) == [shop.id]


@pytest.mark.backend("sqlite")
def test_with_a_source_of_reports_a_returned_mail_is_awaited_and_told_as_such(site):
    site.configure(BOUNCE_MAILBOX_URL="imaps://user:password@127.0.0.1:1/INBOX")
    viewer, job = staff_client(site, "viewer"), site.send()
    site.deliver()
    assert "would not hear" not in viewer.get(f"/ops/jobs/{job.id}").text

    detail = {"hard": False, "rule": "mailbox_full"}
    with site.transaction() as conn:
        bounce = NewEvent(job.id, db.now(conn), EventType.BOUNCED, "returned_mail", detail=detail)
        append(conn, [bounce])

    page = text_of(viewer.get(f"/ops/jobs/{job.id}"))
    assert re.search(r"sent it back\. The mailbox is full.*from a mail that came back", page)
    assert "returned_mail" not in page


@pytest.mark.backend("sqlite")
def test_bulk_mail_waits_for_its_own_provider_and_no_other(site, smtp):
    site.configure(MAIL_BULK_SERVER="127.0.0.1", MAIL_BULK_PORT=free_port())
    viewer, news = staff_client(site, "viewer"), site.send("marketing")
    site.deliver()
    welcome = site.send()
    with_a_worker(site)

    assert "provider is not taking mail" in part(viewer.get(f"/ops/jobs/{news.id}"), "story")
    assert "waiting for its turn" in part(viewer.get(f"/ops/jobs/{welcome.id}"), "story")
    providers = part(viewer.get("/ops/"), "providers")
    assert re.search("Working.*Bulk.*Blocked.*only bulk mail.*No fallback is set", providers)


def test_a_languages_country_keeps_its_capitals(site, viewer):
    job = site.send(None, subject="Hi", text="Hi", locale="en-GB")

    assert "English (United Kingdom)" in viewer.get(f"/ops/jobs/{job.id}").text
