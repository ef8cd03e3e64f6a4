import smtplib
import threading
from concurrent.futures import ThreadPoolExecutor
from email.message import EmailMessage

import pytest

from app.local import inbox as inbox_module
from app.local import letters as letters_module
from app.local.inbox import Inbox, Mode
from app.local.letters import Letters
from app.local.pages import create_inbox_app
from app.local.servers import listen_anywhere, serving, url_of, web_server
from tests.support.browser import serious_axe_findings
from tests.support.receiver import tell
from tests.support.site import LINK
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("sqlite")


@pytest.fixture
def inbox(tmp_path):
    with listen_anywhere() as listener:
        inbox = Inbox(Letters(tmp_path / "inbox"), listener)
        yield inbox
        inbox.close()


@pytest.fixture
def sender(site, inbox):
    return site.configure(MAIL_PORT=inbox.port)


@pytest.fixture
def client(inbox, site):
    return create_inbox_app(inbox, site.app).test_client()


@pytest.fixture
def url(inbox, site):
    with (
        listen_anywhere() as listener,
        serving(web_server(create_inbox_app(inbox, site.app), listener)),
    ):
        yield url_of(listener)


def post(inbox, subject="Hello", text="Hello", html="<p>Hello</p>"):
    message = EmailMessage()
    message["From"], message["To"], message["Subject"] = "a@example.com", "b@example.com", subject
    message["X-Acuse-Job"] = "job_1"
    message.set_content(text)
    message.add_alternative(html, subtype="html")
    with smtplib.SMTP("127.0.0.1", inbox.port, "localhost") as smtp:
        smtp.send_message(message)
    return inbox.letters.newest_first()[0]


@pytest.mark.parametrize(
    ("mode", "to", "status", "ending", "kept"),
    [
        (Mode.HEALTHY, "ana@example.com", "sent", None, 1),
        (Mode.TRY_LATER, "ana@example.com", "pending", "temporary", 0),
        (Mode.DOWN, "ana@example.com", "pending", "provider", 0),
        (Mode.DROP, "ana@example.com", "failed", "unknown", 1),
        (Mode.HEALTHY, "bounce@example.com", "failed", "recipient", 0),
        (Mode.HEALTHY, "Bounce+2@example.org", "failed", "recipient", 0),
        (Mode.HEALTHY, "full@example.com", "pending", "temporary", 0),
        (Mode.HEALTHY, "drop@example.com", "failed", "unknown", 1),
    ],
)
def test_each_answer_sends_a_job_down_its_own_path(sender, inbox, mode, to, status, ending, kept):
    inbox.switch(mode)
    job = sender.send(to=to)

    sender.deliver()

    assert (sender.job(job).status, sender.job(job).last_ending) == (status, ending)
    assert [letter.job_id for letter in inbox.letters.newest_first()] == [job.id] * kept


def test_a_flaky_address_takes_each_mail_at_the_third_try(sender):
    job = sender.send(to="flaky@example.com")

    for _ in range(3):
        sender.deliver()
        sender.travel(minutes=10)

    assert (sender.job(job).status, sender.job(job).attempts) == ("sent", 3)


def test_going_down_cuts_open_connections_and_coming_back_takes_mail_again(inbox):
    kept_open = smtplib.SMTP("127.0.0.1", inbox.port, "localhost")

    inbox.switch(Mode.DOWN)

    with pytest.raises(smtplib.SMTPServerDisconnected):
        kept_open.noop()
    inbox.switch(Mode.HEALTHY)
    assert post(inbox).subject == "Hello"


def test_slow_holds_a_mail_until_the_switch_moves(inbox, monkeypatch):
    monkeypatch.setattr(inbox_module, "SLOW_SECONDS", 600)
    inbox.switch(Mode.SLOW)
    posting = threading.Thread(target=post, args=[inbox], daemon=True)

    posting.start()
    posting.join(0.5)
    assert inbox.letters.newest_first() == []

    inbox.switch(Mode.HEALTHY)
    wait_for(inbox.letters.newest_first)
    posting.join()


def test_slow_accepts_the_mail_in_the_end(inbox, monkeypatch):
    monkeypatch.setattr(inbox_module, "SLOW_SECONDS", 0.05)
    inbox.switch(Mode.SLOW)

    assert post(inbox).subject == "Hello"


def test_the_newest_mails_outlive_a_restart(inbox, tmp_path, monkeypatch):
    monkeypatch.setattr(letters_module, "MOST_KEPT", 2)
    for subject in ("One", "Dos, señor", "Three"):
        post(inbox, subject)

    reopened = Letters(tmp_path / "inbox")

    assert [letter.subject for letter in reopened.newest_first()] == ["Three", "Dos, señor"]


def test_a_mail_shows_as_text_and_source_and_links_to_its_job(site, inbox, client):
    letter = post(inbox, "<b>Hi</b>", f"<i>Open</i> {site.url}/verify/a-b_c.")

    text = client.get(f"/mail/{letter.id}?view=text").text

    assert f'href="{site.url}/ops/jobs/job_1"' in text
    assert f'&lt;i&gt;Open&lt;/i&gt; <a href="{site.url}/verify/a-b_c"' in text
    assert "<b>Hi" not in text
    assert "X-Acuse-Job: job_1" in client.get(f"/mail/{letter.id}?view=source").text


def test_a_mail_with_no_headers_and_an_unknown_charset_still_shows(inbox, client):
    letter = inbox.letters.keep(b"Content-Type: text/plain; charset=nonsense\r\n\r\ncaf\xe9", "")

    assert "(no subject)" in client.get(f"/mail/{letter.id}?view=source").text


def test_emptying_removes_the_files_and_an_old_link_says_so(inbox, client, tmp_path):
    letter = post(inbox)

    client.post("/empty")

    assert [*(tmp_path / "inbox").iterdir()] == []
    gone = client.get(f"/mail/{letter.id}")
    assert (gone.status_code, "no longer here" in gone.text) == (404, True)


def test_only_its_own_page_can_read_or_switch_it(inbox, client):
    other = {"Origin": "http://other.example"}

    assert client.post("/mode", data={"mode": "451"}, headers=other).status_code == 403
    assert client.post("/mode", data={"mode": "odd"}).status_code == 400
    assert client.get("/", headers={"Host": "other.example"}).status_code == 400
    assert inbox.mode is Mode.HEALTHY


def test_the_production_app_has_no_route_of_the_inbox(site):
    assert not [name for name in site.app.view_functions if name.startswith("inbox.")]


def test_the_list_is_live_and_a_mail_runs_no_script_but_its_links_open(inbox, url, open_page):
    page = open_page()
    page.goto(url)
    script = "<script>document.querySelector('a').textContent = 'Ran'</script>"

    post(inbox, "Fresh", html=f'<a href="{url}/?followed">Follow</a>{script}')

    page.get_by_role("link", name="Fresh").click()
    with page.context.expect_page() as opened:
        page.frame_locator("iframe").get_by_role("link", name="Follow").click()
    opened.value.wait_for_url("**/?followed")
    # The new tab has left the sandbox: its script has counted the mail.
    wait_for(lambda: opened.value.title().startswith("(1)"))


@pytest.mark.parametrize("look", [{}, {"dark": True, "phone": True}], ids=["desktop", "dark phone"])
def test_the_pages_are_accessible_and_fit_the_screen(inbox, url, open_page, look):
    letter = post(inbox, "A long subject " * 20)
    page = open_page(**look)
    page.goto(url)

    page.get_by_role("button", name="451").click()
    page.get_by_role("button", name="451", pressed=True).wait_for()
    with pytest.raises(smtplib.SMTPDataError, match="451"):
        post(inbox)

    for path in ("/", f"/mail/{letter.id}?view=source"):
        page.goto(url + path)
        assert serious_axe_findings(page) == []
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    assert page.errors == []


def test_a_mail_shows_its_files_and_its_inline_image(sender, inbox, client):
    files = [
        {"filename": "nº 42.pdf", "content": b"%PDF"},
        {"filename": "logo.png", "content": b"PNG", "content_id": "logo"},
    ]
    sender.send(None, subject="Invoice", html='<img src="cid:logo">', attachments=files)
    sender.deliver()
    page = f"/mail/{inbox.letters.newest_first()[0].id}"

    assert f'href="{page}/files/1">nº 42.pdf</a> (4 Bytes)' in client.get(page).text
    assert client.get(f"{page}/files/1").data == b"%PDF"
    assert client.get(f"{page}/files/2").status_code == 404
    assert '<img src="data:image/png;base64,UE5H">' in client.get(f"{page}/html").text


def test_a_rehearsed_report_reaches_the_job_and_the_webhook_once(sender, receiver, inbox, client):
    receiver.add_to(sender)
    job = sender.send()
    sender.deliver()
    (letter,) = inbox.letters.newest_first()

    for word in ("delivered", "bounced", "bounced", "complained"):
        page = client.post(f"/mail/{letter.id}/report", data={"as": word}, follow_redirects=True)
        assert f'value="{word}" aria-pressed="true"' in page.text
        assert sender.job(job).delivery == word
    tell(sender)

    assert receiver.types == ["email.bounced", "email.complained", "email.delivered", "email.sent"]
    assert sender.send("payment_notice").reason == "suppressed"
    assert client.post(f"/mail/{letter.id}/report", data={"as": "opened"}).status_code == 400


def test_the_json_gives_each_recipient_their_own_mail_newest_first(sender, client):
    whole = {"subject": "Hi", "text": "Hi", "bcc": "leo+qa@example.com"}
    first = sender.send(None, "ana@example.com", **whole)
    sender.deliver()
    second = sender.send("verification", "leo+qa@example.com")
    sender.deliver()

    newer, older = client.get("/api/mails?to=Leo+qa@Example.com&after=&wait=").json["mails"]

    assert (newer["job_id"], older["job_id"]) == (second.id, first.other_jobs[0].id)
    assert (newer["links"][0], newer["codes"]) == (LINK, [])
    assert client.get(f"/api/mails?to=leo%2Bqa@example.com&after={older['id']}").json == {
        "mails": [newer]
    }
    assert len(client.get("/api/mails").json["mails"]) == 3


def test_the_json_waits_for_a_first_mail_to_the_address(inbox, client):
    assert client.get("/api/mails?to=b@example.com&wait=0.01").json == {"mails": []}
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(client.get, "/api/mails?to=b@example.com&wait=120")
        inbox.letters.keep(b"Subject: Another's\r\n\r\n", "c@example.com")
        post(inbox, "Mine")

        assert [mail["subject"] for mail in waiting.result(60).json["mails"]] == ["Mine"]


@pytest.mark.parametrize("query", ["to=nobody", "after=today", "wait=-1", "wait=nan", "too=a@b.co"])
def test_the_json_names_a_bad_parameter(client, query):
    reply = client.get(f"/api/mails?{query}")

    assert (reply.status_code, reply.json["error"]["field"]) == (422, query.partition("=")[0])


@pytest.mark.parametrize(
    ("subject", "text", "html", "codes", "links"),
    [
        ("482913 is your login code", "© 2026 ACME, 10115 Berlin", "", ["482913"], []),
        ("Sign in", "Your code is below.\n\nQSBW-BTSH\n\nACME Inc.", "", ["QSBW-BTSH"], []),
        ("Hola", "Tu código de ACME es 482 913.", "", ["482 913", "ACME"], []),
        ("Hi", "", "<style>p{color:#123456}</style>Code:<p><b>QWERTY</b></p>Bye", ["QWERTY"], []),
        ("Hi", "Your code: x7K2p9", "", ["x7K2p9"], []),
        ("Order 1042", "Paid 1250.00 on 2026-12-31\nTHANKS", "", [], []),
        (
            "Confirm",
            "Open (https://a.example/v/123456?x=1&y=2).",
            '<a href="https://a.example/v/123456?x=1&amp;y=2">Go</a> <a href=shop://home>App</a>'
            '<img src="https://a.example/logo.png"><a href="mailto:a@a.example">Write</a>',
            [],
            ["https://a.example/v/123456?x=1&y=2", "shop://home"],
        ),
    ],
)
def test_the_json_finds_codes_and_links(inbox, client, subject, text, html, codes, links):
    post(inbox, subject, text, html)

    (mail,) = client.get("/api/mails").json["mails"]

    assert (mail["codes"], mail["links"]) == (codes, links)
