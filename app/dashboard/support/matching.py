"""What one search means: an address, a domain, an identifier, a language, a part or words."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import Any

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    SQLColumnExpression,
    Text,
    and_,
    any_,
    case,
    exists,
    false,
    func,
    literal,
    or_,
    select,
)

from app.accounts.models import Link
from app.addresses.normal_form import BadAddress, ascii_labels, hash_of_normal, normalise
from app.outbox.models import IS_STORED, Job, Recipient, Suppression
from app.outbox.tags import has_tag

# Up to this many addresses, their jobs are fetched by index. Past it, they are so common that
# reading jobs newest first soon fills a page.
FEW_ADDRESSES = 2000
LONGEST_WORDS = 200
# Text is read as a language if one of this many latest mails is in it. No index knows that.
LATEST_FOR_LANGUAGE = 50_000

_HEADER = re.compile(r"(?i)^(?:message-id|x-acuse-job|x-request-id|to):\s*")
_ADDRESS_PART = re.compile(r"[!-~]{1,254}")
_LANGUAGE_TAG = re.compile(r"[a-z]{2}(-[a-z0-9]{2,8})*|und")
_LATIN = [chr(code) for code in range(0x41, 0x180) if chr(code).isalpha()]
_WRAPPING = " <>\"'`“”‘’«»()[],;"


class Way(StrEnum):
    ADDRESS = auto()
    DOMAIN = auto()
    IDENTIFIER = auto()
    LANGUAGE = auto()
    PART = auto()
    WORDS = auto()
    NOTHING = auto()


@dataclass(frozen=True)
class Match:
    way: Way
    # The address, domain or part in its normal form, or the name of the identifier.
    term: str
    jobs: ColumnElement[bool]
    addresses: list[str] = field(default_factory=list)
    # More addresses match than `addresses` holds, and no index serves `jobs`.
    is_broad: bool = False


def match(conn: Connection, typed: str, way: Way | None = None) -> Match:
    """The exact readings come first: they cost the same however long the history is."""
    text = searched_for(typed)
    return (
        (None if way in (Way.PART, Way.WORDS) else _exact(conn, typed))
        or (None if way is Way.WORDS else _partial(conn, ascii_labels(text)))
        or (None if as_address(text) else _words(plain(typed)))
        or Match(Way.NOTHING, text, false())
    )


def searched_for(typed: str) -> str:
    """The whole address if the text is one, and otherwise the plain text in lower case."""
    text = plain(typed)
    return as_address(typed) or as_address(text) or text.lower().removeprefix("mailto:")


def plain(typed: str) -> str:
    """The text without what a paste brings along: invisible marks, a header's name, brackets."""
    visible = "".join(c for c in typed if unicodedata.category(c) != "Cf")
    return _HEADER.sub("", " ".join(visible.split())).strip(_WRAPPING)


def as_address(text: str) -> str | None:
    try:
        return normalise(text)
    except BadAddress:
        return None


def as_domain(text: str) -> str | None:
    address = as_address(f"a@{text.removeprefix('*').removeprefix('@')}")
    return address and address.partition("@")[2]


def among(conn: Connection, column: SQLColumnExpression[Any], values: Collection[str]) -> Any:
    # One array is far quicker to send and to plan than thousands of parameters.
    if conn.dialect.name == "postgresql":
        return column == any_(literal([*values], ARRAY(Text)))
    return column.in_(values)


def is_known(conn: Connection, address: str) -> bool:
    asked_for = exists().where(Recipient.address == address)
    suppressed = exists().where(Suppression.address_hash == hash_of_normal(address))
    return bool(conn.scalar(select(asked_for | suppressed)))


def _exact(conn: Connection, typed: str) -> Match | None:
    text = plain(typed)
    identifiers = identifiers_in_use(conn, typed)
    # Also what is no address, since a request that was refused for one is on record under it.
    address = searched_for(typed)
    if "@" in address.strip("@") and is_known(conn, address):
        jobs = or_(Job.recipient == address, *identifiers.values())
        return Match(Way.ADDRESS, address, jobs, [address])
    if identifiers:
        return Match(Way.IDENTIFIER, text, or_(*identifiers.values()))
    if domain := as_domain(text):
        ending = f"@{domain}"
        return _by_addresses(
            conn,
            Way.DOMAIN,
            domain,
            recipients=Recipient.domain == domain,
            suppressions=Suppression.address.endswith(ending, autoescape=True),
            jobs=Job.recipient.endswith(ending, autoescape=True),
        )
    return _language(conn, text)


def _language(conn: Connection, text: str) -> Match | None:
    if not _LANGUAGE_TAG.fullmatch(tag := text.lower().replace("_", "-")):
        return None
    jobs = func.lower(Job.locale).concat("-").startswith(f"{tag}-")
    latest = select(jobs.label("is_it")).order_by(Job.created_at.desc()).limit(LATEST_FOR_LANGUAGE)
    is_in_use = conn.scalar(select(exists().where(latest.subquery().c.is_it)))
    return Match(Way.LANGUAGE, tag, jobs, is_broad=True) if is_in_use else None


def identifiers_in_use(conn: Connection, typed: str) -> dict[str, ColumnElement[bool]]:
    text = plain(typed)
    spellings = {typed, text}
    # A provider puts its id before the @ of its own Message-ID. SendGrid's has 22 characters,
    # and its events add a suffix after a dot.
    before_at = text.partition("@")[0]
    readings = {
        "job id": Job.id.in_({text.lower(), before_at.lower()}),
        "provider id": Job.provider_message_id.in_(
            {text, before_at, re.sub(r"^([\w-]{22})\..*", r"\1", text)}
        ),
        "Message-ID": Job.message_id.in_({text, f"<{text}>"}) & IS_STORED,
        "user id": Job.user_id.in_(spellings),
        "dedupe key": Job.dedupe_key.in_(spellings),
        "request id": Job.request_id.in_(spellings),
        "source": Job.source.in_(spellings),
        "tag": has_tag(conn, text, or_value=True),
    }
    in_use = conn.execute(select(*(exists().where(jobs) for jobs in readings.values()))).one()
    return {name: jobs for (name, jobs), used in zip(readings.items(), in_use, strict=True) if used}


def _partial(conn: Connection, part: str) -> Match | None:
    if not _ADDRESS_PART.fullmatch(part):
        return None
    return _by_addresses(
        conn,
        Way.PART,
        part,
        recipients=Recipient.address.contains(part, autoescape=True),
        suppressions=Suppression.address.contains(part, autoescape=True),
        jobs=Job.recipient.contains(part, autoescape=True),
    )


def _words(text: str) -> Match | None:
    """Jobs with every word in their subject, or in any name that we have for their reader."""
    words = unicodedata.normalize("NFC", text).split()
    if not words or len(text) > LONGEST_WORDS:
        return None
    typed_name = select(Link.name).where(Link.job_id == Job.id).limit(1).scalar_subquery()
    subject, name = (Job.variables[variable].as_string() for variable in ("subject", "name"))
    greeted = func.coalesce(name, case((Job.has_secrets, typed_name)), "")
    names = greeted.concat(" ").concat(func.coalesce(Job.recipient_name, ""))
    searched = func.coalesce(Job.subject, subject, "").concat(" ").concat(names)
    found = (searched.regexp_match("".join(map(_any_form, word))) for word in words)
    return Match(Way.WORDS, text, and_(*found), is_broad=True)


def _any_form(character: str) -> str:
    """In either case and with any accent, which the two databases would not agree on."""
    if not character.isalpha():
        return re.escape(character)
    forms = {one for one in _LATIN if _bare(one) == _bare(character)}
    cased = (character, character.lower(), character.upper())
    return f"[{''.join(sorted(forms | {one for one in cased if len(one) == 1}))}]"


def _bare(letter: str) -> str:
    return unicodedata.normalize("NFD", letter)[0].lower()


def _by_addresses(
    conn: Connection,
    way: Way,
    term: str,
    *,
    recipients: ColumnElement[bool],
    suppressions: ColumnElement[bool],
    jobs: ColumnElement[bool],
) -> Match | None:
    mailed = conn.scalars(
        select(Recipient.address).where(recipients).limit(FEW_ADDRESSES + 1)
    ).all()
    if len(mailed) > FEW_ADDRESSES:
        return Match(way, term, jobs, is_broad=True)
    stopped = conn.scalars(select(Suppression.address).where(suppressions).limit(FEW_ADDRESSES))
    addresses = sorted({*mailed, *filter(None, stopped)}, key=lambda a: (not a.startswith(term), a))
    return Match(way, term, among(conn, Job.recipient, mailed), addresses) if addresses else None
