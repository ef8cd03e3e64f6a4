import json
import logging

import pytest
import structlog

from app.base.logs import configure_logs, redact


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('"GET /verify/abc-DEF_1 HTTP/1.1" 200', '"GET /verify/[hidden] HTTP/1.1" 200'),
        ('"https://a.example.com/reset/abc"', '"https://a.example.com/reset/[hidden]"'),
        ("/login?next=%2Freset%2Fabc&x=1", "/login?next=%2Freset%2F[hidden]&x=1"),
        ("POST /unsubscribe/a.b.c", "POST /unsubscribe/[hidden]"),
        ("redis://:hunter2@host:6379 refused", "redis://[hidden]@host:6379 refused"),
        ("550 <ana.ruiz@example.com> unknown", "550 <a***@example.com> unknown"),
        ("/ops/jobs?q=ana%2Bshop%40example.com", "/ops/jobs?q=a***%40example.com"),
        ("a***@example.com", "a***@example.com"),
    ],
)
def test_tokens_passwords_and_addresses_are_hidden(line, expected):
    assert redact(line) == expected


def test_our_own_lines_and_other_libraries_are_both_json_and_redacted(capsys):
    configure_logs("json")

    structlog.get_logger().info("ours", path="/verify/abc")
    try:
        raise ValueError("ana@example.com")
    except ValueError:
        logging.getLogger("flask.app").exception("Exception on %s", "/reset/abc")

    ours, theirs = map(json.loads, capsys.readouterr().err.splitlines())
    assert (ours["path"], theirs["event"]) == ("/verify/[hidden]", "Exception on /reset/[hidden]")
    assert theirs["exception"].endswith("ValueError: a***@example.com")
