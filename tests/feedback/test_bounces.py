"""A provider's "hard" against the receiving server's own words."""

import pytest

from app.base.vocabulary import Ending, EventType
from app.feedback.bounces import Judgement, judge
from app.providers.reports import Hardness, Report
from tests.providers.test_replies import LABELLED
from tests.support.outside_cases import outside_cases

# Our own provider may mean our account by these. A receiving server can only mean the recipient's.
UNNAMED_ACCOUNTS = {
    "Account disabled",
    "Account not found",
    "5.0.0 User account is inactive",
    "5.7.1 Account suspended",
    "5.7.13 User account disabled",
}


def judged(diagnostic, hardness=Hardness.HARD):
    bounce = Report(
        EventType.BOUNCED, "ana@example.com", (), None, diagnostic=diagnostic, hardness=hardness
    )
    return judge(bounce, "noreply@example.com")


def misjudged(replies):
    return [
        text for is_dead, code, text in replies if judged(f"smtp; {code} {text}").is_hard != is_dead
    ]


def test_a_hard_bounce_suppresses_exactly_when_the_words_blame_the_address():
    replies = [
        (fault is Ending.RECIPIENT or text in UNNAMED_ACCOUNTS, code, text)
        for fault, _, code, text in LABELLED
    ]
    assert misjudged(replies) == []


@pytest.mark.parametrize("name", ["smtp_replies.jsonl", "bounces.jsonl"])
def test_bounces_collected_from_real_servers(name):
    rows = outside_cases(name)
    assert misjudged((row["class"] == "recipient", row["code"], row["text"]) for row in rows) == []


@pytest.mark.parametrize(
    "diagnostic", ["", "550", "smtp; 550 5.0.0 Requested action aborted", "554 Delivery failed"]
)
def test_where_the_words_say_nothing_the_label_stands(diagnostic):
    assert judged(diagnostic).is_hard
    assert not judged(diagnostic, Hardness.UNEXPLAINED).is_hard


def test_an_invalid_address_that_is_our_own_suppresses_nobody():
    assert judged("553 <ana@example.com> Invalid email address").is_hard
    assert not judged("553 <NoReply@example.com> Invalid email address").is_hard


@pytest.mark.parametrize(
    "diagnostic",
    [
        "unable to get mx info: failed to get IPs from PTR record: lookup <nil>: unrecognized",
        "498 No MX for example.con",
    ],
)
def test_a_domain_with_no_mail_server_is_told_as_a_typo_though_the_label_is_soft(diagnostic):
    assert judged(diagnostic, Hardness.SOFT) == Judgement(False, "no_such_domain")
