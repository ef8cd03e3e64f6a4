"""The forms that a setting can take. No refusal quotes the value, which may be a secret."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from email.utils import parseaddr
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qs, urlsplit

import limits
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator
from sqlalchemy.engine import URL, make_url
from sqlalchemy.exc import ArgumentError

_ONE_LINE = re.compile(r"[^\x00-\x1f]*")
_SENDER_RULE = "an ASCII address, or a name followed by <address>, on one line"
_URL_LOGIN_RULE = "with any @, / or # in its password percent-encoded"
_REDIS_OPTIONS = {"db", "username", "password", "client_name", "protocol", "health_check_interval"}
_REDIS_TLS_OPTIONS = {
    f"ssl_{name}" for name in ("cert_reqs", "ca_certs", "certfile", "keyfile", "check_hostname")
}


def split_sender(sender: str) -> tuple[str, str]:
    """`Acme, Inc. <mail@example.com>` as (name, address); parseaddr alone stops at the comma."""
    name, _, address = sender.strip().removesuffix(">").rpartition("<")
    name = name.strip()
    if name.startswith('"'):
        name = parseaddr(sender)[0]
    is_address = re.fullmatch(r"[\w.!#$%&'*+/=?^`{|}~-]+@[\w.-]+", address.strip(), re.ASCII)
    if not (is_address and _ONE_LINE.fullmatch(name)):
        raise ValueError(f"must be {_SENDER_RULE}")
    return name, address.strip()


def _must(rule: str, holds: Callable[[str], object]) -> AfterValidator:
    def check(value: str) -> str:
        # A parser's own message quotes what it was given.
        with suppress(ValueError):
            if holds(value):
                return value
        raise ValueError(f"must be {rule}")

    return AfterValidator(check)


def _is_web_url(value: str) -> bool:
    parts = urlsplit(value)
    has_place = bool(parts.hostname) and parts.port != 0
    return parts.scheme in ("http", "https") and has_place and not re.search(r"\s", value)


def _is_host(value: str) -> bool:
    return bool(re.fullmatch(r"[\w-]+(\.[\w-]+)*\.?|[\da-fA-F]*(:[\da-fA-F.]*){2,}", value))


def _is_mailbox_url(value: str) -> bool:
    parts = urlsplit(value)
    has_parts = all((parts.username, parts.password, parts.hostname, parts.port != 0))
    return parts.scheme in ("imaps", "imap") and has_parts and not (parts.query or parts.fragment)


def _is_host_and_port(value: str) -> bool:
    parts = urlsplit(f"//{value}")
    return parts.netloc == value and _is_host(parts.hostname or "") and parts.port != 0


def _is_redis_url(value: str) -> bool:
    parts = urlsplit(value)
    if parts.scheme == "unix":
        return bool(parts.path)
    is_numbered = bool(re.fullmatch(r"/?\d*/?", parts.path + parts.fragment))
    return parts.scheme in ("redis", "rediss") and parts.port != 0 and is_numbered


def _has_known_options(value: str) -> bool:
    # The client would take an unknown one, and raise at the first mail.
    parts = urlsplit(value)
    known = _REDIS_OPTIONS | (_REDIS_TLS_OPTIONS if parts.scheme == "rediss" else set())
    return parse_qs(parts.query).keys() <= known


def _rate(value: object) -> limits.RateLimitItem:
    with suppress(ValueError):
        (rate,) = limits.parse_many(str(value))
        if rate.amount >= 1:
            return rate
    raise ValueError("must be one rate, such as 14/second")


def _base_url(value: str) -> str:
    parts = urlsplit(value)
    path = parts.path.rstrip("/")
    is_plain = re.fullmatch(r"(/\w[\w.~-]*)*", path, re.ASCII)
    if parts.query or parts.fragment or parts.username or not is_plain:
        raise ValueError("must be the site's address, such as https://example.com/mail")
    return f"{parts.scheme}://{parts.netloc}{path}"


def _sqlalchemy_url(value: str) -> str:
    try:
        url = make_url(value)
    except (ArgumentError, ValueError):
        raise ValueError(f"must be a postgres:// or sqlite:/// URL, {_URL_LOGIN_RULE}") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return _postgres_url(url).render_as_string(hide_password=False)
    if url.get_backend_name() == "sqlite" and url.database not in (None, "", ":memory:"):
        return _sqlite_url(url).render_as_string()
    raise ValueError("must be a postgres:// URL, or sqlite:/// and the path of a file")


def _postgres_url(url: URL) -> URL:
    # Imported here, because it is slow and SQLite's users never need it.
    from psycopg.pq import Conninfo

    if "@" in (url.host or ""):
        raise ValueError(f"must be a URL {_URL_LOGIN_RULE}")
    if url.query.keys() - {option.keyword.decode() for option in Conninfo.get_defaults()}:
        raise ValueError("has an option after the ? that PostgreSQL does not know")
    return url.set(drivername="postgresql+psycopg")


def _sqlite_url(url: URL) -> URL:
    # Flask-SQLAlchemy would put a relative path inside the installed package.
    path = Path(str(url.database)).resolve()
    folder = next(parent for parent in path.parents if os.access(parent, os.F_OK))
    if url.host or not (folder.is_dir() and os.access(folder, os.W_OK)) or path.is_dir():
        raise ValueError("must be sqlite:/// and the path of a file in a writable folder")
    return url.set(drivername="sqlite", database=str(path))


def _hex_colour(value: str) -> str:
    digits = value.removeprefix("#").lower()
    if not re.fullmatch(r"([0-9a-f]{3}){1,2}", digits):
        raise ValueError("must be a hex colour, such as #2456d6")
    return "#" + (digits if len(digits) == 6 else "".join(digit * 2 for digit in digits))


def _comma_separated(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if parts := [part.strip() for part in value.split(",") if part.strip()]:
        return parts
    raise ValueError("must hold at least one value between its commas")


COMMA_SEPARATED = BeforeValidator(_comma_separated)
Colour = Annotated[str, AfterValidator(_hex_colour)]
DatabaseUrl = Annotated[str, AfterValidator(_sqlalchemy_url)]
Host = Annotated[str, _must("a host name alone, with no scheme and no port", _is_host)]
HostAndPort = Annotated[str, _must("host:port, such as 127.0.0.1:53", _is_host_and_port)]
MailboxUrl = Annotated[
    str, _must(f"imaps://user:password@host/FOLDER, {_URL_LOGIN_RULE}", _is_mailbox_url)
]
OneLine = Annotated[str, _must("on one line", _ONE_LINE.fullmatch)]
Port = Annotated[int, Field(ge=1, le=65535)]
Rate = Annotated[limits.RateLimitItem, PlainValidator(_rate)]
RedisUrl = Annotated[
    str,
    _must(f"a redis://, rediss:// or unix:// URL, {_URL_LOGIN_RULE}", _is_redis_url),
    _must(f"free of options but {', '.join(sorted(_REDIS_OPTIONS))} and ssl_*", _has_known_options),
]
# With a + and a job's id, the part before the @ must stay within 64 characters.
ReturnPath = Annotated[
    str,
    _must(
        "a bare address with no +, and at most 27 characters before its @",
        re.compile(r"[\w.-]{1,27}@[\w.-]+", re.ASCII).fullmatch,
    ),
]
Seconds = Annotated[float, Field(gt=0, le=30 * 86400)]
Sender = Annotated[str, _must(_SENDER_RULE, split_sender)]
WebUrl = Annotated[str, _must("a URL that starts with http:// or https://", _is_web_url)]
BaseUrl = Annotated[WebUrl, AfterValidator(_base_url)]
