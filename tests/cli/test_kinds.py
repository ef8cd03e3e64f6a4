import os

import pytest
from click.testing import CliRunner

from app.base.settings import NAMES
from app.cli import acuse

pytestmark = pytest.mark.backend("sqlite")


@pytest.fixture
def kinds(tmp_path, monkeypatch):
    """Runs `acuse kinds` in a new folder, with no setting but EMAIL_TEMPLATES_DIR."""
    monkeypatch.chdir(tmp_path)
    for name in os.environ.keys() & NAMES:
        monkeypatch.delenv(name)
    monkeypatch.setenv("EMAIL_TEMPLATES_DIR", str(tmp_path / "emails"))
    return lambda *arguments: CliRunner().invoke(acuse, ["kinds", *arguments])


def test_a_kind_is_started_listed_and_previewed_with_no_secret_key(kinds, tmp_path):
    (tmp_path / ".env").write_text("BASE_URL=https://shop.example.com\nPRODUCT_NAME=Shop")
    assert kinds("new", "hello", "--from", "welcome").exit_code == 0

    spanish = kinds("preview", "hello", "--locale", "es-MX", "--variables", '{"name": "Leo"}')
    assert spanish.stdout.startswith("Subject: Te damos la bienvenida a Shop\n\nHola, Leo:")
    assert 'href="https://shop.example.com/login"' in kinds("preview", "hello", "--html").stdout
    assert "hello             v1   default   en,es" in kinds("list").stdout
    assert "message           -    default   -" in kinds("list").stdout
    assert kinds("check").output == "No kind is broken.\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["wellcome"], "Try: account_exists"),
        (["message"], "has no templates"),
        (["welcome", "--version", "9"], "no version 9"),
        (["welcome", "--variables", "[1]"], "a JSON object"),
    ],
)
def test_a_preview_that_cannot_be_made_says_why(kinds, tmp_path, arguments, complaint):
    (tmp_path / "emails").mkdir()
    refused = kinds("preview", *arguments)
    assert refused.exit_code
    assert complaint in refused.stderr


@pytest.mark.parametrize(
    ("subject", "status", "said"),
    [("{{ invoice }", 1, "refund/v1/es/subject.txt, line 1"), ("{{ invoce }}", 0, "'invoce'")],
)
def test_the_check_refuses_a_broken_template_and_warns_of_a_variable_with_no_sample(
    kinds, tmp_path, monkeypatch, subject, status, said
):
    monkeypatch.setattr("app.content.rendering.FRESH_FOR", 0)
    kinds("new", "refund", "--from", "payment_notice")
    (tmp_path / "emails/refund/v1/es/subject.txt").write_text(subject)

    checked = kinds("check")
    assert (checked.exit_code, said in checked.stderr) == (status, True)
    assert ("BROKEN" in kinds("list").stdout) == bool(status)


def test_a_new_kind_needs_a_folder_of_ones_own(kinds, monkeypatch):
    assert "no such folder" in kinds("list").stderr
    monkeypatch.delenv("EMAIL_TEMPLATES_DIR")
    refused = kinds("new", "refund")
    assert (refused.exit_code, "EMAIL_TEMPLATES_DIR is not set" in refused.stderr) == (1, True)
