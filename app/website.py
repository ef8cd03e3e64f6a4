"""Puts the features' routes together."""

from pathlib import Path

from flask import Flask

from app import resources
from app.accounts import wiring as accounts
from app.api import wiring as api
from app.dashboard import wiring as dashboard
from app.dispatch import runtime
from app.feedback import wiring as feedback
from app.monitoring import health
from app.settings import Settings
from app.web import wiring as web


def build_website(settings: Settings) -> Flask:
    app = Flask(
        "app",
        template_folder=str(resources.TEMPLATES),
        static_folder=str(resources.STATIC),
        instance_path=str(Path("instance").resolve()),
    )
    runtime.init_app(app, settings)
    for feature in (web, accounts, feedback, api, dashboard):
        feature.init_app(app)
    app.register_blueprint(health.blueprint)
    return app
