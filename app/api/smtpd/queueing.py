"""Commits the mail that sessions have received. What arrives during one commit shares the next."""

import asyncio
from dataclasses import dataclass
from typing import IO

import structlog
from flask import Flask

from app.api import keys
from app.api.errors import DATABASE_NOT_READY
from app.api.keys import KeyProblem, KeyScope
from app.base.engines import cause_of
from app.dispatch import refused
from app.dispatch.enqueue import commit_all
from app.intake.context import Door
from app.intake.email_request import EmailError
from app.outbox.job_json import JobView
from app.runtime.database import database
from app.web import limits

# A larger message waits on disk, and is read alone.
LARGEST_IN_MEMORY = 500_000
_MOST_IN_A_COMMIT = 50
DATABASE_AWAY = "4.3.0 The database cannot be reached, or `acuse db upgrade` has not been run."
FAILED = "451 4.3.0 Acuse failed, and its log has the cause. Try again later."
_REFUSALS = {
    "too_large": "552 5.3.4",
    "too_many": "552 5.5.3",
    "sender_not_allowed": "550 5.7.1",
    "internal_error": "451 4.3.0",
}

log = structlog.get_logger()


@dataclass(eq=False)
class Received:
    key: str
    sender: str
    recipients: list[str]
    # As it came after DATA, behind one line break and with the final dot.
    data: IO[bytes]
    reply: str = ""


class Queueing:
    def __init__(self, app: Flask) -> None:
        self.app = app
        self._small: list[Received] = []
        # One lock for each, so that a large message holds up no small one.
        self._writing_small, self._writing_large = asyncio.Lock(), asyncio.Lock()

    async def reply_to(self, mail: Received) -> str:
        if mail.data.tell() > LARGEST_IN_MEMORY:
            async with self._writing_large:
                return (await asyncio.to_thread(self._commit, [mail]))[0]
        self._small.append(mail)
        async with self._writing_small:
            while not mail.reply:
                taken = [one for one in self._small if one.key == mail.key][:_MOST_IN_A_COMMIT]
                self._small = [one for one in self._small if one not in taken]
                replies = await asyncio.to_thread(self._commit, taken)
                for one, reply in zip(taken, replies, strict=True):
                    one.reply = reply
        return mail.reply

    async def refuse(self, recipients: list[str], error: EmailError) -> str:
        """Leaves a record, so that support finds a mail that the door itself has refused."""

        def record() -> None:
            with self.app.app_context():
                refused.record_after_transaction({"to": recipients}, error)
                database.session.commit()

        await asyncio.to_thread(record)
        return _reply(error)

    def _commit(self, mails: list[Received]) -> list[str]:
        """They have one key, which is checked again: a session can outlast it."""
        try:
            with self.app.app_context():
                return _queue(mails)
        except KeyProblem as problem:
            line = f"530 5.7.0 {problem}"
        except DATABASE_NOT_READY as error:
            log.warning("database_unavailable", error=cause_of(error))
            line = f"451 {DATABASE_AWAY}"
        except Exception:
            log.exception("smtpd_failed")
            line = FAILED
        finally:
            for mail in mails:
                mail.data.close()
        return [line] * len(mails)


def _queue(mails: list[Received]) -> list[str]:
    key, limit = keys.use_key(mails[0].key, KeyScope.SUBMIT), limits.of_api_keys()
    allowed = sum(not limit.take(key.id) for _ in mails)
    results = commit_all([*map(_fields, mails[:allowed])], actor=key.actor, door=Door.SMTP)
    too_fast = f"451 4.7.0 This key is over API_RATE_LIMIT ({limit.rates}). Try again in a moment."
    return [*map(_reply, results), *[too_fast] * (len(mails) - allowed)]


def _fields(mail: Received) -> dict[str, object]:
    mail.data.seek(0)
    # After a bare line feed too: smtplib sends those, and doubles a dot that follows one.
    mime = mail.data.read().replace(b"\n.", b"\n")[2:-2]
    return {"mime": mime, "from": mail.sender, "to": mail.recipients}


def _reply(result: JobView | EmailError) -> str:
    if isinstance(result, EmailError):
        return f"{_REFUSALS.get(result.code, '554 5.6.0')} {result.message}"
    return f"250 2.0.0 Ok: {'already ' * result.duplicate}queued as {result.id}"
