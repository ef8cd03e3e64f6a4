"""Reads the mailbox at BOUNCE_MAILBOX_URL. It may be a person's, so nothing in it is changed.

Our place in it is kept in SQL. Reading a mail twice is harmless, as each report counts once.
"""

import imaplib
import re
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from email.utils import quote
from itertools import pairwise
from typing import Any
from urllib.parse import unquote, urlsplit

import structlog
from sqlalchemy import Connection, Engine, func, update

from app.base import db
from app.base.http import break_off
from app.feedback.models import BounceSource
from app.feedback.returned import reading
from app.feedback.returned.recording import record_returned
from app.feedback.sources import mailbox_name
from app.mime.headers import Unreadable, head_of
from app.providers.replies.scrubbing import scrub
from app.runtime.installation import Runtime

PAUSE = 5
_READ_EVERY = timedelta(seconds=10)
_UIDS_AT_ONCE = 500
_UID = re.compile(rb"UID (\d+)")
_HEADERS = "BODY.PEEK[HEADER.FIELDS (FROM SUBJECT CONTENT-TYPE X-FAILED-RECIPIENTS)]<0.5000>"
_WHOLE = f"BODY.PEEK[]<0.{reading.MOST_BYTES_READ}>"

log = structlog.get_logger()


class MailboxError(Exception):
    """The message names the cause, and holds no password."""


class _Imap(imaplib.IMAP4):
    """Hangs up after ten timeouts: one is for a read, and a server may drip its answers."""

    def open(self, host: str = "", port: int = 0, timeout: float | None = None) -> None:
        super().open(host, port, timeout)
        self.limit = threading.Timer(10 * (timeout or 0), lambda: break_off(self.sock))
        self.limit.daemon = True
        self.limit.start()

    def shutdown(self) -> None:
        self.limit.cancel()
        super().shutdown()


class _SecureImap(_Imap, imaplib.IMAP4_SSL):  # type: ignore[misc]
    pass


@contextmanager
def opened(url: str, timeout: float = 30) -> Iterator[tuple[imaplib.IMAP4, int]]:
    """The connection, and the number of mails in the folder. Raises MailboxError."""
    place = urlsplit(url)
    host, password = place.hostname or "", unquote(place.password or "")
    tls = ssl.create_default_context()
    try:
        imap = (
            _SecureImap(host, place.port or 993, ssl_context=tls, timeout=timeout)
            if place.scheme == "imaps"
            else _Imap(host, place.port or 143, timeout)
        )
        try:
            if place.scheme == "imap" and host not in ("localhost", "127.0.0.1", "::1"):
                imap.starttls(tls)
            imap.login(_quoted(unquote(place.username or "")), password)
            folder = _folder_name(unquote(place.path[1:]) or "INBOX")
            yield imap, int(_answer(imap.select(folder, readonly=True))[-1] or 0)
            imap.logout()
        finally:
            with suppress(OSError):
                imap.shutdown()
    except (imaplib.IMAP4.error, OSError, UnicodeError) as error:
        raise MailboxError(scrub(str(error), [password])) from None


def _quoted(text: str) -> str:
    return f'"{quote(text)}"'


def _folder_name(name: str) -> str:
    """IMAP has its own variant of UTF-7 (RFC 3501, 5.1.3)."""

    def encoded(found: re.Match[str]) -> str:
        return "&" + found[0].encode("utf-7").decode()[1:].replace("/", ",")

    return _quoted(re.sub(r"[^\0-\x7f]+", encoded, name.replace("&", "&-")))


def _answer(reply: tuple[str, list[Any]]) -> list[Any]:
    if reply[0] != "OK":
        raise imaplib.IMAP4.error(reply[1][-1])
    return reply[1]


def read_new_mail(engine: Engine, own: Runtime) -> None:
    """A worker calls it from a thread of its own, so a slow mailbox delays nothing else."""
    url = own.settings.bounce_mailbox_url
    assert url
    with engine.begin() as conn:
        place = _take_turn(conn, mailbox_name(url))
    if place is None:
        return
    try:
        with opened(url) as (imap, count):
            validity = int(imap.response("UIDVALIDITY")[1][-1] or 0)
            last = place.last_uid if place.uid_validity == validity else 0
            for uid, returned in _mail_after(imap, last) if count else [(last, None)]:
                with engine.begin() as conn:
                    if returned:
                        record_returned(conn, own, returned)
                    reached = {"uid_validity": validity, "last_uid": uid, "failing_since": None}
                    this = update(BounceSource).filter_by(name=place.name)
                    conn.execute(this.values(**reached, due_at=db.now(conn) + _READ_EVERY))
    except MailboxError as error:
        log.warning("bounce_mailbox_unreadable", error=str(error))


def _take_turn(conn: Connection, name: str) -> Any:
    """Our place in the mailbox, unless a worker has just been there.

    The try counts as failing until it gets somewhere, so one that hangs raises the alert too.
    """
    now = db.now(conn)
    since = func.coalesce(BounceSource.failing_since, now)
    turn = db.upsert(conn, BounceSource).values(name=name, due_at=now, failing_since=now)
    conn.execute(turn.on_conflict_do_nothing())
    due = update(BounceSource).filter_by(name=name).where(BounceSource.due_at <= now)
    taken = due.values(due_at=now + _READ_EVERY, failing_since=since)
    return conn.execute(taken.returning(BounceSource.__table__)).first()


def _mail_after(imap: imaplib.IMAP4, last: int) -> Iterator[tuple[int, reading.Returned | None]]:
    """Each UID up to which all is read. Of other mail, only a few headers are fetched."""
    # Not by SEARCH, whose answer is one line, too long for a large mailbox.
    listed = b" ".join(filter(None, _answer(imap.uid("FETCH", f"{last + 1}:*", "(UID)"))))
    # With nothing new, the range holds the newest mail.
    new = sorted(uid for uid in map(int, _UID.findall(listed)) if uid > last)
    if not new:
        yield last, None
    for start in range(0, len(new), _UIDS_AT_ONCE):
        batch = new[start : start + _UIDS_AT_ONCE]
        for uid, head in sorted(_fetch(imap, f"{batch[0]}:{batch[-1]}", _HEADERS)):
            try:
                if reading.may_be_returned(head_of(head)):
                    for _, mime in _fetch(imap, str(uid), _WHOLE):
                        yield uid, reading.read(mime)
            except Unreadable as error:
                log.warning("returned_mail_skipped", uid=uid, cause=str(error))
        yield batch[-1], None


def _fetch(imap: imaplib.IMAP4, uids: str, section: str) -> Iterator[tuple[int, bytes]]:
    """A mail that has been deleted meanwhile is left out."""
    for item, rest in pairwise(_answer(imap.uid("FETCH", uids, f"({section})"))):
        # Some servers give the UID before the content, and some after it.
        if isinstance(item, tuple) and (uid := _UID.search(item[0] + rest)):
            yield int(uid[1]), item[1]
