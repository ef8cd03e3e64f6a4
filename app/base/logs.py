"""Structured logs, with tokens and addresses kept out of every line."""

import contextlib
import logging
import re
import sys
from typing import Any

import structlog
from structlog.typing import EventDict

# The pages whose path is a secret, also where a query string or a Referer repeats one.
_TOKEN_PATH = re.compile(r"(?i)((?:verify|reset|unsubscribe|status)(?:/|%2F)+)[^\s\"'?&]+")
_URL_LOGIN = re.compile(r"(?<=://)[^/\s@]+@")
_ADDRESS = re.compile(r"(?i)(?<![\w.+%'-])(\w)[\w.+%'-]{0,80}(@|%40)(?=[\w-]+\.)")
_QUIET = ("rq", "alembic")
_SERVER_LOGS = ("gunicorn.access", "gunicorn.error", "werkzeug")


def redact(line: str) -> str:
    if "/" in line or "%" in line:
        line = _URL_LOGIN.sub("[hidden]@", _TOKEN_PATH.sub(r"\1[hidden]", line))
    return _ADDRESS.sub(r"\1***\2", line) if "@" in line or "%40" in line else line


def _redact_event(_logger: object, _level: str, event: EventDict) -> EventDict:
    return {key: redact(v) if isinstance(v, str) else v for key, v in event.items()}


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage()), None
    return True


class _Stderr:
    """Whatever sys.stderr is now. One write a line, so that threads do not interleave."""

    def write(self, text: str) -> None:
        # A closed pipe or a full disk must not stop the mail.
        with contextlib.suppress(OSError):
            sys.stderr.write(text)

    def line(self, text: str) -> None:
        self.write(text + "\n")

    debug = info = warning = error = critical = line


def configure_logs(log_format: str) -> None:
    shared: list[Any] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso" if log_format == "json" else "%H:%M:%S"),
        structlog.processors.format_exc_info,
        _redact_event,
    ]
    renderer: Any = (
        structlog.processors.JSONRenderer()
        if log_format == "json"
        else structlog.dev.ConsoleRenderer(
            colors=sys.stderr.isatty(), exception_formatter=structlog.dev.plain_traceback
        )
    )
    stderr = _Stderr()
    structlog.configure(
        processors=[*shared, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_names: stderr,
        cache_logger_on_first_use=True,
    )

    root = logging.getLogger()
    root.handlers = [handler for handler in root.handlers if handler.name != "acuse"]
    handler = logging.StreamHandler(stderr)
    handler.name = "acuse"
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared)
    )
    root.addHandler(handler)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.WARNING)
    # Servers write these through handlers of their own; Heroku turns the access log on.
    for name in _SERVER_LOGS:
        logging.getLogger(name).addFilter(_redact_record)
