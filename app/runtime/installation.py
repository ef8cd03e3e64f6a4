"""What one application holds, built once from its settings."""

from collections.abc import Sequence
from dataclasses import dataclass

from flask import Flask, current_app

from app.addresses.normal_form import BadAddress
from app.base.engines import engine_options, prepare_engine
from app.base.setting_types import split_sender
from app.base.settings import Settings, SettingsError
from app.content.layout import Brand
from app.content.rendering import renderer_for
from app.intake.drafts import Outbox
from app.outbox.suppressions import AllowList
from app.outbox.vault import Vault
from app.runtime.database import database


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    brand: Brand
    outbox: Outbox
    # The addresses that the providers and the kinds send from.
    senders: frozenset[str]


def runtime(app: Flask | None = None) -> Runtime:
    found: Runtime = (app or current_app).extensions["acuse"]
    return found


def _normalised(setting: str, typed: Sequence[str]) -> AllowList:
    try:
        return AllowList.parse(typed)
    except BadAddress as error:
        raise SettingsError(f"{setting}: {error}") from None


def init_app(app: Flask, settings: Settings) -> None:
    if settings.email_templates_dir and not settings.email_templates_dir.is_dir():
        raise SettingsError("EMAIL_TEMPLATES_DIR: there is no such folder")
    renderer = renderer_for(settings)
    senders = [provider.default_sender for provider in settings.providers]
    senders += [kind.sender for kind in renderer.kinds.values() if kind.sender]
    addresses = frozenset(split_sender(sender)[1].lower() for sender in senders)
    own_domains = (address.partition("@")[2] for address in addresses)
    outbox = Outbox(
        renderer,
        Vault(settings.secret_keys),
        _normalised("MAIL_ALLOWED_RECIPIENTS", settings.mail_allowed_recipients),
        settings.mail_default_sender,
        _normalised("MAIL_SENDER_DOMAINS", settings.mail_sender_domains).entries.union(own_domains),
        settings.max_message_bytes,
        has_return_path=bool(settings.mail_return_path) and settings.mail.transport == "smtp",
    )
    app.extensions["acuse"] = Runtime(settings, renderer.brand, outbox, addresses)

    app.config["SQLALCHEMY_DATABASE_URI"] = settings.database_url
    app.config["SQLALCHEMY_ENGINE_OPTIONS"] = engine_options(settings.database_url)
    database.init_app(app)
    with app.app_context():
        prepare_engine(database.engine)
