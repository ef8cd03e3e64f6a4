"""A provider's "hard bounce", in words that no rule knows."""

import pytest

from tests.feedback.test_bounces import judged


@pytest.mark.parametrize(
    "diagnostic",
    [
        "smtp; 550 Computer says no",
        "554 5.0.0 Score 9.4 is above what this site takes",
        "5.0.0 Nachricht aus Sicherheitsgründen abgewiesen",
        "550 邮件被收件人拒收",
    ],
)
def test_a_servers_unknown_cause_is_no_proof_against_the_address(diagnostic):
    assert not judged(diagnostic).is_hard


@pytest.mark.parametrize(
    "diagnostic",
    ["550 5.1.1 Nadie en casa", "550 <ana@example.com>: permanent failure", "Test bounce details"],
)
def test_a_status_code_a_bare_failure_or_the_providers_own_prose_leaves_the_label(diagnostic):
    assert judged(diagnostic).is_hard
