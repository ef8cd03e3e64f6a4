"""Reads the mailbox at BOUNCE_MAILBOX_URL. It may be a person's, so nothing in it is changed.

Our place in it is kept in SQL. Reading a mail twice is harmless, as each report counts once.
"""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any
from urllib.parse import unquote, urlsplit

import structlog
from imapclient import IMAPClient
from sqlalchemy import Connection, Engine, func, update

from app.base import db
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
_HEADERS = "BODY.PEEK[HEADER.FIELDS (FROM SUBJECT CONTENT-TYPE X-FAILED-RECIPIENTS)]<0.5000>"
_WHOLE = f"BODY.PEEK[]<0.{reading.MOST_BYTES_READ}>"

log = structlog.get_logger()


class MailboxError(Exception):
    """The message names the cause, and holds no password."""


@contextmanager
def opened(url: str, timeout: float = 30) -> Iterator[tuple[IMAPClient, dict[bytes, Any]]]:
    """The connection, and what the server says of the folder. Raises MailboxError."""
    place = urlsplit(url)
    password, tls = unquote(place.password or ""), ssl.create_default_context()
    try:
        with ExitStack() as cleanup:
            is_tls = place.scheme == "imaps"
            imap = IMAPClient(
                place.hostname, place.port, ssl=is_tls, ssl_context=tls, timeout=timeout
            )
            cleanup.enter_context(imap)
            # The timeout is for one read, which a server that drips its answer never reaches.
            limit = threading.Timer(10 * timeout, _hang_up, [imap])
            limit.daemon = True
            limit.start()
            cleanup.callback(limit.cancel)
            if not is_tls and place.hostname not in ("localhost", "127.0.0.1", "::1"):
                imap.starttls(tls)
            imap.login(unquote(place.username or ""), password)
            yield imap, imap.select_folder(unquote(place.path[1:]) or "INBOX", readonly=True)
    except (IMAPClient.Error, OSError, UnicodeError) as error:
        raise MailboxError(scrub(str(error), [password])) from None


def _hang_up(imap: IMAPClient) -> None:
    with suppress(OSError):
        imap.socket().shutdown(socket.SHUT_RDWR)


def read_new_mail(engine: Engine, own: Runtime) -> None:
    """A worker calls it from a thread of its own, so a slow mailbox delays nothing else."""
    url = own.settings.bounce_mailbox_url
    assert url
    with engine.begin() as conn:
        place = _take_turn(conn, mailbox_name(url))
    if place is None:
        return
    try:
        with opened(url) as (imap, folder):
            validity = folder[b"UIDVALIDITY"]
            last = place.last_uid if place.uid_validity == validity else 0
            for uid, returned in _mail_after(imap, last):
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


def _mail_after(imap: IMAPClient, last: int) -> Iterator[tuple[int, reading.Returned | None]]:
    """Each UID up to which all is read. Of other mail, only a few headers are fetched."""
    newest = max(imap.search(["UID", "*"]), default=0)
    for first in range(last + 1, newest + 1, _UIDS_AT_ONCE):
        end = min(first + _UIDS_AT_ONCE - 1, newest)
        for uid, head in _fetch(imap, imap.search(["UID", f"{first}:{end}"]), _HEADERS):
            try:
                if reading.may_be_returned(head_of(head)):
                    for _, mime in _fetch(imap, [uid], _WHOLE):
                        yield uid, reading.read(mime)
            except Unreadable as error:
                log.warning("returned_mail_skipped", uid=uid, cause=str(error))
        yield end, None
    yield max(last, newest), None


def _fetch(imap: IMAPClient, uids: list[int], section: str) -> Iterator[tuple[int, bytes]]:
    """A mail that has been deleted meanwhile is left out."""
    for uid, items in sorted(imap.fetch(uids, [section]).items()):
        for name, content in items.items():
            if name.startswith(b"BODY[") and content:
                yield uid, content
