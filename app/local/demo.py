"""`--demo`: made-up people and an imagined shop, through the same forms and queue as real ones."""

import re
import secrets
import smtplib
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from email.message import EmailMessage
from typing import Any

import structlog
from flask import Flask

from app import send_email
from app.local.letters import Letters
from app.local.servers import LOOPBACK
from app.runtime.database import database
from app.runtime.installation import runtime

_PEOPLE = (("Ana", "es"), ("Ben", "en"), ("Carmen", "es"), ("Dara", "en"), ("Eli", "en"))
_NEWS = {
    "en": {"subject": "Dark mode is here", "body": "Turn it on in your settings."},
    "es": {"subject": "Ya tienes modo oscuro", "body": "Actívalo en tus ajustes."},
}
# What an app that writes its own mail hands over. All but one know nothing of Acuse.
_READY_MADE: dict[str, dict[str, str]] = {
    "482913 is your login code": {},
    "Restablece tu contraseña": {"Content-Language": "es"},
    "What is new this month": {"Precedence": "bulk"},
    "Your order 1041 has shipped": {},
    "Your order 1042 has shipped": {},
    "Confirm your email address": {
        "X-Acuse-User": "shop-ines",
        "X-Acuse-Trigger": "account_signup",
    },
}
_LONGEST_WAIT = 60

log = structlog.get_logger()


def send_demo_traffic(app: Flask, letters: Letters, smtp_port: int, api_key: str) -> None:
    # Fresh addresses at each run: the last run's are verified or suppressed by now.
    run = secrets.token_hex(2)
    for request in _shop_mail(run):
        with app.app_context():
            send_email(**request)
            database.session.commit()
    _hand_over_by_smtp(smtp_port, api_key, run)
    if runtime(app).settings.accounts_enabled:
        _visit(app, letters, run)
    log.info("demo_sent", next="Open the dashboard. The mail to full@ is still using its retries.")


def _hand_over_by_smtp(port: int, api_key: str, run: str) -> None:
    with smtplib.SMTP(LOOPBACK, port, "localhost") as smtp:
        smtp.login("demo", api_key)
        for subject, headers in _READY_MADE.items():
            mail = EmailMessage()
            mail["From"], mail["To"] = "shop@example.com", f"Inés García <ines+{run}@example.com>"
            mail["Subject"], mail["X-Request-ID"] = subject, secrets.token_hex(8)
            for name, value in headers.items():
                mail[name] = value
            mail.set_content(f"{subject}.")
            smtp.send_message(mail)


def _shop_mail(run: str) -> Iterator[dict[str, Any]]:
    def payment(number: int, name: str, locale: str) -> dict[str, Any]:
        amount = f"{19 + 10 * number},00 €" if locale == "es" else f"${19 + 10 * number}.00"
        invoice = f"{run.upper()}-{number + 1}"
        return _to(name, locale, run) | {
            "kind": "payment_notice",
            "trigger": "invoice.paid",
            "dedupe_key": f"payment_notice:{invoice}",
            "variables": {"name": name, "amount": amount, "invoice": invoice},
        }

    # The inbox misbehaves for these: exhausted, sent at the third try, bounced, outcome unknown.
    for number, name in enumerate(("Full", "Flaky", "Bounce", "Drop"), len(_PEOPLE)):
        yield payment(number, name, "en")
    for number, (name, locale) in enumerate(_PEOPLE):
        # A payment provider's webhook often comes twice.
        yield from [payment(number, name, locale)] * (1 + number % 2)
        news = {"kind": "marketing", "trigger": "newsletter", "variables": _NEWS[locale]}
        yield _to(name, locale, run) | news
    # A caller that does not say who, or why.
    yield {"kind": "welcome", "to": f"someone+{run}@example.org"}
    later = {"kind": "welcome", "trigger": "trial.started"}
    yield _to("Later", "en", run) | later | {"send_at": datetime.now(UTC) + timedelta(hours=1)}


def _to(name: str, locale: str, run: str) -> dict[str, Any]:
    handle = f"{name.lower()}+{run}"
    return {"to": f"{handle}@example.com", "user_id": f"shop-{handle}", "locale": locale}


def _visit(app: Flask, letters: Letters, run: str) -> None:
    for name, locale in _PEOPLE:
        # Eli's finger slips, so that mail is never found. Dara's is not opened yet.
        address = f"{name.lower()}+{run}@{'gmial.com' if name == 'Eli' else 'example.com'}"
        _submit(app, locale, "/signup", email=address, name=name)
        if name not in ("Dara", "Eli"):
            _verify(app, letters, address, locale)
    # Two come back on another device, having forgotten their password or their account.
    _submit(app, "es", "/forgot", email=f"ana+{run}@example.com")
    _submit(app, "en", "/signup", email=f"ben+{run}@example.com")


def _verify(app: Flask, letters: Letters, address: str, locale: str) -> None:
    seen = 0
    while arrived := letters.newest_first(address, seen, _LONGEST_WAIT):
        seen = arrived[-1].id
        if link := re.search(r"/verify/\S+", letters.message(seen).text):
            _submit(app, locale, link[0], password=secrets.token_urlsafe(16))
            return


def _submit(app: Flask, locale: str, path: str, **fields: str) -> None:
    """From a browser of its own, which spends nothing of the real user's rate limits."""
    browser = app.test_client()
    browser.environ_base.update(REMOTE_ADDR="127.1.0.1", HTTP_ACCEPT_LANGUAGE=locale)
    (token,) = re.findall(r'name="csrf_token" value="([^"]+)"', browser.get(path).text)
    browser.post(path, data=fields | {"csrf_token": token})
