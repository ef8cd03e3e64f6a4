"""The pytest fixture `acuse`, for a product that is built on Acuse. It starts no server.

The deliver job itself claims and renders the mail, and hands it to a list in place of a provider.
"""

import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import pytest
from flask import Flask
from sqlalchemy import update

from app import create_app, database, migrations
from app.accounts.models import User
from app.accounts.users import LOGINS, lock_or_add_user
from app.addresses.normal_form import normalise
from app.base import db
from app.base.settings import settings_found
from app.base.vocabulary import Ending
from app.dispatch.claims import Claims
from app.mime.body import body_of
from app.mime.headers import text_of
from app.providers.interface import NOT_HANDED_OVER, HandOver, Mail, Outcome, Transport
from app.runtime.installation import runtime
from app.web.logins import NO_PASSWORD, cookie_name
from app.wiring.own_package import migrations_of
from workers.deliver import SendingContext, deliver_one
from workers.shared_commits import SharedCommits

# All that is taken from the environment and .env: none of these reaches a server.
_TAKEN = (
    "APP_PACKAGE",
    "EMAIL_TEMPLATES_DIR",
    "PRODUCT_NAME",
    "MAIL_DEFAULT_SENDER",
    "MAIL_SENDER_DOMAINS",
)


@dataclass(frozen=True)
class SentMail:
    job_id: str
    to: str
    subject: str
    text: str
    html: str


class _Provider(list[SentMail]):
    def send(self, mail: Mail, hand_over: HandOver) -> Outcome:
        if not hand_over():
            return NOT_HANDED_OVER
        body = body_of(mail.mime)
        subject = text_of(body.head, "Subject")
        self.append(SentMail(mail.job_id, mail.recipient, subject, body.text, body.html))
        return Outcome(Ending.ACCEPTED, "250 Kept for the test", answered=True)


class Acuse:
    def __init__(self, app: Flask) -> None:
        self.app, self.client, self._provider = app, app.test_client(), _Provider()
        with app.app_context():
            own = runtime()
            commits = SharedCommits(database.engine, Claims(own, "worker:test"), own.settings)
        threading.Thread(target=commits.run, daemon=True).start()
        self._context = SendingContext(own, commits, threading.Event())
        self._context.transports["primary"] = cast(Transport, self._provider)

    def log_in(self, address: str) -> str:
        """Logs `client` in to a verified account, made if there is none. Returns the user's id."""
        with self.app.app_context(), database.engine.begin() as conn:
            user_id: str = lock_or_add_user(conn, normalise(address), "en").id
            unverified = update(User).filter_by(id=user_id, verified_at=None)
            conn.execute(unverified.values(verified_at=db.now(conn), password_hash=NO_PASSWORD))
            self.client.set_cookie(cookie_name(LOGINS.cookie), LOGINS.start(conn, user_id))
        return user_id

    def sent(self) -> list[SentMail]:
        """Sends what is committed and due. Returns all that has been sent, oldest first."""
        with self.app.app_context():
            while deliver_one(self._context):
                pass
        while not self._context.commits.is_idle():
            time.sleep(0.005)
        return [*self._provider]


@pytest.fixture
def acuse(tmp_path: Path) -> Iterator[Acuse]:
    settings = {name: value for name, value in settings_found().items() if name in _TAKEN} | {
        "SECRET_KEY": "for tests",
        "BASE_URL": "http://localhost",
        "DATABASE_URL": f"sqlite:///{tmp_path / 'acuse.db'}",
        # Nothing listens there: Redis only wakes workers.
        "REDIS_URL": f"unix://{tmp_path / 'redis'}",
        "RATELIMIT_ENABLED": "false",
    }
    app = create_app(settings)
    app.config.update(TESTING=True, WTF_CSRF_ENABLED=False)
    with app.app_context():
        engine = database.engine
    migrations.upgrade(engine, migrations_of(settings.get("APP_PACKAGE")))
    yield Acuse(app)
    engine.dispose()
