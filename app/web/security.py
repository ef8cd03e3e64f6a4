"""What every response shares: cookies, CSRF, the content policy and a request id."""

import re
import secrets
from datetime import timedelta
from urllib.parse import urlsplit

import structlog
from flask import Flask, Request, Response, g, request
from flask_wtf.csrf import CSRFProtect
from werkzeug.datastructures import ImmutableMultiDict
from werkzeug.exceptions import HTTPException
from werkzeug.utils import cached_property

from app.base.settings import Settings
from app.intake.context import request_id_in
from app.web import proxy

LARGEST_FORM = 64 * 1024
HTMX_INTEGRITY = "sha384-Qp9rdC8H7EqOoX+nR0P3RPG2Noji+qdwJlGpfzwQJsfOpp3sGwIdSP9xO3+UlEhn"

csrf = CSRFProtect()


class _Request(Request):
    @cached_property
    def form(self) -> ImmutableMultiDict[str, str]:
        """A form that cannot be read is refused once, and is empty for the page that says so."""
        try:
            return super().form
        except HTTPException:
            self.form = ImmutableMultiDict()
            raise


def init_app(app: Flask, settings: Settings) -> None:
    is_https = settings.base_url.startswith("https://")
    path = urlsplit(settings.base_url).path
    # Browsers refuse a `__Host-` cookie that is kept to a path.
    prefix = "" if not is_https else "__Secure-" if path else "__Host-"
    app.config.update(
        SECRET_KEY=settings.secret_keys[0],
        SECRET_KEY_FALLBACKS=settings.secret_keys[1:],
        SESSION_COOKIE_NAME=f"{prefix}acuse",
        SESSION_COOKIE_PATH=path or "/",
        SESSION_COOKIE_SECURE=is_https,
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=timedelta(days=14),
        SESSION_REFRESH_EACH_REQUEST=False,
        # A form left open over lunch still works: the token lasts as long as the session.
        WTF_CSRF_TIME_LIMIT=None,
        # The token and its host-bound cookie are the proof. Proxies rewrite Host, and some
        # browsers send no Referer.
        WTF_CSRF_SSL_STRICT=False,
        MAX_CONTENT_LENGTH=LARGEST_FORM,
    )
    app.request_class = _Request
    app.before_request(_identify_request)
    app.teardown_request(lambda _error: structlog.contextvars.clear_contextvars())
    proxy.init_app(app, settings)
    csrf.init_app(app)
    app.jinja_env.globals.update(htmx_url=settings.htmx_url, htmx_integrity=HTMX_INTEGRITY)

    headers = {
        "Content-Security-Policy": content_policy(settings),
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    if is_https:
        headers["Strict-Transport-Security"] = "max-age=31536000"

    @app.after_request
    def add_headers(response: Response) -> Response:
        for name, value in headers.items():
            response.headers.setdefault(name, value)
        if response.mimetype == "text/html":
            response.vary.add("Accept-Language")
        response.headers["X-Request-ID"] = g.get("request_id", "")
        return response


def content_policy(settings: Settings, *, htmx: bool = True, framed_by: str = "'none'") -> str:
    def source(url: str | None) -> str:
        return " " + re.split(r"[?#;,]", url)[0] if url else ""

    return "; ".join(
        [
            "default-src 'none'",
            "script-src 'self'" + source(settings.htmx_url if htmx else None),
            "style-src 'self'",
            "img-src 'self' data:" + source(settings.logo_url),
            "connect-src 'self'",
            "frame-src 'self'",
            "form-action 'self'",
            f"frame-ancestors {framed_by}",
            "base-uri 'none'",
        ]
    )


def _identify_request() -> None:
    g.request_id = request_id_in(request.headers.get) or secrets.token_hex(8)
    structlog.contextvars.bind_contextvars(request_id=g.request_id)
