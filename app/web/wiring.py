"""What all pages share."""

from flask import Flask

from app.dispatch.runtime import runtime
from app.web import branding, errors, languages, limits, security

HTMX_INTEGRITY = "sha384-Qp9rdC8H7EqOoX+nR0P3RPG2Noji+qdwJlGpfzwQJsfOpp3sGwIdSP9xO3+UlEhn"


def init_app(app: Flask) -> None:
    own = runtime(app)
    security.init_app(app, own.settings)
    limits.init_app(app)
    languages.init_app(app)
    errors.init_app(app)
    app.register_blueprint(branding.blueprint)
    app.jinja_env.globals.update(
        brand=own.brand, htmx_url=own.settings.htmx_url, htmx_integrity=HTMX_INTEGRITY
    )
