"""Joins this feature to the application."""

from flask import Flask

from app.dashboard import (
    admin_pages,
    exports,
    job_actions,
    login_page,
    sending_page,
    shell,
    suppressions_page,
    templates_page,
    units,
    webhooks_page,
    wording,
)
from app.dashboard.access import ops
from app.dashboard.overview import routes as overview
from app.dashboard.review import routes as review
from app.dashboard.support import routes as support

# Importing these adds their routes to `ops`.
PAGES = (
    admin_pages,
    exports,
    job_actions,
    login_page,
    overview,
    review,
    sending_page,
    support,
    suppressions_page,
    templates_page,
    webhooks_page,
)


def init_app(app: Flask) -> None:
    app.jinja_env.globals["shell"] = shell.FOR_TEMPLATES
    app.jinja_env.globals["hooks"] = webhooks_page.FOR_TEMPLATES
    app.jinja_env.globals["units"] = units
    app.jinja_env.globals["say"] = wording.say
    app.register_blueprint(ops)
