"""Puts the features' routes together."""

from pathlib import Path

from flask import Flask, redirect, url_for
from werkzeug.exceptions import HTTPException

from app.accounts import pages as accounts
from app.accounts import status_page
from app.api import wiring as api
from app.base import resources
from app.base.settings import Settings
from app.dashboard import wiring as dashboard
from app.dispatch import wakeups
from app.feedback import unsubscribe, webhooks
from app.monitoring import health
from app.runtime import installation
from app.web import branding, errors, languages, limits, security
from app.wiring import own_package


def build_website(settings: Settings) -> Flask:
    app = Flask(
        "app",
        template_folder=str(resources.TEMPLATES),
        static_folder=str(resources.STATIC),
        instance_path=str(Path("instance").resolve()),
    )
    installation.init_app(app, settings)
    wakeups.init_app(app, settings.redis_url)
    security.init_app(app, settings)
    # By class alone: a handler for a status code would come before a blueprint's own.
    app.register_error_handler(HTTPException, errors.error_page)
    app.jinja_env.globals["brand"] = installation.runtime(app).brand
    for part in (limits, languages, api, dashboard):
        part.init_app(app)
    for pages in (branding, health, status_page, unsubscribe, webhooks):
        app.register_blueprint(pages.blueprint)
    # Neither has a session to forge: a signature or the link's token is the proof.
    for pages in (unsubscribe, webhooks):
        security.csrf.exempt(pages.blueprint)
    own = own_package.load(settings.app_package) if settings.app_package else None
    if own and hasattr(own, "blueprint"):
        # Before the accounts, so that it can have the home page.
        app.register_blueprint(own.blueprint)
    if settings.accounts_enabled:
        app.register_blueprint(accounts.blueprint)
    else:
        app.add_url_rule("/", "home", lambda: redirect(url_for("ops.overview")))
    return app
