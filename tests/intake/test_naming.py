"""Ready-made mail gets its kind and context at every door, and is closed until it is named."""

from contextlib import closing

import pytest
from sqlalchemy import select

from app.base.tables import Base
from app.outbox import messages
from app.outbox.models import Message, SkippedRequest
from tests.api.calls import EMAILS, client_with, key_for
from tests.support.smtpd import SENDER, logged_in, serving_smtp

ANA, LEO = "ana@example.com", "leo@example.com"
SHIPPED = """
[[match]]
subject = "Your order * has shipped"
from = "shop@*"
trigger = "order.shipped"

[[match]]
source = "SHOP"
headers = { X-Template = "ship*" }
"""


def letter(subject, *headers, body="Text"):
    head = ["From: Shop <shop@acuse.example.com>", f"To: Ana Peña <{ANA}>", f"Subject: {subject}"]
    return "\r\n".join([*head, *headers, "", body, ""]).encode()


@pytest.fixture
def write(site, tmp_path):
    (tmp_path / "emails").mkdir()
    site.configure(EMAIL_TEMPLATES_DIR=tmp_path / "emails")

    def write(kind, text):
        (tmp_path / "emails" / kind).mkdir(exist_ok=True)
        (tmp_path / "emails" / kind / "kind.toml").write_text(text, encoding="utf-8")
        site.configure()

    return write


@pytest.fixture
def by_smtp(site):
    key = key_for(site, "submit")
    with serving_smtp(site) as port, closing(logged_in(port, key)) as client:

        def post(data, to=(ANA,)):
            client.mail(SENDER)
            for address in to:
                client.rcpt(address)
            code, text = client.data(data)
            return f"{code} {text.decode()}"

        yield post


def api_of(site):
    return client_with(site, key_for(site, "send"))


def post(site, data, **headers):
    reply = api_of(site).post(EMAILS, data=data, mimetype="message/rfc822", headers=headers)
    return site.job(reply.json["id"])


def is_closed(site, job):
    return messages.is_closed(job, site.rows(select(Message).filter_by(id=job.group_id))[0])


def test_the_first_step_that_answers_names_the_mail_and_its_timeline_says_which(site, write):
    write("shipped", SHIPPED)
    write("reset", '[[match]]\nsubject = "Uusi salasana"')
    write("anything", '[[match]]\nsubject = "your*shipped"')

    for data, named in [
        (letter("Reset your password", "X-Acuse-Kind: welcome"), ("welcome", "caller", 1, False)),
        (letter("YOUR  ORDER 1042 has shipped", "List-Id: a"), ("shipped", "rule", 1, False)),
        (letter("Verify your email", "x-template: Shipped"), ("shipped", "rule", 1, False)),
        (letter("Your parcel has shipped"), ("anything", "rule", 1, False)),
        (letter("Uusi salasana"), ("reset", "rule", 0, True)),
        (letter("Your login code", "Precedence: bulk"), ("sign_in", "guess", 0, True)),
        (letter("May", "Precedence: Bulk"), ("newsletter", "guess", 2, True)),
        (letter("June", "List-Unsubscribe: <https://a.example>"), ("newsletter", "guess", 2, True)),
        (letter("Your order has shipped twice"), ("message", "none", 1, True)),
    ]:
        job = post(site, data)
        assert (job.kind, job.named_by, job.priority, is_closed(site, job)) == named
        assert site.events(job)[0].detail == {"named_by": named[1]}


def test_a_rules_trigger_gives_way_to_the_mails_own(site, write):
    write("shipped", SHIPPED)

    assert post(site, letter("Your order 1 has shipped")).trigger == "order.shipped"
    assert post(site, letter("Your order 2 has shipped", "X-Acuse-Trigger: own")).trigger == "own"


def test_a_rule_that_is_added_before_a_retry_makes_no_second_mail(site, write):
    data = letter("Your order 1 has shipped", "Message-ID: <1@laptop>")
    first = post(site, data)
    write("shipped", SHIPPED)
    site.travel(minutes=5)

    assert post(site, data).id == first.id


def test_every_door_guesses(site, by_smtp):
    mail = {"to": ANA, "subject": "Reset your password", "text": "x"}
    by_smtp(letter(mail["subject"]))
    api_of(site).post(EMAILS, json=mail)
    api_of(site).post("/resend/emails", json=mail | {"from": SENDER})
    site.send(None, **mail | {"text": "y"})

    rules = [(job.kind, job.deadline_seconds, job.source) for job in site.jobs()]
    assert rules == [("reset", 3600, "shop")] * 3 + [("reset", 3600, None)]


def test_a_guess_changes_no_more_than_priority_deadline_and_privacy(site, write):
    write("newsletter", 'priority = "bulk"\nunsubscribable = true\ncooldown = "1s"')
    site.cli("suppressions", "add", ANA, "--scope", "marketing")

    job = post(site, letter("May", "Precedence: bulk"))

    assert (job.kind, job.status, job.cooldown_seconds) == ("newsletter", "pending", None)


@pytest.mark.parametrize("subject", ["{} is your login code", "Koodisi on {}"])
@pytest.mark.parametrize("code", ["482913", "QSBW-BTSH"])
def test_no_table_holds_a_closed_mails_code(site, smtp, subject, code):
    subject = subject.format(code)
    smtp.on("dot", f'554 5.7.1 "{subject}" looks like spam')
    files = [{"filename": f"{code}.txt", "content": b"x"}]
    site.send(None, subject=subject, text=code, headers={"X-Code": code}, attachments=files)
    site.deliver()

    assert "looks like spam" in site.jobs()[0].last_error
    assert code not in repr([site.rows(select(table)) for table in Base.metadata.sorted_tables])


def test_subjects_that_look_alike_are_told_apart_by_their_digest(site):
    jobs = [post(site, letter(f"Receipt {n}", body=body)) for n, body in ["1a", "1b", "2c"]]
    jobs += [post(site, letter(f"Receipt {n}")) for n in (1001, 1002)]

    assert jobs[3].subject == jobs[4].subject
    assert [job.subject_digest == jobs[0].subject_digest for job in jobs[:3]] == [True, True, False]
    assert jobs[3].subject_digest != jobs[4].subject_digest


def test_a_double_click_is_one_mail_and_is_counted(site, by_smtp):
    def click(number):
        boundary = f"Content-Type: multipart/alternative; boundary=b{number}"
        parts = f"--b{number}\r\n\r\nLink\r\n--b{number}--"
        new = (f"Message-ID: <{number}@a>", f"Date: 1 Jan 2027 10:00:0{number} +0000", boundary)
        return by_smtp(letter("Reset your password", *new, body=parts))

    click(1)
    site.deliver()
    assert click(2) == f"250 2.0.0 Ok: already queued as {site.jobs()[0].id}"
    assert site.rows(select(SkippedRequest.reason, SkippedRequest.count)) == [("duplicate", 1)]

    site.travel(seconds=61)
    assert ["already" in click(number) for number in (2, 3, 1)] == [True, False, True]


@pytest.mark.parametrize(("kind", "links"), [(["X-Acuse-Kind: reset"], "02"), ([], "012")])
def test_over_smtp_new_links_under_one_key_are_never_an_error(site, smtp, by_smtp, kind, links):
    for link in "012":
        data = letter("Reset your password", "X-Acuse-Dedupe-Key: reset:7", *kind, body=link)
        assert by_smtp(data).startswith("250 2.0.0 Ok: queued")
        site.deliver()
    site.travel(seconds=60)
    site.deliver()

    assert "".join(mail.text.strip() for mail in smtp.received) == links


def test_the_advice_of_a_refusal_over_smtp_names_headers_and_works(site, by_smtp):
    key = "X-Acuse-Dedupe-Key: invoice:7"
    by_smtp(letter("Invoice", key))

    refusal = by_smtp(letter("Invoice again", key))
    assert refusal.startswith("554 5.6.0 This X-Acuse-Dedupe-Key is held")
    assert "set X-Acuse-Replace: true" in refusal
    assert by_smtp(letter("Invoice again", key, "X-Acuse-Replace: True")).startswith("250")
    assert [job.reason for job in site.jobs()] == ["superseded", None]
    assert "X-Acuse-Send-At: must be an ISO" in by_smtp(letter("Hi", "X-Acuse-Send-At: soon"))


def test_one_mail_may_come_in_several_envelopes_under_one_key(site, smtp, by_smtp):
    old, new = (letter(text, "X-Acuse-Dedupe-Key: k", "X-Acuse-Replace: true") for text in "AB")
    others = ["mia@example.com", "zoe@example.com"]
    for envelope in ([ANA, LEO], others, [LEO, others[0], ANA]):
        assert by_smtp(old.replace(b"Replace: true", b"Replace: false"), envelope)[:3] == "250"
    assert sorted(job.recipient for job in site.jobs(status="pending")) == [ANA, LEO, *others]

    for envelope in (others, [LEO, ANA], others):
        by_smtp(new, envelope)
    site.deliver()

    arrived = sorted((mail.recipients[0], mail.message["Subject"]) for mail in smtp.received)
    assert arrived == [(address, "B") for address in (ANA, LEO, *others)]


def test_headers_say_what_the_fields_can_and_do_not_leave(site, smtp, by_smtp):
    ours = ["Send-At: 2100-01-01T09:00:00Z", "Expires-At: 2100-01-01T10:00:00+00:00"]
    ours += ["Locale: pt_BR", "Request-Id: own 7"]
    theirs = ["Content-Language: de", "X-Request-ID: other"]
    by_smtp(letter("Hi", *(f"X-Acuse-{header}" for header in ours), *theirs))

    (job,) = site.jobs()
    assert (job.due_at.hour, job.deadline_at.hour, job.due_at.year) == (9, 10, 2100)
    assert (job.locale, job.request_id, job.recipient_name) == ("pt-BR", "own 7", "Ana Peña")
    site.cli("jobs", "cancel", job.id)
    by_smtp(letter("Now", *(f"X-Acuse-{header}" for header in ours[1:])))
    site.deliver()
    assert [name for name in smtp.received[0].message if "Acuse" in name] == ["X-Acuse-Job"]


def test_a_mail_keeps_what_its_mailer_says_anyway_and_the_list_filters_by_it(site, by_smtp):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    parent = f"00-{trace}-00f067aa0ba902b7-01"
    by_smtp(letter("A", "X-Request-ID: req.1", "Content-Language: DE-at, en"))
    by_smtp(letter("B", f"traceparent: {parent}", "X-Request-ID: " + "x" * 3000))
    post(site, letter("C"), traceparent=parent)
    site.send(to=f"Leo Paz <{LEO}>", request_id="r4")

    assert [(job.request_id, job.locale, job.recipient_name) for job in site.jobs()] == [
        ("req.1", "de-at", "Ana Peña"),
        (trace, "und", "Ana Peña"),
        (trace, "und", "Ana Peña"),
        ("r4", "en", "Leo Paz"),
    ]
    for query, subjects in [
        ("source=shop", "CBA"),
        (f"request_id={trace}", "CB"),
        ("source=x", ""),
    ]:
        listed = api_of(site).get(f"{EMAILS}?{query}").json["emails"]
        assert "".join(job["subject"] for job in listed) == subjects


@pytest.mark.backend("sqlite")
@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[[match]]\ntrigger = "a"', "match.0: give at least one of subject"),
        ('[[match]]\nsubjet = "a"', "match.0.subjet: unknown key (the keys are subject, from,"),
        ('[[match]]\nsubject = " "', "match.0.subject"),
        ("[[match]]\nfrom = 7", "match.0.from"),
        ('[[match]]\nheaders = "X-A"', "match.0.headers"),
        ('[[match]]\nheaders = { "X A:" = "b" }', "match.0.headers.X A:"),
        ('[match]\nsubject = "a"', "start each rule with the line [[match]]"),
    ],
)
def test_a_malformed_rule_is_refused_and_names_nothing(site, write, monkeypatch, text, complaint):
    write("shipped", text)
    monkeypatch.setenv("EMAIL_TEMPLATES_DIR", site.settings["EMAIL_TEMPLATES_DIR"])

    checked = site.cli("kinds", "check")

    assert (checked.exit_code, complaint in checked.output) == (1, True)
    assert post(site, letter("a")).kind == "message"


def test_a_pattern_of_many_stars_does_not_backtrack(site, write):
    write("slow", f'[[match]]\nsubject = "{"*a" * 100}*b"')

    assert post(site, letter("a" * 19_000)).kind == "message"
    assert post(site, letter("a" * 19_000 + "b")).kind == "slow"


def test_suggest_finds_the_words_of_a_language_without_spaces(site):
    for number in (7, 1042):
        post(site, letter(f"您的订单{number}已发货"))

    assert 'subject = "您的订单*已发货"' in site.cli("kinds", "suggest").output


def test_suggest_groups_unnamed_mail_and_write_names_it_from_then_on(site, write):
    people = ["Ana", "Leo Paz", "mia"]
    subjects = [f"[Shop] Your order #{n} has shipped" for n in (7, 1042, 1043, "A-1044", 1045)]
    subjects += [f"{who} added you to {what}" for who, what in zip(people, "ABC", strict=True)]
    subjects += [f"New comment on: {title}" for title in ("Prices in May", "a b", "Plans", "Q")]
    subjects += [
        'Say "hi" \\ 3 times',
        "Password Changed",
        "Email Changed",
        "482913",
        "Reset password",
    ]
    for subject in subjects:
        post(site, letter(subject))

    listed = site.cli("kinds", "suggest").output
    assert [line for line in listed.splitlines() if line.startswith("subject")] == [
        'subject = "[Shop] Your order #* has shipped"',
        'subject = "New comment on: *"',
        'subject = "* added you to *"',
        'subject = "Email Changed"',
        'subject = "Password Changed"',
        'subject = "Say \\"*\\" \\\\ * times"',
    ]
    assert listed.startswith("# 5 such as: [Shop] Your order #[hidden] has shipped")

    assert site.cli("kinds", "suggest", "--write").exit_code == 0
    site.configure().travel(minutes=2)
    again = [post(site, letter(subject)) for subject in subjects]
    assert [job.named_by for job in again] == ["rule"] * (len(subjects) - 2) + ["none", "guess"]
    assert (again[0].kind, is_closed(site, again[0])) == ("your_order_has_shipped", True)
    assert "subject =" not in site.cli("kinds", "suggest").output
