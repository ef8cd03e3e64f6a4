"""Joins this feature to the application."""

from flask import Flask

# Importing a page adds its routes to `ops`.
from app.dashboard import (  # noqa: F401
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
from app.dashboard.overview import routes as overview  # noqa: F401
from app.dashboard.review import routes as review  # noqa: F401
from app.dashboard.support import routes as support  # noqa: F401


def init_app(app: Flask) -> None:
    app.jinja_env.globals["shell"] = shell.FOR_TEMPLATES
    app.jinja_env.globals["hooks"] = webhooks_page.FOR_TEMPLATES
    app.jinja_env.globals["units"] = units
    app.jinja_env.globals["say"] = wording.say
    app.register_blueprint(ops)
