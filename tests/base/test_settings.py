import os
import re

import pytest
from dotenv import dotenv_values

from app import create_app
from app.base.settings import NAMES, SettingsError, load_settings
from tests.support.ports import free_port
from tests.support.processes import ROOT, Process

LOOPBACK = {"SECRET_KEY": "a key for tests, long enough", "BASE_URL": "http://127.0.0.1:8000"}
SECRET = "hunter2"
# Any text at all will do for these.
FREE_TEXT = r"SECRET_KEY|OIDC_CLIENT_SECRET|MAIL_\w*(USERNAME|PASSWORD|_SECRET|REFRESH_TOKEN)"
MALFORMED = [
    *((name, f"{SECRET}\n<oops") for name in NAMES if not re.match(FREE_TEXT, name)),
    ("BASE_URL", f"{SECRET}.example.com"),
    ("BASE_URL", f"http://127.0.0.1/mail?{SECRET}"),
    ("BASE_URL", f"http://127.0.0.1:{SECRET}"),
    ("BASE_URL", f"http://[{SECRET}]"),
    ("ALERT_WEBHOOK_URL", f"https://{SECRET}\u2100.example.com/"),
    ("DATABASE_URL", f"mysql://ana:{SECRET}@127.0.0.1/acuse"),
    ("DATABASE_URL", f"postgres://ana:p@{SECRET}@127.0.0.1/acuse"),
    ("DATABASE_URL", f"postgres://127.0.0.1:{SECRET}/acuse"),
    ("DATABASE_URL", f"postgres://127.0.0.1/acuse?{SECRET}=true"),
    ("DATABASE_URL", f"sqlite:///{__file__}/{SECRET}.db"),
    ("DATABASE_URL", f"sqlite://{SECRET}/acuse.db"),
    ("DATABASE_URL", "sqlite:///:memory:"),
    ("REDIS_URL", f"http://:{SECRET}@127.0.0.1"),
    ("REDIS_URL", f"redis://:{SECRET}/x@127.0.0.1"),
    ("REDIS_URL", f"redis://127.0.0.1/{SECRET}"),
    ("REDIS_URL", f"redis://127.0.0.1/0?{SECRET}=1"),
    ("MAIL_SERVER", f"{SECRET}.example.com:587"),
    ("MAIL_SERVER", f"smtp://ana:{SECRET}@example.com"),
    ("MAIL_PORT", "70000"),
    ("MAIL_TIMEOUT", "nan"),
    ("MAIL_RATE_LIMIT", "0/second"),
    ("MAIL_RATE_LIMIT", "1/second;5/minute"),
    ("MAIL_ALLOWED_RECIPIENTS", " , "),
    ("RETRY_INTERVALS", "10,-1"),
    ("LEASE_SECONDS", "nan"),
]


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in os.environ:
        if name.upper() in NAMES:
            monkeypatch.delenv(name)


def refusal(settings=None):
    with pytest.raises(SettingsError) as refused:
        create_app(settings)
    return str(refused.value)


@pytest.mark.parametrize(("name", "value"), MALFORMED)
def test_a_malformed_setting_is_named_and_not_quoted(name, value):
    message = refusal(LOOPBACK | {name: value})

    assert message.startswith(f"{name}: ")
    assert SECRET not in message


def test_single_sign_on_needs_all_its_settings_and_tls():
    assert refusal(LOOPBACK | {"OIDC_ISSUER": "http://id.example.com"}).splitlines() == [
        "OIDC_ISSUER, OIDC_CLIENT_ID and OIDC_CLIENT_SECRET must be set together",
        "OIDC_ISSUER must begin with https://",
    ]


def test_a_public_site_names_all_that_it_lacks():
    assert refusal({}) == "SECRET_KEY is not set\nBASE_URL is not set"
    assert refusal({"SECRET_KEY": "short", "BASE_URL": "https://example.com"}).splitlines() == [
        "DATABASE_URL is not set",
        "REDIS_URL is not set",
        "MAIL_SERVER is not set",
        "MAIL_DEFAULT_SENDER is not set",
        "SECRET_KEY must have at least 16 characters",
    ]


def test_a_public_site_that_sends_over_http_needs_no_smtp_server():
    http = {"BASE_URL": "https://example.com", "MAIL_TRANSPORT": "http", "MAIL_PROVIDER": "ses"}

    assert "MAIL_SERVER" not in refusal(LOOPBACK | http)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"MAIL_USE_TLS": "true", "MAIL_USE_SSL": "true"}, "MAIL_USE_TLS and MAIL_USE_SSL"),
        ({"MAIL_PASSWORD": SECRET}, "MAIL_USERNAME and MAIL_PASSWORD"),
        ({"MAIL_FALLBACK_PORT": "587"}, "MAIL_FALLBACK_SERVER is not set"),
        ({"MAIL_USERNAME": "ana", "MAIL_OAUTH_CLIENT_ID": "app"}, "MAIL_OAUTH_TOKEN_URL"),
        ({"MAIL_OAUTH_TOKEN_URL": "http://example.com/token"}, "must begin with https://"),
        ({"MAIL_BULK_PORT": "587"}, "MAIL_BULK_SERVER is not set"),
        ({"MAIL_TRANSPORT": "http"}, "MAIL_PROVIDER must name a provider"),
        ({"MAIL_TRANSPORT": "http", "MAIL_PROVIDER": "resend"}, "MAIL_API_KEY is not set"),
        ({"MAIL_API_KEY": "two words"}, "MAIL_API_KEY: "),
        ({"SECRET_KEY": "  "}, "SECRET_KEY is not set"),
    ],
)
def test_settings_that_do_not_fit_together_are_named(settings, named):
    assert named in refusal(LOOPBACK | settings)


@pytest.mark.parametrize(
    "command",
    [
        ("gunicorn", "wsgi:app"),
        ("acuse", "worker"),
        ("acuse", "db", "upgrade"),
    ],
    ids=" ".join,
)
def test_each_process_stops_with_the_name_and_no_traceback(command, tmp_path):
    settings = LOOPBACK | {"GUNICORN_CMD_ARGS": f"--bind=127.0.0.1:{free_port()}"}
    process = Process(command, settings | {"MAIL_RATE_LIMIT": SECRET}, tmp_path)
    try:
        assert process.wait() != 0
    finally:
        process.kill()

    assert "MAIL_RATE_LIMIT: must be one rate" in process.output
    assert "Traceback" not in process.output
    assert SECRET not in process.output


def test_a_dotenv_file_is_read_as_people_save_it_and_the_environment_wins(tmp_path, monkeypatch):
    lines = [
        "\ufeffSECRET_KEY=key",
        "export BASE_URL = 'http://localhost:8000/'",
        "MAIL_USE_TLS=True  # for port 587",
        "MAIL_PORT=",
        'RETRY_INTERVALS="1, 2,"',
        "PRODUCT_NAME=From the file",
        "SOMETHING_ELSE=1",
    ]
    (tmp_path / ".env").write_bytes("\r\n".join(lines).encode())
    monkeypatch.setenv("PRODUCT_NAME", " Café ")
    monkeypatch.setenv("MAIL_USE_SSL", "false ")

    settings = load_settings()

    assert (settings.base_url, settings.product_name) == ("http://localhost:8000", "Café")
    assert (settings.mail.use_tls, settings.mail.use_ssl, settings.mail.port) == (True, False, 25)
    assert settings.retry_intervals == (1, 2)


def test_what_libraries_read_for_themselves_is_taken_from_a_dotenv_file_too(tmp_path, monkeypatch):
    lines = ["AWS_REGION=eu-west-1", "AWS_PROFILE=file", "https_proxy=127.0.0.1:1", "OTHER=1"]
    (tmp_path / ".env").write_text("\n".join(lines))
    monkeypatch.setattr(os, "environ", LOOPBACK | {"AWS_PROFILE": "own"})

    load_settings()

    taken = {"AWS_REGION": "eu-west-1", "AWS_PROFILE": "own", "https_proxy": "127.0.0.1:1"}
    assert os.environ == LOOPBACK | taken


def test_a_dotenv_file_in_another_encoding_is_named(tmp_path):
    (tmp_path / ".env").write_text("SECRET_KEY=key", encoding="utf-16")

    assert refusal() == ".env: must be a readable file, saved as UTF-8"


def test_urls_are_taken_as_heroku_gives_them():
    given = {"DATABASE_URL": "postgres://u:p@db:5432/d", "REDIS_URL": "rediss://:p@cache:6380"}

    settings = load_settings(LOOPBACK | given)

    assert settings.database_url == "postgresql+psycopg://u:p@db:5432/d"
    assert settings.redis_url == given["REDIS_URL"]


def test_the_docs_and_the_example_list_every_setting_and_no_other():
    documented = re.findall(r"(?m)^\| `([A-Z_]+)` \|", (ROOT / "docs/reference.md").read_text())
    in_example = re.findall(r"(?m)^(?:# )?([A-Z_]+)=", (ROOT / ".env.example").read_text())
    # One sentence covers the twins of the first provider's settings.
    listed = [name for name in NAMES if not re.match("MAIL_(FALLBACK|BULK)_(?!SERVER)", name)]

    assert sorted(documented) == sorted(in_example) == sorted(listed)


def test_the_defaults_shown_in_the_docs_and_the_example_are_the_real_ones(tmp_path):
    docs = (ROOT / "docs/reference.md").read_text()
    documented = dict(re.findall(r"(?m)^\| `([A-Z_]+)` \| `([^`]+)` \|", docs))
    uncommented = re.sub(r"(?m)^# (?=[A-Z_]+=)", "", (ROOT / ".env.example").read_text())
    (tmp_path / "example").write_text(uncommented)
    base = LOOPBACK | {"MAIL_FALLBACK_SERVER": "127.0.0.1"}

    assert documented == {k: v for k, v in dotenv_values(tmp_path / "example").items() if v}
    assert load_settings(base | documented).model_dump() == load_settings(base).model_dump()


def test_the_fallback_takes_the_first_providers_sender_and_timeout_unless_it_has_its_own():
    given = LOOPBACK | {"MAIL_FALLBACK_SERVER": "127.0.0.1", "MAIL_DEFAULT_SENDER": "a@example.com"}
    given |= {"MAIL_PORT": "587", "MAIL_TIMEOUT": "7", "MAIL_FALLBACK_TIMEOUT": "9"}

    _, fallback = load_settings(given).providers

    assert (fallback.default_sender, fallback.timeout, fallback.port) == ("a@example.com", 9, 25)
    assert "FALLBACK" not in refusal(given | {"MAIL_DEFAULT_SENDER": "nobody"})


@pytest.mark.parametrize(
    ("others", "usual", "bulk"),
    [
        ([], ["primary"], ["primary"]),
        (["FALLBACK"], ["primary", "fallback"], ["primary", "fallback"]),
        (["FALLBACK", "BULK"], ["primary", "fallback"], ["bulk"]),
    ],
)
def test_bulk_mail_shares_the_providers_unless_it_has_its_own(others, usual, bulk):
    settings = load_settings(LOOPBACK | {f"MAIL_{role}_SERVER": "127.0.0.1" for role in others})

    assert [each.role for each in settings.providers_for(is_bulk=False)] == usual
    assert [each.role for each in settings.providers_for(is_bulk=True)] == bulk
