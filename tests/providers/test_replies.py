from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.base.vocabulary import Ending, Stage
from app.providers.replies.table import JOINED, RULES
from app.providers.replies.verdicts import classify, explain
from tests.support.outside_cases import outside_cases

HERE = Path(__file__).parent
ENDS_THE_JOB = {Ending.RECIPIENT, Ending.MESSAGE}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def labelled_replies():
    for line in (HERE / "replies.txt").read_text(encoding="utf-8").splitlines():
        if not line.startswith("#"):
            fault, stage, code, text = line.split(" ", 3)
            yield Ending(fault), Stage(stage), int(code), text.replace("\\n", "\n")


LABELLED = list(labelled_replies())
NO_REPLY = [
    (Stage.CONNECT, "[Errno 111] Connection refused", "no_connection"),
    (Stage.CONNECT, "[Errno -2] Name or service not known", "no_connection"),
    (Stage.CONNECT, "timed out", "connect_timeout"),
    (Stage.CONNECT, "[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed", "tls_failed"),
    (Stage.CONNECT, "STARTTLS extension not supported by server.", "tls_failed"),
    (Stage.AUTH, "No suitable authentication method found.", "no_connection"),
    (Stage.MAIL, "Connection unexpectedly closed", "connection_lost"),
    (Stage.RCPT, "user unknown", "connection_lost"),
    (Stage.DATA, "The read operation timed out", "connection_lost"),
]
RARE = [
    (Stage.RCPT, 550, "5.1.1 Recipient is on the suppression list", "provider_suppressed"),
    (Stage.RCPT, 550, "5.2.1 Account suspended", "mailbox_closed"),
    (Stage.RCPT, 550, "5.7.1 Account disabled", "account_unnamed"),
    (Stage.DATA, 554, "Account is inactive", "account_unnamed"),
    (Stage.RCPT, 550, "5.7.1 Requested action not taken: mailbox unavailable", "policy"),
    (Stage.RCPT, 552, "5.2.2 Cannot deliver", "mailbox_full"),
    (Stage.DATA, 550, "Hop limit exceeded", "not_the_address"),
    (Stage.DATA, 550, "Template alias not found", "account_restricted"),
    (Stage.DATA, 550, "Unknown account", "account_unnamed"),
    (Stage.DATA, 554, "Reply address does not exist", "sender_refused"),
    (Stage.DATA, 554, "Message to recipient deleted by filter", "filtered"),
    (Stage.RCPT, 550, "Your email address does not exist", "sender_refused"),
    (Stage.RCPT, 550, "Bad user authentication", "login_required"),
    (Stage.RCPT, 550, "5.1.1 Mail rejected by recipient", "recipient_refuses"),
    (Stage.CONNECT, -1, "HTTP/1.1 400 Bad Request", "no_connection"),
    (Stage.AUTH, 454, "4.7.0 Temporary directory failure", "deferred"),
    (Stage.RCPT, 550, "Computer says no", "refused"),
]
texts = st.text() | st.lists(st.sampled_from([row[3] for row in LABELLED]), max_size=3).map(
    "\n".join
)


@pytest.mark.parametrize(("fault", "stage", "code", "text"), LABELLED)
def test_a_reply_gets_its_class(fault, stage, code, text):
    assert classify(stage, code, text).ending is fault


@pytest.mark.parametrize(("stage", "text", "rule"), NO_REPLY)
def test_no_reply_is_the_providers_fault_until_a_mail_has_begun(stage, text, rule):
    verdict = classify(stage, None, text)
    in_session = stage in (Stage.CONNECT, Stage.AUTH)
    assert verdict.ending is (Ending.PROVIDER if in_session else Ending.TEMPORARY)
    assert verdict.slug == rule


@pytest.mark.parametrize(("stage", "code", "text", "rule"), RARE)
def test_a_reply_that_reads_like_another_meets_its_own_rule(stage, code, text, rule):
    assert classify(stage, code, text).slug == rule


@pytest.mark.parametrize(
    "quoted",
    [
        "<spam@example.com>",
        "quota@example.com",
        "<sender@blacklist.example.com>:",
        '<"mailbox full"@example.com>',
        "'rate-limit@example.com'",
        "to=<no.such.user@example.com>",
        "[greylist.spf.example.net]",
        "user-unknown.relay-denied.example.net",
        "https://example.net/over-quota?why=throttled#5.1.1",
        "example.net/help/dmarc",
        "[5.1.1.20]",
    ],
)
@pytest.mark.parametrize(
    ("text", "rule"), [("User unknown", "no_such_mailbox"), ("Not today", "refused")]
)
def test_words_in_addresses_hosts_and_links_count_for_nothing(quoted, text, rule):
    assert classify(Stage.RCPT, 550, f"{quoted} {text}").slug == rule
    assert classify(Stage.RCPT, 550, f"{text} - {quoted}").slug == rule


@pytest.mark.parametrize(
    "text",
    [
        "5.7.0 Your mailbox\n5.7.0 is full",
        "550-5.7.0 Your mailbox\r\n550 5.7.0 is full",
        "Not delivered.Mailbox is full",
    ],
)
def test_a_phrase_is_read_across_lines_and_run_on_sentences(text):
    assert classify(Stage.RCPT, 550, text).slug == "mailbox_full"


@pytest.mark.parametrize("stage", [Stage.RCPT, Stage.DATA])
@pytest.mark.parametrize(
    "text",
    [
        "Refused due to recipient preferences",
        "User unknown (rejected by content filter)",
        "No such user: stopped by a Sieve script",
        "User unknown: blocked by policy",
        "Mailbox unavailable due to user settings",
        "Recipient has opted out",
        "Recipient not accepting messages",
        "Rechazado por las preferencias del destinatario",
        "<No-Reply@acme.test>: user unknown",
        "From 'no-reply@acme.test' to <ana@example.org>: no such user",
        "Host unknown: mail.acme.test",
        "acme.test: domain not found",
        "Unknown host [203.0.113.9]",
    ],
)
def test_a_filter_a_preference_or_our_own_name_is_no_proof_against_the_address(stage, text):
    verdict = classify(stage, 550, f"5.1.1 {text}", "no-reply@acme.test", "ana@example.org")
    assert verdict.ending is not Ending.RECIPIENT


@pytest.mark.parametrize(
    ("recipient", "text"),
    [
        ("ana@example.org", "<xno-reply@acme.test>: User unknown"),
        ("ana@example.org", "User unknown - relay.acme.test"),
        ("ana@acme.test", "No such user at acme.test"),
        ("no-reply@acme.test", "<no-reply@acme.test>: User unknown"),
    ],
)
def test_a_name_that_only_looks_like_ours_leaves_the_proof_standing(recipient, text):
    verdict = classify(Stage.RCPT, 550, text, "no-reply@acme.test", recipient)
    assert verdict.ending is Ending.RECIPIENT


@pytest.mark.parametrize("stage", Stage)
def test_a_refusal_that_nobody_understands_is_classed_by_its_stage(stage):
    expected = Ending.MESSAGE if stage in (Stage.RCPT, Stage.DATA) else Ending.PROVIDER
    assert classify(stage, 550, "").ending is expected


def test_slugs_are_unique_and_fit_their_column():
    slugs = [rule.slug for rule in RULES]
    assert len(set(slugs)) == len(slugs)
    assert max(map(len, slugs)) <= 40


def test_every_rule_decides_some_example():
    examples = [row[1:] for row in LABELLED] + [row[:3] for row in RARE]
    examples += [(stage, None, text) for stage, text, _ in NO_REPLY]
    used = {classify(*example).slug for example in examples}
    assert {rule.slug for rule in RULES} - used == set()


def test_a_slug_that_older_jobs_hold_is_still_explained():
    assert all(map(explain, JOINED))


def test_an_unknown_slug_has_no_sentence():
    assert explain("no_such_rule") is None


@seeded
@given(st.sampled_from(Stage), st.none() | st.integers(-1, 999), texts)
def test_any_reply_gets_a_verdict_that_can_be_explained_later(stage, code, text):
    verdict = classify(stage, code, text)
    assert explain(verdict.slug) == verdict.sentence


@seeded
@given(st.sampled_from(Stage), st.none() | st.integers(400, 499), texts)
def test_only_a_hard_refusal_ends_a_job(stage, code, text):
    assert classify(stage, code, text).ending not in ENDS_THE_JOB


@seeded
@given(st.sampled_from([Stage.CONNECT, Stage.AUTH, Stage.MAIL]), st.integers(500, 599), texts)
def test_an_address_is_never_suppressed_before_the_server_has_seen_it(stage, code, text):
    assert classify(stage, code, text).ending is not Ending.RECIPIENT


@pytest.mark.parametrize("name", ["smtp_replies.jsonl", "bounces.jsonl"])
def test_replies_collected_from_real_servers(name):
    rows = outside_cases(name)
    wrong = [
        (row["class"], fault, row["text"])
        for row in rows
        if (fault := classify(Stage(row["stage"]), row["code"], row["text"]).ending) != row["class"]
    ]
    assert [row for row in wrong if Ending.RECIPIENT in row[:2]] == []
    assert [r for r in wrong if r[0] in ("provider", "throttled") and r[1] in ENDS_THE_JOB] == []
    assert len(wrong) <= 0.05 * len(rows), wrong
