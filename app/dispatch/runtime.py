"""What one application holds, built once from its settings."""

from dataclasses import dataclass
from pathlib import Path

from flask import Flask, current_app
from flask_sqlalchemy import SQLAlchemy

from app.addresses.normal_form import BadAddress
from app.content.rendering import Brand, Renderer
from app.db import Base, engine_options, prepare_engine
from app.dispatch.wakeups import Wakeups
from app.outbox.intake import Outbox
from app.outbox.suppressions import AllowList
from app.outbox.vault import Vault
from app.resources import BUILT_IN_KINDS
from app.settings import Settings, SettingsError

database = SQLAlchemy(metadata=Base.metadata)


@dataclass(frozen=True)
class Runtime:
    settings: Settings
    brand: Brand
    outbox: Outbox
    wakeups: Wakeups


def runtime(app: Flask | None = None) -> Runtime:
    found: Runtime = (app or current_app).extensions["acuse"]
    return found


def kind_folders(settings: Settings) -> list[Path]:
    own = settings.email_templates_dir
    return [own, BUILT_IN_KINDS] if own else [BUILT_IN_KINDS]


def init_app(app: Flask, settings: Settings) -> None:
    try:
        allow_list = AllowList.parse(settings.mail_allowed_recipients)
    except BadAddress as error:
        raise SettingsError(f"MAIL_ALLOWED_RECIPIENTS: {error}") from None
    if settings.email_templates_dir and not settings.email_templates_dir.is_dir():
        raise SettingsError("EMAIL_TEMPLATES_DIR: there is no such folder")
    brand = Brand(
        product_name=settings.product_name,
        base_url=settings.base_url,
        logo_url=settings.logo_url,
        color=settings.brand_color,
        reply_to=settings.mail_reply_to,
        accounts_enabled=settings.accounts_enabled,
    )
    outbox = Outbox(
        Renderer(kind_folders(settings), brand),
        Vault(settings.secret_keys),
        allow_list,
        settings.mail_default_sender,
    )
    app.extensions["acuse"] = Runtime(settings, brand, outbox, Wakeups(settings.redis_url))

    app.config["SQLALCHEMY_DATABASE_URI"] = settings.database_url
    app.config["SQLALCHEMY_ENGINE_OPTIONS"] = engine_options(settings.database_url)
    database.init_app(app)
    with app.app_context():
        prepare_engine(database.engine)
