import pytest
from sqlalchemy import select

from app.outbox.audit_log import AuditEntry
from app.retention.pruning import prune
from app.runtime.installation import runtime
from tests.support.site import LINK

TOKEN = LINK.rpartition("/")[2]
HTML = f"""<meta http-equiv="refresh" content="0; url={LINK}"><script>alert(1)</script>
<style>p {{ color: teal; background: url({LINK}) }}</style>
<p onclick="x()">Your invoice: <a href="{LINK}">{LINK.replace("/", "&#47;")}</a>
<a href="/r/{TOKEN}">shop.example.com/r/{TOKEN}</a> app://open/{TOKEN}
<img src="{LINK}"><img src="//t.example/{TOKEN}"><img src="cid:logo" alt="Logo">"""
FILES = [
    {"filename": "<b>42</b>.pdf", "content": b"x" * 2500},
    {"filename": "logo.png", "content": b"PNG", "content_id": "logo"},
]


def send(site, kind="message", **fields):
    whole = {"subject": "Invoice <42>", "html": HTML, "attachments": FILES}
    return site.send(kind, secrets=None, **whole | fields)


def looks(site):
    return site.rows(select(AuditEntry.actor, AuditEntry.target).filter_by(action="open_body"))


def test_the_page_names_the_other_recipients_and_the_files_but_no_bcc(site, viewer):
    job = send(site, cc="leo@example.com", bcc="mia@example.com")

    page = viewer.get(f"/ops/jobs/{job.id}").text

    for shown in (
        "Invoice &lt;42&gt;",
        "leo@example.com (Cc)",
        "1 in Bcc",
        "42&lt;/b&gt;.pdf",
        "2.5 kB",
    ):
        assert shown in page
    assert not any(hidden in page for hidden in ("mia@", TOKEN, "Your invoice", "iframe"))
    assert viewer.get(f"/ops/jobs/{job.id}/body").status_code == 403


@pytest.mark.parametrize("body", [{}, {"html": None, "text": f"Your invoice: <{LINK}>"}])
def test_support_opens_the_body_with_its_links_cut_and_the_look_audited(site, support, body):
    job = send(site, **body)
    assert f'src="/ops/jobs/{job.id}/body"' in support.get(f"/ops/jobs/{job.id}").text
    assert looks(site) == []

    frame = support.get(f"/ops/jobs/{job.id}/body")

    assert "Your invoice" in frame.text
    assert not any(gone in frame.text for gone in (TOKEN, "script", "onclick", "refresh", "href"))
    assert frame.headers["Content-Security-Policy"].startswith("sandbox; default-src 'none'")
    assert ("data:image/png;base64,UE5H" in frame.text) == (not body)
    assert [target for _, target in looks(site)] == [job.id]


def test_nobody_opens_a_private_body(site, admin):
    job = send(site, "reset")

    for path in ("", "/body"):
        page = admin.get(f"/ops/jobs/{job.id}{path}").text
        assert ("is private" in page, "Your invoice" in page) == (True, False)
    assert looks(site) == []


def test_a_copy_is_offered_while_the_body_is_kept_and_the_page_says_when_it_is_gone(site, support):
    job = send(site)
    site.deliver()
    page, copy = f"/ops/jobs/{job.id}", f'action="/ops/jobs/{job.id}/copy"'
    assert copy in support.get(page).text

    site.configure(MESSAGE_RETENTION_DAYS=0)
    prune(site.engine, runtime(site.app).settings)

    assert copy not in support.get(page).text
    assert "Its body is no longer kept" in support.get(page).text


def test_in_a_browser_the_body_loads_when_asked_for_and_fetches_nothing(site, staff_page):
    job = send(
        site,
        to=["ana@example.com", "leo@example.com"],
        bcc="mia@example.com",
        from_="Shop <shop@acuse.example.com>",
    )
    site.deliver()
    page, fetched = staff_page(f"/ops/jobs/{job.id}", "support"), []
    page.on("request", lambda request: fetched.append(request.url))
    assert looks(site) == []

    page.get_by_text("Open the body").click()

    page.frame_locator("#body iframe").get_by_text("Your invoice").wait_for()
    assert [url for url in fetched if url.startswith("http") and "/static/" not in url] == [
        f"{site.url}/ops/jobs/{job.id}/body"
    ]
    assert len(looks(site)) == 1


def test_a_body_that_the_parser_cannot_read_is_no_server_error(site, support):
    job = site.send(None, mime=b"Content-Type: text/plain; charset*\r\n\r\nHello")

    assert support.get(f"/ops/jobs/{job.id}/body").status_code == 200
